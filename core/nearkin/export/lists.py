"""Lists for many users or items, streamed to a file or a database in bounded memory."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from nearkin.data.sorting import earlier_alike
from nearkin.export.database import ListTable
from nearkin.export.tables import write_table
from nearkin.machine import usable_cores
from nearkin.pipeline.recommender import Recommender
from nearkin.plugin.run import Progress
from nearkin.query.request import Recommendations, Request
from nearkin.query.scored import Scored
from nearkin.ranks import ALONE, Ranks

_BATCH_ROWS = 1 << 16  # of the file
_BATCH_CELLS = 1 << 23  # of likenesses


def write_recommendations(
    target: str | Path | ListTable,
    recommender: Recommender,
    users: Sequence[str],
    request: Request,
    progress: Progress,
    threads: int | None = None,
    ranks: Ranks = ALONE,
) -> None:
    """Write what `request` gives for each of the users. All ranks make lists, and rank 0 writes."""
    schema = _schema("user", "item")
    ids = pa.array(recommender.items.ids(np.arange(len(recommender.items))), pa.string())

    def lists(batch: Sequence[str]) -> pa.RecordBatch:
        pages = recommender.recommend_each(batch, request)
        user = np.arange(len(pages)).repeat(list(map(len, pages)))
        rank = earlier_alike(user) + request.offset + 1
        listed = Scored.joined(pages)
        columns = pa.array(batch).take(user), rank, ids.take(listed.items), listed.scores
        return pa.record_batch(list(columns), schema=schema)

    def made(pool: ThreadPoolExecutor, each: int) -> Iterator[pa.RecordBatch]:
        batches = _in_batches(users, _BATCH_ROWS // (request.depth + 50), "recommending", progress)
        while some := list(islice(batches, each * ranks.size)):
            own = pool.map(lists, some[each * ranks.rank :][:each])
            yield from chain(*ranks.collect(list(own)))

    workers = threads or usable_cores()
    with threadpool_limits(1), ThreadPoolExecutor(workers, "", threadpool_limits, (1,)) as pool:
        batches = made(pool, ranks.agreed(4 * workers))
        if ranks.rank:
            list(batches)
        elif isinstance(target, ListTable):
            target.replace(schema, batches)
        else:
            write_table(target, schema, batches)


def write_similar(
    path: str | Path,
    recommender: Recommender,
    items: Sequence[str],
    request: Request,
    progress: Progress,
) -> None:
    """Write the items most like each of these."""
    schema = _schema("item", "similar")
    size = min(_BATCH_CELLS // len(recommender.items), _BATCH_ROWS // request.k)

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in _in_batches(items, size, "comparing items", progress):
            answers = recommender.similar(batch, request)
            columns = [
                [item for item, answer in zip(batch, answers, strict=True) for _ in answer.items],
                [rank for answer in answers for rank in range(1, len(answer) + 1)],
                [item for answer in answers for item in answer.items],
                [score for answer in answers for score in answer.scores],
            ]
            yield pa.record_batch(columns, schema=schema)

    write_table(path, schema, batches())


def write_audience(path: str | Path, item: str, users: Recommendations) -> None:
    columns = [[item] * len(users), list(range(1, len(users) + 1)), users.items, users.scores]
    write_table(path, schema := _schema("item", "user"), [pa.record_batch(columns, schema=schema)])


def _schema(asker: str, answer: str) -> pa.Schema:
    return pa.schema(
        {asker: pa.string(), "rank": pa.int32(), answer: pa.string(), "score": pa.float32()}
    )


def _in_batches(
    ids: Sequence[str], size: int, stage: str, progress: Progress
) -> Iterator[Sequence[str]]:
    for start in range(0, len(ids), size := max(size, 1)):
        progress(stage, start, len(ids))
        yield ids[start : start + size]
