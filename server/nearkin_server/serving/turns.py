"""Splits a long batch into short turns, so that its queue can serve other requests in between.

`RecommendBatch` uses it for its requests, which may be thousands.
"""

from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from itertools import groupby, islice
from time import perf_counter
from typing import TypeVar

from nearkin_server.serving.batch_queue import BatchQueue

A = TypeVar("A")
R = TypeVar("R")

_TURN = 0.04  # seconds
# The fewest and the most arguments in one turn.
_SMALL_AT_ONCE = 8, 64
_LARGE_AT_ONCE = 1, 8


async def in_turns(
    queue: BatchQueue,
    work: Callable[[list[A]], R],
    arguments: Sequence[A],
    is_large: Callable[[A], bool],
) -> AsyncIterator[R]:
    """Run `work` on successive slices of `arguments`, and yield each slice's result.

    The size of a slice adapts so that it takes about `_TURN` seconds. Large and small arguments
    never share a slice.
    """

    def timed(part: list[A]) -> tuple[R, float]:
        start = perf_counter()
        return work(part), perf_counter() - start

    for large, run in groupby(arguments, is_large):
        fewest, most = _LARGE_AT_ONCE if large else _SMALL_AT_ONCE
        size = fewest
        while part := list(islice(run, size)):
            result, seconds = await queue.run(partial(timed, part))
            fits_a_turn = int(size * _TURN / seconds)
            size = max(fewest, min(fits_a_turn, 2 * size, most))  # it at most doubles
            yield result
