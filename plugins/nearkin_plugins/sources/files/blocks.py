"""The fast path for delimited text: Arrow's CSV parser, run in parallel on blocks of whole rows.

A block is small enough to stay in the CPU cache while it is checked and parsed. Irregular input
raises `ArrowInvalid`, and `delimited` then falls back to reading row by row.
"""

import codecs
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin_plugins.sources.files.dialect import QUOTED, STAND_IN, Dialect
from nearkin_plugins.sources.files.file import File
from nearkin_plugins.sources.files.header import Row
from nearkin_plugins.sources.tables.input_table import Wanted, is_text, stacked

_BLOCK_BYTES = 2**20
_CACHED_BYTES = 2**16
_FEW_COLUMNS = 4
_LINES_A_CELL = 1000  # the most lines by which a block is extended to close an open quote


def read(
    file: File, dialect: Dialect, skip: int, first: Row, wanted: Wanted
) -> list[pa.ChunkedArray]:
    """Read the `wanted` columns after the first `skip` lines.

    `first` is the first data row, from which the types are guessed. Raises `ArrowInvalid` at an
    irregular line.
    """
    kinds = {f"f{n}": _kind(first[n], numeric) for n, numeric in wanted.items()}
    if len(wanted) > _FEW_COLUMNS and not any(wanted.values()):
        kinds = dict.fromkeys(kinds, pa.string())  # a search for leading zeros would cost more

    def parse(span: tuple[int, int]) -> pa.Table:
        with file.path.open("rb") as stream:
            stream.seek(span[0])
            block = stream.read(span[1] - span[0]).removeprefix(codecs.BOM_UTF8)
        return _parse(block, dialect, len(first), kinds)

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        tables = list(pool.map(parse, _spans(file, skip)))
    return [stacked([table[name] for table in tables]) for name in kinds]


def _kind(cell: str, numeric: bool) -> pa.DataType:
    """The Arrow type to try for a column, guessed from the column's first cell."""
    if numeric and re.fullmatch(r"-?\d+(\.\d+)?", cell):
        return pa.float64() if "." in cell or len(cell) < 9 else pa.int64()
    return pa.uint32() if re.fullmatch(r"\d{1,9}", cell) else pa.string()


def _spans(file: File, skip: int) -> Iterator[tuple[int, int]]:
    """The byte range of each block. A block ends at a line break outside quotes, if possible."""
    with file.path.open(encoding="utf-8", newline="") as text:
        start = sum(len(line.encode()) for line in islice(text, skip))
    with file.path.open("rb") as stream:
        stream.seek(start)
        while line := stream.read(_BLOCK_BYTES):
            quotes = _count_quotes(line)
            for _ in range(_LINES_A_CELL):
                if len(line := stream.readline(2**20)) == 2**20:
                    raise pa.ArrowInvalid("a line is longer than a block")
                if (quotes := quotes + line.count(b'"')) % 2 == 0:
                    break
            end = stream.tell()
            yield start, end
            start = end


def _count_quotes(block: bytes) -> int:
    """Count the double quotes with NumPy, which is several times faster than `bytes.count`."""
    if b'"' not in block:
        return 0
    text = np.frombuffer(block, np.uint8)
    parts = (text[start : start + _CACHED_BYTES] for start in range(0, len(text), _CACHED_BYTES))
    return sum(int(np.count_nonzero(part == ord('"'))) for part in parts)


def _parse(block: bytes, dialect: Dialect, width: int, kinds: dict[str, pa.DataType]) -> pa.Table:
    """Parse one block with the types `kinds`, or as text if numbers fail or have leading zeros."""
    from pyarrow import csv

    if b"\0" in block:
        raise pa.ArrowInvalid("a NUL byte")
    separator = dialect.separator.encode()
    has_quotes = b'"' in block
    if len(separator) > 1:
        if has_quotes and dialect.escape:
            raise pa.ArrowInvalid("a long separator may stand between quotes")
        block = block.replace(separator, STAND_IN.encode())
        separator = STAND_IN.encode()
    gap = rf"\x{separator.hex()}"
    if dialect.escape == "\\":
        block = re.sub(rb'\\(["\\])', lambda found: found[1].replace(b'"', b'""'), block)
    # Arrow would let a quote that is left open swallow the rows below it.
    if has_quotes and dialect.escape and not _has_sound_quotes(block, separator):
        raise pa.ArrowInvalid("a quote is out of place")

    def parsed_as(kinds: dict[str, pa.DataType]) -> pa.Table:
        names = [f"f{n}" for n in range(width)]
        return csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
            csv.ParseOptions(delimiter=separator.decode(), quote_char=bool(dialect.escape) and '"'),
            csv.ConvertOptions(
                column_types=kinds,
                include_columns=list(kinds),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    found = None
    # Without leading zeros, whole numbers turn back into the very text that they came from.
    has_numbers = not all(map(is_text, kinds.values()))
    if has_numbers and not _has_leading_zero(block, separator[0]):
        with suppress(pa.ArrowInvalid):
            found = parsed_as(kinds)
    found = parsed_as(dict.fromkeys(kinds, pa.string())) if found is None else found
    may_have_noise = b"#" in block or b"%" in block or all(c.null_count for c in found.columns)
    if may_have_noise and _has(block, rf'(?m)^(?:"? *[#%][ "{gap}]|[ "]*{gap}[ "{gap}]*\r?$)'):
        raise pa.ArrowInvalid("a comment or a blank row has the width of the table")
    if has_quotes and not dialect.escape:
        return pa.table([_unquoted(c) if is_text(c.type) else c for c in found], list(kinds))
    return found


def _has_sound_quotes(block: bytes, separator: bytes) -> bool:
    """Whether each cell that starts with a quote also ends with one."""
    text = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(text == ord('"'))
    if len(quotes) % 2 == 0:
        # Most often every quote opens or closes a cell, or is doubled, which is quick to see.
        outside = np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])
        neighbours = text.take(outside, mode="clip").tobytes()
        if not neighbours.translate(None, b'"\r\n' + separator):
            return True
    gap = rf"\x{separator.hex()}"
    cell = rf'(?:"(?:[^"]|"")*"| *(?:[^" {gap}\r\n][^{gap}\r\n]*)?)'
    return _has(block, rf"^{cell}(?:[{gap}\r\n]{cell})*$")


def _has(block: bytes, pattern: str) -> bool:
    return bool(pc.match_substring_regex(pa.scalar(block), pattern).as_py())


def _has_leading_zero(block: bytes, separator: int) -> bool:
    """Whether any cell may have a leading zero, as in `007`, which a numeric type would lose."""
    text = np.frombuffer(block, np.uint8)
    # Arrow's allocator reuses its memory, where NumPy's would fault in new pages each time.
    found, scratch = np.frombuffer(pa.allocate_buffer(2 * len(text)), bool).reshape(2, -1)
    found[:1] = True
    np.less_equal(text[:-1], ord('"'), out=found[1:])
    found[1:] |= np.equal(text[:-1], separator, out=scratch[1:])
    found &= np.equal(text, ord("0"), out=scratch)
    following = text[np.flatnonzero(found[:-1]) + 1]
    return bool(((following > ord(".")) & (following != separator)).any())


def _unquoted(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    inner = pc.struct_field(pc.extract_regex(cells, f"^ *{QUOTED.pattern} *$"), 0)
    return pc.coalesce(pc.replace_substring(inner, '""', '"'), cells)
