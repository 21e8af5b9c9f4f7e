import asyncio
import time

from nearkin_server.serving.batch_queue import BatchQueue


def batch_sizes(arrive):
    async def run():
        queue, sizes = BatchQueue("test", 1000), []

        def work(batch):
            sizes.append(len(batch))
            time.sleep(0.001)
            return batch

        assert await arrive(lambda n: queue.batched(work, n)) == list(range(600))
        queue.close()
        return sizes

    return asyncio.run(run())


def test_a_lone_caller_never_waits_for_others(monkeypatch):
    async def one_by_one(ask):
        return [await ask(n) for n in range(600)]

    monkeypatch.delattr(BatchQueue, "_gather")
    assert set(batch_sizes(one_by_one)) == {1}


def test_a_lane_that_never_rests_gathers_larger_batches(monkeypatch):
    async def steadily(ask):
        asked = []
        for n in range(600):
            asked.append(ask(n))
            time.sleep(0.0003)  # as gRPC takes to hand over a call
            await asyncio.sleep(0)
        return await asyncio.gather(*asked)

    sizes = batch_sizes(steadily)
    assert sum(size for size in sizes if size >= 32) > 300
