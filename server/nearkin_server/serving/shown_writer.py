"""Logs what an experiment shows, in the background."""

import asyncio
import time
from collections import Counter, deque
from itertools import islice

import prometheus_client

from nearkin.errors import UnavailableError
from nearkin.events.shown import DAYS_KEPT, Shown, ShownLog
from nearkin_server.serving.shared_run import SharedRun
from nearkin_server.tasks import Task

_ROOM = 2_000_000
_ROOM_FOR_A_LIST = 10
_AT_ONCE = 1000
_SECONDS_BETWEEN_PRUNINGS = 3600


class ShownWriter:
    """While the database is away, lists wait here. Those that find no room are counted."""

    def __init__(self, log: ShownLog, task: Task, lists: prometheus_client.Counter) -> None:
        self._log = log
        self._task = task
        self._lists = lists
        self._waiting = deque[Shown]()
        self._room = _ROOM
        self._dropped = Counter[tuple[str, str]]()
        self.may_hold_old_lists = False
        self._next_pruning = 0.0
        self.flush = SharedRun(self._flush)

    @property
    def has_work(self) -> bool:
        return bool(self._waiting or self._dropped) or self._is_time_to_prune

    @property
    def _is_time_to_prune(self) -> bool:
        return self.may_hold_old_lists and time.monotonic() >= self._next_pruning

    def add(self, shown: Shown) -> None:
        size = _size(shown)
        if size > self._room:
            self._drop(shown)
        else:
            self._room -= size
            self._waiting.append(shown)

    async def _flush(self) -> None:
        with self._task.attempt():
            for left in range(len(self._waiting) or bool(self._dropped), 0, -_AT_ONCE):
                await self._write(list(islice(self._waiting, min(left, _AT_ONCE))))
            too_old = time.time() - DAYS_KEPT * 86400
            if self._is_time_to_prune and not await asyncio.to_thread(self._log.prune, too_old):
                self._next_pruning = time.monotonic() + _SECONDS_BETWEEN_PRUNINGS

    async def _write(self, lists: list[Shown]) -> None:
        dropped = self._dropped.copy()
        try:
            await asyncio.to_thread(self._log.add, lists, dropped)
        except UnavailableError:
            raise
        except Exception:  # they would fail again, and keep all later ones out
            for shown in self._taken(len(lists)):
                self._drop(shown)
            raise
        self._dropped -= dropped
        self._lists.labels(self._log.events.model, "logged").inc(len(self._taken(len(lists))))

    def _taken(self, count: int) -> list[Shown]:
        lists = [self._waiting.popleft() for _ in range(count)]
        self._room += sum(map(_size, lists))
        return lists

    def _drop(self, shown: Shown) -> None:
        self._dropped[shown.experiment, shown.arm] += 1
        self._lists.labels(self._log.events.model, "dropped").inc()


def _size(shown: Shown) -> int:
    return _ROOM_FOR_A_LIST + len(shown.items)
