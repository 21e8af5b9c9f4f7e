"""Lists for many users, streamed to a file in bounded memory."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from nearkin.export.tables import write_table
from nearkin.plugin.run import Progress
from nearkin.ranking.recommender import Recommender
from nearkin.ranking.request import Request

_BATCH = 1024
_SCHEMA = pa.schema(
    {"user": pa.string(), "rank": pa.int32(), "item": pa.string(), "score": pa.float32()}
)


def write_recommendations(
    path: Path, recommender: Recommender, users: Sequence[str], request: Request, progress: Progress
) -> None:
    """Write what `request` gives for each of the users."""

    def batches() -> Iterator[pa.RecordBatch]:
        for start in range(0, len(users), _BATCH):
            progress("recommending", start, len(users))
            batch = users[start : start + _BATCH]
            answers = recommender.recommend([replace(request, user=user) for user in batch])
            columns = [
                [user for user, answer in zip(batch, answers, strict=True) for _ in answer.items],
                [rank for answer in answers for rank in range(1, len(answer) + 1)],
                [item for answer in answers for item in answer.items],
                [score for answer in answers for score in answer.scores],
            ]
            yield pa.record_batch(columns, schema=_SCHEMA)

    write_table(path, _SCHEMA, batches())
