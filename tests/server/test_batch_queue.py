import asyncio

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
