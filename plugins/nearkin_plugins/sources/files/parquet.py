"""Reads Parquet files. A struct's field becomes the column `record.field`."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import pyarrow as pa

from nearkin import InputError, ReadOptions
from nearkin_plugins.sources.files.file import File
from nearkin_plugins.sources.files.shard import WHOLE, Shard
from nearkin_plugins.sources.tables.arrays import flattened
from nearkin_plugins.sources.tables.input_table import (
    SAMPLE_ROWS,
    InputTable,
    Wanted,
    sample_of_arrow,
)


def open_table(file: File, options: ReadOptions, shard: Shard = WHOLE) -> InputTable:
    """Open one shard of the file. Row groups are assigned to the shards round-robin."""
    from pyarrow import parquet

    with _as_input_errors(file), parquet.ParquetFile(file.path, buffer_size=2**16) as data:
        schema = data.schema_arrow
        groups = range(shard.rank, data.num_row_groups, shard.total)
        top = list(islice(data.iter_batches(SAMPLE_ROWS), 1))
        rows = sum(data.metadata.row_group(group).num_rows for group in groups)
    names = flattened(schema.empty_table()).column_names
    sample = sample_of_arrow(flattened(pa.Table.from_batches(top))) if top else []

    def fetch(positions: Wanted) -> list[pa.ChunkedArray]:
        wanted = [names[position] for position in positions]
        stored = [column for column in schema.names if _holds_any(column, wanted)]
        # In nanoseconds, Spark's times would wrap around after the year 2262.
        with (
            _as_input_errors(file),
            parquet.ParquetFile(file.path, coerce_int96_timestamp_unit="us") as data,
        ):
            table = flattened(data.read_row_groups(groups, stored))
            return list(table.select(wanted).columns)

    return InputTable(file.origin, names, fetch, sample=sample, size=rows)


def _holds_any(column: str, wanted: list[str]) -> bool:
    """Whether a stored column is wanted, or is a struct with a wanted field."""
    return any(name == column or name.startswith(f"{column}.") for name in wanted)


@contextmanager
def _as_input_errors(file: File) -> Iterator[None]:
    try:
        yield
    except (KeyError, OSError, pa.ArrowException) as error:
        raise InputError(
            f"{file.origin} is not a sound Parquet file ({str(error).strip()}). Export it again."
        ) from None
