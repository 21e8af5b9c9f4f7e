"""Exports similar items, an item's audience, and similar users, each as a ranked table.

An item's audience is the users most likely to take it next. The commands `similar`, `audience` and
`similar-users` call this for `--output`.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import pyarrow as pa

from nearkin.export.pool import ExportPool, export_pool
from nearkin.export.tables import in_batches, write_table
from nearkin.pipeline.recommender import Recommender
from nearkin.plugin.run import Progress
from nearkin.query.request import Recommendations, Request

_BATCH_ROWS = 1 << 16  # the most rows of the file in one batch
_BATCH_CELLS = 1 << 23  # the most item-by-item similarities in one batch
_SIMILAR_ITEMS = pa.schema(
    {"item": pa.string(), "rank": pa.int32(), "similar": pa.string(), "score": pa.float32()}
)
_AUDIENCE = pa.schema(
    {"item": pa.string(), "rank": pa.int32(), "user": pa.string(), "score": pa.float32()}
)
_SIMILAR_USERS = pa.schema({"rank": pa.int32(), "user": pa.string(), "score": pa.float32()})


def write_similar(
    path: str | Path,
    recommender: Recommender,
    items: Sequence[str],
    request: Request,
    progress: Progress,
    threads: int | None = None,
) -> None:
    """Write the items most like each of `items`."""
    size = min(_BATCH_CELLS // len(recommender.items), _BATCH_ROWS // request.k)
    batches = in_batches(items, size, "comparing items", progress)
    work = partial(_similar_rows, request)

    def rows(pool: ExportPool) -> Iterator[pa.RecordBatch]:
        while this_round := list(islice(batches, pool.batches_a_round)):
            yield from pool.map(work, this_round)

    with export_pool(recommender, items, work, threads) as pool:
        write_table(path, _SIMILAR_ITEMS, rows(pool))


def write_audience(path: str | Path, item: str, users: Recommendations) -> None:
    write_table(path, _AUDIENCE, [_rows_by_item([item], [users], _AUDIENCE)])


def write_similar_users(path: str | Path, users: Recommendations) -> None:
    ranks = list(range(1, len(users) + 1))
    rows = pa.record_batch([ranks, users.items, users.scores], schema=_SIMILAR_USERS)
    write_table(path, _SIMILAR_USERS, [rows])


def _similar_rows(
    request: Request, recommender: Recommender, items: Sequence[str]
) -> pa.RecordBatch:
    return _rows_by_item(items, recommender.similar(items, request), _SIMILAR_ITEMS)


def _rows_by_item(
    items: Sequence[str], answers: Sequence[Recommendations], schema: pa.Schema
) -> pa.RecordBatch:
    """A row for each entry of each item's answer: the item, and the entry's rank, id and score."""
    asked: list[str] = []
    ranks: list[int] = []
    ids: list[str] = []
    scores: list[float] = []
    for item, answer in zip(items, answers, strict=True):
        asked += [item] * len(answer)
        ranks += range(1, len(answer) + 1)
        ids += answer.items
        scores += answer.scores
    return pa.record_batch([asked, ranks, ids, scores], schema=schema)
