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
from nearkin_plugins.sources.tables.arrays import is_text, stacked
from nearkin_plugins.sources.tables.input_table import Wanted

_BLOCK_BYTES = 2**20
_CACHED_BYTES = 2**16  # what fits in the fastest caches
_LONGEST_LINE = 2**20
_FEW_COLUMNS = 4  # with more, and none wanted as numbers, all are parsed as text
_MAX_LINES_PER_CELL = 1000  # the most lines by which a block is extended to close an open quote


def read(
    file: File, dialect: Dialect, skip: int, first: Row, wanted: Wanted
) -> list[pa.ChunkedArray]:
    """Read the `wanted` columns after the first `skip` lines.

    `first` is the first data row, from which the types are guessed. Raises `ArrowInvalid` at an
    irregular line.
    """
    kinds = {f"f{n}": _guess_type(first[n], numeric) for n, numeric in wanted.items()}
    if len(wanted) > _FEW_COLUMNS and not any(wanted.values()):
        kinds = dict.fromkeys(kinds, pa.string())  # a search for leading zeros would cost more

    def parse(span: tuple[int, int]) -> pa.Table:
        start, end = span
        with file.path.open("rb") as stream:
            stream.seek(start)
            block = stream.read(end - start).removeprefix(codecs.BOM_UTF8)
        return _parse(block, dialect, len(first), kinds)

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        tables = list(pool.map(parse, _block_spans(file, skip)))
    return [stacked([table[name] for table in tables]) for name in kinds]


def _guess_type(cell: str, numeric: bool) -> pa.DataType:
    """The Arrow type to try for a column, guessed from the column's first cell."""
    if numeric and re.fullmatch(r"-?\d+(\.\d+)?", cell):
        return pa.float64() if "." in cell or len(cell) < 9 else pa.int64()
    return pa.uint32() if re.fullmatch(r"\d{1,9}", cell) else pa.string()


def _block_spans(file: File, skip: int) -> Iterator[tuple[int, int]]:
    """The byte range of each block. A block ends at a line break outside quotes, if possible."""
    with file.path.open(encoding="utf-8", newline="") as text:
        start = sum(len(line.encode()) for line in islice(text, skip))
    with file.path.open("rb") as stream:
        stream.seek(start)
        while block := stream.read(_BLOCK_BYTES):
            quotes = _count_quotes(block)
            for _ in range(_MAX_LINES_PER_CELL):
                line = stream.readline(_LONGEST_LINE)
                if len(line) == _LONGEST_LINE:
                    raise pa.ArrowInvalid("a line is longer than a block")
                quotes += line.count(b'"')
                if quotes % 2 == 0:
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
    if b"\0" in block:
        raise pa.ArrowInvalid("a NUL byte")
    has_quotes = b'"' in block
    is_quoted = bool(dialect.escape)
    block, separator = _as_standard_csv(block, dialect, has_quotes)
    # Arrow would let a quote that is left open swallow the rows below it.
    if has_quotes and is_quoted and not _has_sound_quotes(block, separator):
        raise pa.ArrowInvalid("a quote is out of place")

    table = None
    # Without leading zeros, whole numbers turn back into the very text that they came from.
    has_numbers = not all(map(is_text, kinds.values()))
    if has_numbers and not _has_leading_zero(block, separator[0]):
        with suppress(pa.ArrowInvalid):
            table = _read_csv(block, separator, is_quoted, width, kinds)
    if table is None:
        table = _read_csv(block, separator, is_quoted, width, dict.fromkeys(kinds, pa.string()))

    if _has_comment_or_blank_row(block, separator, table):
        raise pa.ArrowInvalid("a comment or a blank row has the width of the table")
    if has_quotes and not is_quoted:
        columns = [_unquoted(column) if is_text(column.type) else column for column in table]
        return pa.table(columns, list(kinds))
    return table


def _as_standard_csv(block: bytes, dialect: Dialect, has_quotes: bool) -> tuple[bytes, bytes]:
    """The block and its separator as Arrow needs them: a one-byte separator, and doubled quotes."""
    separator = dialect.separator.encode()
    if len(separator) > 1:
        if has_quotes and dialect.escape:
            raise pa.ArrowInvalid("a long separator may stand between quotes")
        block = block.replace(separator, STAND_IN.encode())
        separator = STAND_IN.encode()
    if dialect.escape == "\\":
        block = re.sub(rb'\\(["\\])', lambda escaped: escaped[1].replace(b'"', b'""'), block)
    return block, separator


def _read_csv(
    block: bytes, separator: bytes, is_quoted: bool, width: int, kinds: dict[str, pa.DataType]
) -> pa.Table:
    from pyarrow import csv

    names = [f"f{n}" for n in range(width)]
    return csv.read_csv(
        pa.BufferReader(block),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
        csv.ParseOptions(delimiter=separator.decode(), quote_char='"' if is_quoted else False),
        csv.ConvertOptions(
            column_types=kinds,
            include_columns=list(kinds),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )


def _has_comment_or_blank_row(block: bytes, separator: bytes, table: pa.Table) -> bool:
    """Whether Arrow took such a row for data. The slow search runs only where that is possible."""
    may_have_comment = b"#" in block or b"%" in block
    may_have_blank_row = all(column.null_count for column in table.columns)
    if not (may_have_comment or may_have_blank_row):
        return False
    gap = rf"\x{separator.hex()}"
    comment = rf'"? *[#%][ "{gap}]'
    blank_row = rf'[ "]*{gap}[ "{gap}]*\r?$'
    return _matches(block, f"(?m)^(?:{comment}|{blank_row})")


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
    quoted_cell = r'"(?:[^"]|"")*"'
    bare_cell = rf' *(?:[^" {gap}\r\n][^{gap}\r\n]*)?'
    cell = f"(?:{quoted_cell}|{bare_cell})"
    return _matches(block, rf"^{cell}(?:[{gap}\r\n]{cell})*$")


def _matches(block: bytes, pattern: str) -> bool:
    return bool(pc.match_substring_regex(pa.scalar(block), pattern).as_py())


def _has_leading_zero(block: bytes, separator: int) -> bool:
    """Whether any cell may have a leading zero, as in `007`, which a numeric type would lose."""
    text = np.frombuffer(block, np.uint8)
    # Arrow's allocator reuses its memory, where NumPy's would fault in new pages each time.
    found, scratch = np.frombuffer(pa.allocate_buffer(2 * len(text)), bool).reshape(2, -1)
    # A cell may start after a separator, or after a line break, space or quote (all up to `"`).
    found[:1] = True
    np.less_equal(text[:-1], ord('"'), out=found[1:])
    found[1:] |= np.equal(text[:-1], separator, out=scratch[1:])
    found &= np.equal(text, ord("0"), out=scratch)
    # `0` and `0.5` lose nothing. Digits and letters come after `.` in ASCII.
    following = text[np.flatnonzero(found[:-1]) + 1]
    return bool(((following > ord(".")) & (following != separator)).any())


def _unquoted(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    inner = pc.struct_field(pc.extract_regex(cells, f"^ *{QUOTED.pattern} *$"), 0)
    return pc.coalesce(pc.replace_substring(inner, '""', '"'), cells)
