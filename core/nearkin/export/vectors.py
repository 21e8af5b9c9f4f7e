"""Exports users' or items' vectors to a file in batches, for `nearkin vectors`.

In Parquet a vector is one cell, `vector`. In CSV it is spread over the columns `v0`, `v1` and on.
A Parquet file names their `space` in its metadata, and a CSV file has it in FILE.space beside it.
The space names the coordinate system: only vectors of one space can be mixed.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from nearkin.arrays import Floats
from nearkin.errors import InputError
from nearkin.export.tables import write_table
from nearkin.locations import replacing
from nearkin.model import Model

_BATCH = 2048  # users or items

_Batch = tuple[dict[str, object], Floats]  # the other columns, and the vectors


def write_user_vectors(path: str | Path, model: Model) -> None:
    """Each user's vector (their query), with their recent events folded in."""
    _write(path, model, _of_users(model, model.recommender.user_vectors))


def write_user_tastes(path: str | Path, model: Model) -> None:
    """Each user's taste vector, by which lookalikes are found."""
    _write(path, model, _of_users(model, model.recommender.user_tastes))


def write_item_vectors(path: str | Path, model: Model) -> None:
    """Each item's vector (its key), and its bias: zero where the method has none."""
    recommender = model.recommender
    item_ids = recommender.items.all_ids().to_pylist()

    def batches() -> Iterator[_Batch]:
        for start in range(0, len(item_ids), _BATCH):
            items, keys, bias = recommender.item_vectors(item_ids[start : start + _BATCH])
            yield {"item": items, "bias": bias}, keys

    _write(path, model, batches())


def _of_users(
    model: Model, vectors_of: Callable[[Sequence[str]], tuple[list[str], Floats]]
) -> Iterator[_Batch]:
    users = model.recommender.state.user_ids()
    for start in range(0, len(users), _BATCH):
        known, vectors = vectors_of(users[start : start + _BATCH])
        if known:
            yield {"user": known}, vectors


def _write(path: str | Path, model: Model, batches: Iterator[_Batch]) -> None:
    is_parquet = Path(path).suffix.lower() == ".parquet"
    as_columns = _one_column if is_parquet else _many_columns
    space = model.manifest.space
    tables = (
        pa.record_batch(
            other_columns | as_columns(vectors.astype(np.float32)), metadata={"space": space}
        )
        for other_columns, vectors in batches
    )
    first = next(tables, None)
    if first is None:
        raise InputError("Every user of the model is deleted, so there are no vectors to write.")
    write_table(path, first.schema, chain([first], tables))
    if not is_parquet:
        with replacing(f"{path}.space") as partial:
            partial.write_text(f"{space}\n")


def _one_column(vectors: Floats) -> dict[str, object]:
    return {"vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])}


def _many_columns(vectors: Floats) -> dict[str, object]:
    return {f"v{place}": column for place, column in enumerate(vectors.T)}
