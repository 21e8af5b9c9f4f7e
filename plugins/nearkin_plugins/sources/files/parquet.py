"""Reads Parquet files. A struct's field becomes the column `record.field`."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import pyarrow as pa

from nearkin import InputError, ReadOptions
from nearkin_plugins.sources.files.file import File
from nearkin_plugins.sources.tables.input_table import (
    SAMPLE_ROWS,
    InputTable,
    Wanted,
    flattened,
    sample_of_arrow,
)


def open_table(file: File, options: ReadOptions, part: tuple[int, int] = (0, 1)) -> InputTable:
    """Open the shard `part`, given as (index, count). Row groups are assigned round-robin."""
    from pyarrow import parquet

    with _explained(file), parquet.ParquetFile(file.path, buffer_size=2**16) as data:
        schema = data.schema_arrow
        groups = range(part[0], data.num_row_groups, part[1])
        top = list(islice(data.iter_batches(SAMPLE_ROWS), 1))
        rows = sum(data.metadata.row_group(group).num_rows for group in groups)
    names = flattened(schema.empty_table()).column_names
    sample = sample_of_arrow(flattened(pa.Table.from_batches(top))) if top else []

    def fetch(positions: Wanted) -> list[pa.ChunkedArray]:
        wanted = [names[position] for position in positions]
        tops = [t for t in schema.names if any(f"{name}.".startswith(f"{t}.") for name in wanted)]
        # In nanoseconds, Spark's times would wrap around after the year 2262.
        with (
            _explained(file),
            parquet.ParquetFile(file.path, coerce_int96_timestamp_unit="us") as data,
        ):
            return list(flattened(data.read_row_groups(groups, tops)).select(wanted).columns)

    return InputTable(file.origin, names, fetch, sample=sample, size=rows)


@contextmanager
def _explained(file: File) -> Iterator[None]:
    try:
        yield
    except (KeyError, OSError, pa.ArrowException) as error:
        raise InputError(
            f"{file.origin} is not a sound Parquet file ({str(error).strip()}). Export it again."
        ) from None
