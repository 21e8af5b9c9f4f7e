"""A stored model knows its event log, so one that is lost, swapped or set back is noticed."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace

from nearkin.data.updates import START, Watermark
from nearkin.errors import NearkinError, StoreError, UnavailableError
from nearkin.events.log import Owner
from nearkin.store.listing import list_versions
from nearkin.store.state import ModelState
from nearkin.store.store import StoredModel

_SECONDS_BETWEEN_TRIES = 60.0  # to record a log in a store that cannot be written

_log = logging.getLogger(__name__)


class LogOwner(Owner):
    """It asks the store only at first, and when it meets another log than it expects."""

    def __init__(self, stored: StoredModel, title: str) -> None:
        self._stored, self._title = stored, title
        self._furthest: Watermark | None = None  # that a version holds, or this process has seen
        self._is_recorded, self._next_try = False, 0.0
        self._reported: set[Watermark] = set()

    def check(self, read_head: Callable[[], Watermark]) -> tuple[Watermark, Watermark]:
        furthest, head = self._furthest, read_head()  # in this order, as both move on
        if furthest is None or furthest.log != head.log:
            furthest, head = self._ask(head.log if head.entry else ""), read_head()
        if furthest.log != head.log:
            if self._is_recorded or (furthest.log and not head.entry):
                raise self._refusal(head)
            self._furthest = furthest = START
        if head.entry < furthest.entry and furthest not in self._reported:
            self._reported.add(furthest)
            _log.warning(
                f"The event log {self._title} has been set back: for the model {self._stored.name} "
                f"it ends at entry {head.entry:,}, and had reached {furthest.entry:,}. New writes "
                "count. Send the deletions and item changes that it has lost again."
            )
        return head, furthest

    def note(self, head: Watermark) -> None:
        known = self._furthest or START
        if known.log in ("", head.log):
            self._furthest = max(known, head)
        if head.log and not self._is_recorded and time.monotonic() >= self._next_try:
            try:
                if self._stored.versions():
                    state = self._stored.change(
                        lambda state: replace(state, event_log=state.event_log or head.log)
                    )
                    self._is_recorded = state.event_log == head.log
            except NearkinError:
                self._next_try = time.monotonic() + _SECONDS_BETWEEN_TRIES

    def _ask(self, found: str) -> Watermark:
        try:
            state, marks = _state_and_marks(self._stored)
        except UnavailableError:
            state, marks = _state_and_marks(self._stored.last_seen())
            self._next_try = time.monotonic() + _SECONDS_BETWEEN_TRIES
        known = self._furthest or START
        if not state.versions:  # the store may be on its way back
            return known
        trained_on = marks[-1].log if state.event_log is None and marks else ""
        log = state.event_log or found or trained_on
        if trained_on not in ("", log):  # the first release took up any log, so neither is certain
            self._next_try = math.inf
        self._is_recorded = bool(state.event_log)
        self._furthest = Watermark(log, max(mark.place_in(log) for mark in [known, *marks]))
        return self._furthest

    def _refusal(self, head: Watermark) -> StoreError:
        found = "is another one" if head.entry else "is missing or empty"
        return StoreError(
            f"The model {self._stored.name} has had an event log, but {self._title} {found}, so "
            "hidden items and deleted users would come back. Name the right log with --events or "
            "NEARKIN_EVENTS, or restore a backup. To go on with this one, run `nearkin adopt-log`."
        )


def _state_and_marks(stored: StoredModel) -> tuple[ModelState, list[Watermark]]:
    state = stored.state()
    sound = () if state.damage else list_versions(stored)
    return state, [v.manifest.mark for v in sound if v.manifest and v.manifest.watermark]
