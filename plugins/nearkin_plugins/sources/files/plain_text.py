"""Delimited text without quotes or comments, as the largest logs are.

Any line break in such text ends a row, so blocks of it can be parsed apart, each while it is in
the processor's cache. That takes half the time that DuckDB needs.
"""

import codecs
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise

import numpy as np
import pyarrow as pa

from nearkin_plugins.sources.files.file import File
from nearkin_plugins.sources.files.header import Row
from nearkin_plugins.sources.tables.table import Wanted, stacked

_BLOCK_BYTES = 2**20


class _NotPlainError(Exception):
    pass


def read(
    file: File, separator: str, skip: int, first: Row, wanted: Wanted
) -> list[pa.ChunkedArray]:
    """The columns below the first `skip` lines, or nothing unless all the text is plain."""
    if len(separator.encode()) > 1:
        return []
    kinds = {str(n): _kind(first[n], numeric) for n, numeric in wanted.items()}
    parser = _Parser(file, separator, [str(n) for n in range(len(first))], kinds)
    with suppress(_NotPlainError, pa.ArrowInvalid), ThreadPoolExecutor(pa.cpu_count()) as pool:
        tables = list(pool.map(parser.parse, pairwise(_cuts(file, skip))))
        return [stacked([table[name] for table in tables]) for name in kinds]
    return []


def _kind(cell: str, numeric: bool) -> pa.DataType:
    if numeric and re.fullmatch(r"-?\d+(\.\d+)?", cell):
        return pa.float64() if "." in cell or len(cell) < 9 else pa.int64()
    return pa.uint32() if re.fullmatch(r"\d{1,9}", cell) else pa.string()


def _cuts(file: File, skip: int) -> list[int]:
    """Where the blocks start, and where the last one ends."""
    with file.path.open(encoding="utf-8", newline="") as text:
        cuts = [sum(len(line.encode()) for line in islice(text, skip))]
    size = file.path.stat().st_size
    with file.path.open("rb") as stream:
        while cuts[-1] < size:
            stream.seek(cuts[-1] + _BLOCK_BYTES)
            if len(stream.readline(_BLOCK_BYTES)) == _BLOCK_BYTES:
                raise _NotPlainError
            cuts.append(min(stream.tell(), size))
    return cuts


@dataclass(frozen=True)
class _Parser:
    file: File
    separator: str
    names: list[str]
    kinds: dict[str, pa.DataType]

    def parse(self, span: tuple[int, int]) -> pa.Table:
        with self.file.path.open("rb") as stream:
            stream.seek(span[0])
            block = stream.read(span[1] - span[0]).removeprefix(codecs.BOM_UTF8)
        if any(mark in block for mark in b'"#%'):
            raise _NotPlainError
        # Without leading zeros, whole numbers turn back into the very text that they came from.
        if not self._has_leading_zero(block):
            with suppress(pa.ArrowInvalid):
                return self._table(block, self.kinds)
        return self._table(block, dict.fromkeys(self.kinds, pa.string()))

    def _has_leading_zero(self, block: bytes) -> bool:
        text, separator = np.frombuffer(block, np.uint8), ord(self.separator)
        # Arrow's allocator reuses its memory, where NumPy's would fault in new pages each time.
        found, scratch = np.frombuffer(pa.allocate_buffer(2 * len(text)), bool).reshape(2, -1)
        found[:1] = True
        np.less_equal(text[:-1], ord(" "), out=found[1:])
        found[1:] |= np.equal(text[:-1], separator, out=scratch[1:])
        found &= np.equal(text, ord("0"), out=scratch)
        following = text[np.flatnonzero(found[:-1]) + 1]
        return bool(((following > ord(".")) & (following != separator)).any())

    def _table(self, block: bytes, kinds: dict[str, pa.DataType]) -> pa.Table:
        from pyarrow import csv

        table = csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(column_names=self.names, use_threads=False, block_size=len(block) + 1),
            csv.ParseOptions(delimiter=self.separator, quote_char=False),
            csv.ConvertOptions(
                column_types=kinds,
                include_columns=list(kinds),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        if all(column.null_count for column in table.columns):  # a row of bare separators
            raise _NotPlainError
        return table
