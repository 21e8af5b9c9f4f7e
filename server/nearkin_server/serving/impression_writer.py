"""Writes impressions (the lists that were shown) to the database, in the background.

The reports of experiments and placements join them with the events that followed, and the reranker
learns from them. Requests only add to a buffer, so they never wait for the database.
"""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Sequence
from itertools import islice

import prometheus_client

from nearkin.data.weighting import DAY
from nearkin.errors import NearkinError, UnavailableError
from nearkin.events.impressions import DAYS_KEPT, Impression, ImpressionLog, Purpose
from nearkin_server.serving.shared_run import SharedRun
from nearkin_server.tasks import Task

_ROOM = 2_000_000  # the buffer's capacity, in the units of `_size`
_ROOM_FOR_A_LIST = 10  # the fixed size of an impression, besides its items
_VALUES_AS_LARGE_AS_AN_ID = 8  # a candidate's numbers, such as its price, in one unit
_CHARACTERS_AS_LARGE_AS_AN_ID = 64
_AT_ONCE = 1000  # impressions in one write
_SECONDS_BETWEEN_PRUNINGS = 3600
_SECONDS_AFTER_AN_OUTAGE = 60  # until pruning is tried again


class ListCounters:
    """Prometheus counters of logged and dropped impressions, shared by a worker's writers."""

    def __init__(self, registry: prometheus_client.CollectorRegistry | None) -> None:
        self._all = prometheus_client.Counter(
            "nearkin_shown_lists",
            "Lists of experiments, placements and candidates, by whether they were logged.",
            ["model", "outcome"],
            registry=registry,
        )
        self._of_experiments = prometheus_client.Counter(
            "nearkin_experiment_lists",
            "Lists shown in experiments, by whether they were logged or dropped.",
            ["model", "outcome"],
            registry=registry,
        )

    def count(self, model: str, outcome: str, lists: Sequence[Impression]) -> None:
        self._all.labels(model, outcome).inc(len(lists))
        in_experiments = sum(bool(one.experiment) for one in lists)
        if in_experiments:
            self._of_experiments.labels(model, outcome).inc(in_experiments)


class ImpressionWriter:
    """Buffers one model's impressions, writes them in batches, and prunes old ones.

    The buffer rides out a database outage. When it is full, new impressions are dropped and
    counted.
    """

    def __init__(self, log: ImpressionLog, task: Task, counters: ListCounters) -> None:
        self._log = log
        self._task = task
        self._counters = counters
        self._waiting = deque[Impression]()
        self._room = _ROOM
        self._dropped = Counter[Purpose]()
        self._next_pruning = 0.0
        self.flush = SharedRun(self._flush)

    @property
    def has_work(self) -> bool:
        return bool(self._waiting or self._dropped) or self._is_time_to_prune

    @property
    def _is_time_to_prune(self) -> bool:
        return time.monotonic() >= self._next_pruning

    def add(self, shown: Impression) -> None:
        size = _size(shown)
        if size > self._room:
            self._drop(shown)
        else:
            self._room -= size
            self._waiting.append(shown)

    async def _flush(self) -> None:
        with self._task.attempt():
            await self._write_waiting()
            if self._is_time_to_prune:
                pause = await asyncio.to_thread(self._prune)
                self._next_pruning = time.monotonic() + pause

    async def _write_waiting(self) -> None:
        """Write what waits now. Impressions that come meanwhile wait for the next flush."""
        if self._dropped and not self._waiting:
            await self._write([])  # only the counts of dropped lists
            return
        for left in range(len(self._waiting), 0, -_AT_ONCE):
            await self._write(list(islice(self._waiting, min(left, _AT_ONCE))))

    def _prune(self) -> float:
        """Erase a few expired impressions, and return the seconds until the next pruning."""
        too_old = time.time() - DAYS_KEPT * DAY
        try:
            if not self._log.has_older(too_old):
                return _SECONDS_BETWEEN_PRUNINGS
        except NearkinError:  # the task that follows the events reports a log that cannot be read
            return _SECONDS_AFTER_AN_OUTAGE
        self._log.prune(too_old)
        return 0

    async def _write(self, lists: list[Impression]) -> None:
        dropped = self._dropped.copy()
        try:
            await asyncio.to_thread(self._log.add, lists, dropped)
        except UnavailableError:
            raise
        except Exception:  # drop these lists: they would fail again, and block all later ones
            for shown in self._taken(len(lists)):
                self._drop(shown)
            raise
        self._dropped -= dropped
        self._counters.count(self._log.events.model, "logged", self._taken(len(lists)))

    def _taken(self, count: int) -> list[Impression]:
        """Remove the oldest `count` impressions from the buffer, and return them."""
        lists = [self._waiting.popleft() for _ in range(count)]
        self._room += sum(map(_size, lists))
        return lists

    def _drop(self, shown: Impression) -> None:
        self._dropped[shown.purpose] += 1
        self._counters.count(self._log.events.model, "dropped", [shown])


def _size(shown: Impression) -> int:
    """Estimate an impression's size in memory, in units of one item id."""
    size = _ROOM_FOR_A_LIST + len(shown.items)
    if shown.reranking is not None:
        candidates = shown.reranking.candidates
        size += len(candidates) + len(shown.reranking.touches.types)
        size += len("".join(candidates.ids)) // _CHARACTERS_AS_LARGE_AS_AN_ID
        size += len(candidates) * (1 + len(candidates.values)) // _VALUES_AS_LARGE_AS_AN_ID
    return size
