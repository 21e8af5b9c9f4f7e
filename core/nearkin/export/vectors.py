"""Users' or items' vectors, streamed to a file.

In Parquet a vector is one cell, `vector`. In CSV it is spread over the columns `v0`, `v1` and on.
"""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from nearkin.arrays import Floats
from nearkin.errors import InputError
from nearkin.export.tables import write_table
from nearkin.pipeline.recommender import Recommender

_BATCH = 2048

_Batch = tuple[dict[str, object], Floats]  # the other columns, and the vectors


def write_user_vectors(path: str | Path, recommender: Recommender) -> None:
    """Each user's query, with their recent events folded in."""
    users = recommender.state.user_ids()

    def batches() -> Iterator[_Batch]:
        for start in range(0, len(users), _BATCH):
            known, queries = recommender.user_vectors(users[start : start + _BATCH])
            if known:
                yield {"user": known}, queries

    _write(path, batches())


def write_item_vectors(path: str | Path, recommender: Recommender) -> None:
    """Each item's key, and its bias: zero where the method has none."""
    every = recommender.items.ids(np.arange(len(recommender.items)))

    def batches() -> Iterator[_Batch]:
        for start in range(0, len(every), _BATCH):
            items, keys, bias = recommender.item_vectors(every[start : start + _BATCH])
            yield {"item": items, "bias": bias}, keys

    _write(path, batches())


def _write(path: str | Path, batches: Iterator[_Batch]) -> None:
    as_columns = _one_column if Path(path).suffix.lower() == ".parquet" else _many_columns
    tables = (pa.record_batch(other | as_columns(v.astype(np.float32))) for other, v in batches)
    if (first := next(tables, None)) is None:
        raise InputError("Every user of the model is deleted, so there are no vectors to write.")
    write_table(path, first.schema, chain([first], tables))


def _one_column(vectors: Floats) -> dict[str, object]:
    return {"vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])}


def _many_columns(vectors: Floats) -> dict[str, object]:
    return {f"v{place}": column for place, column in enumerate(vectors.T)}
