"""Parquet files. A field of a record is the column `record.field`."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from nearkin import InputError, ReadOptions
from nearkin_plugins.sources.files.file import File
from nearkin_plugins.sources.tables.table import Table, Wanted


def open_table(file: File, options: ReadOptions) -> Table:
    from pyarrow import parquet

    with _explained(file), parquet.ParquetFile(file.path) as data:
        names, rows = data.schema_arrow.empty_table().flatten().column_names, data.metadata.num_rows

    def fetch(positions: Wanted) -> list[pa.ChunkedArray]:
        wanted = [names[position] for position in positions]
        with _explained(file), parquet.ParquetFile(file.path) as data:
            return list(data.read(wanted).flatten().select(wanted).columns)

    return Table(file.origin, names, fetch, size=rows)


@contextmanager
def _explained(file: File) -> Iterator[None]:
    try:
        yield
    except (KeyError, OSError, pa.ArrowException) as error:
        raise InputError(
            f"{file.origin} is not a sound Parquet file ({str(error).strip()}). Export it again."
        ) from None
