"""Binds a stored model to its event log: each records the other's identity.

This detects a log that was lost, swapped or set back to an earlier entry, and a store that is
given another store's log. Without the check, deleted users and hidden items could come back.

Three values take part. A log's identity is a random id that it gets with its first write. Its head
is its last entry. The claim is a random token that the log and its owning store both hold.
"""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace

from nearkin.data.updates import START, Watermark
from nearkin.errors import NearkinError, StoreError, UnavailableError
from nearkin.events import tables
from nearkin.events.database import Database
from nearkin.events.log import NO_HEAD, EventLog, Head, Owner
from nearkin.store.listing import list_versions
from nearkin.store.state import ModelState
from nearkin.store.store import StoredModel

_SECONDS_BETWEEN_TRIES = 60.0  # to record a log in a store that cannot be written

_log = logging.getLogger(__name__)


class LogOwner(Owner):
    """Checks before each read and write that a log is the model's.

    The store is read at the first check, and again only if the log's identity or owner changes.
    """

    def __init__(self, stored: StoredModel, database: Database) -> None:
        self._stored = stored
        self._database = database
        # The furthest that the log is known to have reached, from a version or from this process.
        self._furthest: Watermark | None = None
        self._admitted = NO_HEAD  # the log's head when it was last checked against the store
        self._is_recorded = False  # whether the store names its log
        self._is_claimed = False  # whether the log and the store name each other
        self._next_claim_time = 0.0
        self._reported_setbacks: set[Watermark] = set()

    def check(self, read_head: Callable[[], Head]) -> tuple[Watermark, Watermark]:
        furthest = self._furthest  # read before the head, since both advance
        head = read_head()
        has_same_owner = (head.claim, head.store) == (self._admitted.claim, self._admitted.store)
        if furthest is None or furthest.log != head.log or not has_same_owner:
            furthest = self._read_store(head)
            head = read_head()
        if furthest.log != head.log:
            was_lost = bool(furthest.log) and not head.entry
            if self._is_recorded or was_lost:
                raise self._wrong_log_error(head)
            # The store has not recorded a log yet, so this one is accepted, from its start.
            furthest = START
            self._furthest = START
        if head.entry < furthest.entry and furthest not in self._reported_setbacks:
            self._reported_setbacks.add(furthest)
            self._warn_of_setback(head, furthest)
        return head.mark, furthest

    def note(self, head: Watermark) -> None:
        """Remember how far the log has come, and claim it for the store if that is still to do."""
        known = self._furthest or START
        if known.log in ("", head.log):
            self._furthest = max(known, head)
        is_admitted = bool(head.log) and head.log == self._admitted.log
        if is_admitted and not self._is_claimed and time.monotonic() >= self._next_claim_time:
            try:
                self._claim(self._admitted)
            except NearkinError:
                self._next_claim_time = time.monotonic() + _SECONDS_BETWEEN_TRIES

    def _claim(self, head: Head) -> None:
        """Bind the log and the store to each other.

        The store is written first: after a crash in the other order, the log would refuse it.
        """

        def record(state: ModelState) -> ModelState:
            if state.event_log not in (None, "", head.log):
                return state  # another process has recorded another log meanwhile
            return replace(state, event_log=head.log, log_claim=head.claim)

        if not self._stored.versions():
            return
        self._is_recorded = self._stored.change(record).event_log == head.log
        if self._is_recorded and not head.store:
            heads = tables.heads.c
            unowned = heads.model == self._stored.name, heads.claim == head.claim
            with self._database.transaction() as connection:
                owned = tables.heads.update().values(store=place_of(self._stored))
                connection.execute(owned.where(*unowned))
        self._is_claimed = self._is_recorded

    def _read_store(self, head: Head) -> Watermark:
        """Read from the store which log is the model's, and how far that log is known to reach.

        Raises if the log with this head belongs to another store.
        """
        try:
            state, marks = _state_and_marks(self._stored)
        except UnavailableError:
            state, marks = _state_and_marks(self._stored.last_seen())
            self._next_claim_time = time.monotonic() + _SECONDS_BETWEEN_TRIES
        known = self._furthest or START
        if not state.versions and head.log and head.log == known.log:
            return known  # the store was there before, and may be being remounted or restored
        if _belongs_to_another_store(head, state):
            raise self._wrong_store_error(head)
        self._admitted = head
        self._is_claimed = bool(head.store) and state.log_claim == head.claim
        if not state.versions:
            return known
        # The log that the state records, or else the one in use, or else the one last trained on.
        trained_on = marks[-1].log if state.event_log is None and marks else ""
        in_use = head.log if head.entry else ""
        log = state.event_log or in_use or trained_on
        if trained_on not in ("", log):
            # The first release accepted any log, so either may be the right one. Claim neither.
            self._next_claim_time = math.inf
        self._is_recorded = bool(state.event_log)
        self._furthest = Watermark(log, max(mark.place_in(log) for mark in [known, *marks]))
        return self._furthest

    def _warn_of_setback(self, head: Head, furthest: Watermark) -> None:
        _log.warning(
            f"The event log {self._database.name} has been set back: for the model "
            f"{self._stored.name} it ends at entry {head.entry:,}, and had reached "
            f"{furthest.entry:,}. New writes count. Send the deletions and item changes that "
            "it has lost again."
        )

    def _wrong_log_error(self, head: Head) -> StoreError:
        problem = "is another one" if head.entry else "is missing or empty"
        return StoreError(
            f"The model {self._stored.name} has had an event log, but {self._database.name} "
            f"{problem}, so hidden items and deleted users would come back. Name the right log "
            "with --events or NEARKIN_EVENTS, or restore a backup. To go on with this one, run "
            "`nearkin adopt-log`."
        )

    def _wrong_store_error(self, head: Head) -> StoreError:
        name = self._stored.name
        place = f", in the store {head.store}" if head.store else ""
        return StoreError(
            f"The event log {self._database.name} belongs to another model called {name}{place}, "
            "and has that one's users. Give this store a log of its own with --events or "
            "NEARKIN_EVENTS. If that model is gone, take its events over with `nearkin adopt-log`, "
            f"or erase them with `nearkin remove-model {name}`."
        )


