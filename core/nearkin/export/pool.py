"""Makes an export's lists on several cores.

About half the work of a list holds Python's GIL, so threads add little speed. A long export
therefore runs in forked processes, which share the model's memory and start at once. A short one
runs in threads, as does any export outside Linux, where forking is not safe.
"""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias, TypeVar

from nearkin.errors import NearkinError
from nearkin.machine import usable_cores
from nearkin.pipeline.recommender import Recommender
from nearkin.processes import follow_parent
from nearkin.threads import limit_threads

T = TypeVar("T")
Ids: TypeAlias = Sequence[str]
Work: TypeAlias = Callable[[Recommender, Ids], T]  # makes the lists of some users or items

_LISTS_WORTH_A_FORK = 5000
_LISTS_TO_WARM_UP = 8
_worker = threading.local()  # holds the `recommender` of each thread or process of a pool


@dataclass(frozen=True)
class ExportPool:
    """Workers that all answer from one recommender."""

    size: int
    _executor: Executor

    @property
    def batches_a_round(self) -> int:
        """How many batches to give `map` at once: few enough to hold, yet enough to share out."""
        return 4 * self.size

    def map(self, work: Work[T], batches: Sequence[Ids]) -> list[T]:
        """`work(recommender, ids)` for each batch. `work` and its results must be picklable."""
        try:
            return list(self._executor.map(partial(_run, work), batches))
        except BrokenExecutor:
            raise NearkinError(
                "A process that was making lists was killed, so nothing was written. "
                "If memory ran out, give fewer --threads."
            ) from None


@contextmanager
def export_pool(
    recommender: Recommender, ids: Ids, work: Work[object], size: int | None
) -> Iterator[ExportPool]:
    """A pool for `work` on all these ids, with `size` workers or else one for each core."""
    size = size or usable_cores()
    executor: Executor
    with limit_threads():
        if size > 1 and len(ids) >= _LISTS_WORTH_A_FORK and sys.platform == "linux":
            # The first lists load the kernels and fill the caches, which all forks then share.
            work(recommender, ids[:_LISTS_TO_WARM_UP])
            fork = multiprocessing.get_context("fork")
            executor = ProcessPoolExecutor(size, fork, _start_process, (recommender,))
        else:
            executor = ThreadPoolExecutor(size, initializer=_start_thread, initargs=(recommender,))
        with executor:
            yield ExportPool(size, executor)


def _start_thread(recommender: Recommender) -> None:
    # The workers use all the cores already. In a fork, OpenMP would also hang on several threads.
    limit_threads()
    _worker.recommender = recommender


def _start_process(recommender: Recommender) -> None:
    follow_parent(when_orphaned=lambda: os._exit(1))
    _start_thread(recommender)


def _run(work: Work[T], ids: Ids) -> T:
    return work(_worker.recommender, ids)
