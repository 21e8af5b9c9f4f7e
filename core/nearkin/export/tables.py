"""Writes a table, batch by batch, as CSV or Parquet."""

import csv
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nearkin.errors import InputError
from nearkin.locations import replacing
from nearkin.plugin.run import Progress

# Text that a spreadsheet would run. `'=1` gains an apostrophe too, to stay apart from `=1`.
_FORMULA = r"^'*\s*[-+=@]"
_NUMBER = r"^[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def write_table(path: str | Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Write a table atomically. The file's extension picks the format."""
    writers: Mapping[str, Callable[[Path, pa.Schema, Iterable[pa.RecordBatch]], None]] = {
        ".csv": _write_csv,
        ".parquet": _write_parquet,
    }
    suffix = Path(path).suffix.lower()
    if suffix not in writers:
        raise InputError(f"Cannot tell what to write to {path}. End its name in .csv or .parquet.")
    with replacing(path) as partial:
        writers[suffix](partial, schema, batches)


def in_batches(
    ids: Sequence[str], size: int, stage: str, progress: Progress
) -> Iterator[Sequence[str]]:
    """Split the ids into batches, and report progress as each is taken."""
    size = max(size, 1)
    for start in range(0, len(ids), size):
        progress(stage, start, len(ids))
        yield ids[start : start + size]


def _write_csv(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerow(schema.names)
        for batch in batches:
            columns = [_as_cells(column) for column in batch.columns]
            # Before Python 3.13, a carriage return alone does not get a cell its quotes.
            has_return = any(pc.any(pc.match_substring(column, "\r")).as_py() for column in columns)
            quoting: Literal[0, 1] = csv.QUOTE_ALL if has_return else csv.QUOTE_MINIMAL
            rows = zip(*(column.to_pylist() for column in columns), strict=True)
            csv.writer(file, lineterminator="\n", quoting=quoting).writerows(rows)


def _as_cells(column: pa.Array) -> pa.Array:
    """The column as text, with an apostrophe before whatever a spreadsheet would run."""
    text = column.cast(pa.string())
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return text
    is_formula = pc.and_not(
        pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER)
    )
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)


def _write_parquet(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    with pq.ParquetWriter(path, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