def adopt_log(stored: StoredModel, database: Database) -> None:
    """Make the log in this database the model's, in place of any other. Other stores lose it."""
    head = EventLog(database, stored.name).head()
    # A claim that no store holds is kept, as this store's servers may be recording it just now.
    claim = tables.new_identity() if head.store else head.claim
    stored.change(lambda state: replace(state, event_log=head.log, log_claim=claim))
    owned = tables.heads.update().values(claim=claim, store=place_of(stored))
    with database.transaction() as connection:
        connection.execute(owned.where(tables.heads.c.model == stored.name))


def _belongs_to_another_store(head: Head, state: ModelState) -> bool:
    has_owner = bool(head.store)
    if state.event_log == head.log:
        # The right log, unless another store has adopted it and given it a new claim.
        return has_owner and state.log_claim not in ("", head.claim)
    if state.versions and state.event_log != "":
        return False  # the model has another log, which `check` refuses, or no record of any
    # The model has never had a log, so an owner or older entries must be another store's.
    has_entries_from_before = head.entry > 0 and not state.versions
    return has_owner or has_entries_from_before


def place_of(stored: StoredModel) -> str:
    """How a log names the store that it belongs to."""
    root = stored.storage.root
    return stored.storage.location if root is None else str(root.absolute())


def _state_and_marks(stored: StoredModel) -> tuple[ModelState, list[Watermark]]:
    """The model's state, and how far each readable version had read an event log."""
    state = stored.state()
    manifests = [] if state.damage else [listed.manifest for listed in list_versions(stored)]
    return state, [manifest.mark for manifest in manifests if manifest and manifest.watermark]
