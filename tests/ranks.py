"""Ranks as threads of one process. They use the real wire format, and refuse to pickle.

Ranks that make different calls would wait for ever, so here they fail.
"""

import json
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cached_property
from unittest import mock

from nearkin import Ranks
from nearkin.distributed.wire import packed, unpacked


class _Thread(Ranks):
    def __init__(self, rank, barrier, posts):
        self.rank, self.size, self._barrier, self._posts = rank, barrier.parties, barrier, posts

    def sum(self, array):
        first, *others = self.gather(array)
        return sum(others, first)

    def exchange(self, values):
        frames = traceback.extract_stack()
        caller = [frame for frame in frames if not frame.filename.endswith("ranks.py")][-1]
        self._posts[self.rank] = repr(caller), list(map(over_the_wire, values))
        self._barrier.wait()
        assert len(callers := {caller for caller, _ in self._posts}) == 1, callers
        received = [post[self.rank] for _, post in self._posts]
        self._barrier.wait()
        received[self.rank] = values[self.rank]
        return received


def over_the_wire(value):
    text = json.dumps(packed(value, buffers := []))
    assert '["pickle"' not in text, value
    return unpacked(json.loads(text), [buffer.copy() for buffer in buffers])


def on_ranks(size, work):
    """What `work(ranks)` gives on each. The first to fail stops the others."""
    barrier, posts, failures = threading.Barrier(size, timeout=240), [None] * size, []

    def run(rank):
        try:
            result = work(ranks := _Thread(rank, barrier, posts))
            ranks.gather(None)
            return result
        except Exception as error:
            failures.append(error)
            barrier.abort()

    # In Python 3.11 all objects share one lock, which a rank might hold while it waits for another.
    unlocked = property(lambda self: nullcontext(), lambda self, lock: vars(self).update(lock=lock))
    with (
        mock.patch.object(cached_property, "lock", unlocked, create=True),
        ThreadPoolExecutor(size) as pool,
    ):
        results = list(pool.map(run, range(size)))
    if failures:
        raise failures[0]
    return results
