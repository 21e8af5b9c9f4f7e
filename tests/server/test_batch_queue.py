import asyncio
import itertools
import threading

from threadpoolctl import threadpool_limits

from nearkin_server.serving import batch_queue
from nearkin_server.serving.batch_queue import BatchQueue


class Turns:
    """An event loop and a thread in one, which run what they are given only when told to."""

    def __init__(self, monkeypatch):
        self.loop, self.due, self.pauses = asyncio.new_event_loop(), [], 0
        self.create_future = self.loop.create_future
        monkeypatch.setattr(asyncio, "get_running_loop", lambda: self)
        self.queue = BatchQueue("test", 1000)
        self.queue.close()
        self.queue._thread = self

    def submit(self, *call):
        self.due.append(call)

    call_soon = call_soon_threadsafe = submit

    def call_later(self, _, *call):
        self.pauses += 1
        self.submit(*call)

    def take(self, turns):
        for _ in range(turns):
            if self.due:
                function, *arguments = self.due.pop(0)
                function(*arguments)


def batches_and_pauses(monkeypatch, turns_between_calls):
    turns, batches, asked = Turns(monkeypatch), [], []

    def work(batch):
        batches.append(len(batch))
        return batch

    for n in range(600):
        asked.append(turns.queue.batched(work, n))
        turns.take(turns_between_calls)
    turns.take(100)
    turns.loop.close()
    assert [future.result() for future in asked] == list(range(600))
    return batches, turns.pauses


def test_a_lone_caller_never_waits_for_others(monkeypatch):
    assert batches_and_pauses(monkeypatch, turns_between_calls=10) == ([1] * 600, 0)


def test_a_queue_that_never_rests_gathers_larger_batches(monkeypatch):
    batches, _ = batches_and_pauses(monkeypatch, turns_between_calls=1)
    assert sum(size for size in batches if size >= 32) > 500


def threads_of(monkeypatch, rounds, callers, seconds_each):
    """Whether each batch ran on the event loop."""
    clock = itertools.count(0, seconds_each)
    monkeypatch.setattr(batch_queue, "perf_counter", lambda: next(clock))
    on_loop = []

    def work(batch):
        on_loop.append(threading.current_thread() is threading.main_thread())
        return batch

    async def call():
        queue = BatchQueue("test", 1000, may_use_loop=True)
        for _ in range(rounds):
            await asyncio.gather(*(queue.batched(work, number) for number in range(callers)))
        queue.close()

    with threadpool_limits():  # to restore them
        asyncio.run(call())
    return on_loop


def test_quick_work_of_a_lone_caller_mostly_stays_on_the_loop(monkeypatch):
    on_loop = threads_of(monkeypatch, rounds=100, callers=1, seconds_each=0.001)
    assert not on_loop[0]
    assert 90 < sum(on_loop) < 99


def test_slow_work_and_that_of_several_callers_goes_to_the_thread(monkeypatch):
    assert not any(threads_of(monkeypatch, rounds=10, callers=1, seconds_each=0.1))
    assert not any(threads_of(monkeypatch, rounds=10, callers=3, seconds_each=0.001))


def test_a_batch_of_every_caller_runs_on_the_loop_but_a_backlog_does_not(monkeypatch):
    assert sum(threads_of(monkeypatch, rounds=20, callers=20, seconds_each=0.02)) == 19
    assert not any(threads_of(monkeypatch, rounds=10, callers=20, seconds_each=0.1))
    assert not any(threads_of(monkeypatch, rounds=1, callers=200, seconds_each=0.02)[:-1])
