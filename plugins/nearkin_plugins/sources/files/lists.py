"""Reads formats with a list on each line: `adjacency` (a user, then items) and `baskets`.

The user must name either with --format. Where a file fails to read as a table, `advice` guesses
from its first lines whether it is one of these.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import pyarrow as pa

from nearkin import ReadOptions
from nearkin_plugins.sources.files.dialect import Dialect, named_separator
from nearkin_plugins.sources.files.file import File
from nearkin_plugins.sources.files.header import Row
from nearkin_plugins.sources.tables.input_table import SAMPLE_ROWS, InputTable, columns_of
from nearkin_plugins.sources.tables.names import candidates, is_known

# A header such as `Item 1,Item 2,Item 3`, perhaps after one leading column.
_HEADINGS = re.compile(r"(?i)(?P<lead>[a-z_() ]+[,;\t|])?\W*((item|product)[ _]?\d+\W*){2,}")
# A cell that is hardly an id: a date, a fraction, a negative number, or a piece of markup or code.
_NO_ID = re.compile(r"\d+[-/.]\d+[-/.]\d+.*|-?\d+[.:]\d+|-\d+|[*<\[\]{}].*|.*[:=>\[{};]|--")


def open_adjacency(file: File, options: ReadOptions) -> InputTable:
    separator = " " if options.separator is None else named_separator(options.separator)
    between = re.compile(r":?[\s,;]+" if separator == " " else re.escape(separator))
    users: list[str] = []

    def pairs() -> Iterator[tuple[str, str]]:
        for line in _data_lines(file.lines(), options):
            user, *items = between.split(line.removesuffix(":"))
            if user.strip():  # a user without items is still a node of the graph
                users.append(user.strip())
            yield from ((user, item) for item in items if item)

    data = pa.table(columns_of(file.origin, pairs(), [0, 1]), ["user", "item"])
    return InputTable.of(
        file.origin, data, nodes=(pa.array(users, pa.string()), pa.array([], "string"))
    )


def open_baskets(file: File, options: ReadOptions) -> InputTable:
    rows = enumerate(_cells(file, file.lines(), options), 1)
    pairs = ((number, item) for number, row in rows for item in row)
    data = pa.table(columns_of(file.origin, pairs, [0, 1]), ["basket", "item"])
    return InputTable.of(file.origin, data)


def advice(file: File, options: ReadOptions) -> Iterator[str]:
    """Suggest --format adjacency or baskets, for a file that could not be read as a table."""
    rows = [row for row in _cells(file, file.top(SAMPLE_ROWS), options) if row]
    if not _may_be_lists(rows):
        return
    first_cells = {row[0].removesuffix(":") for row in rows}
    later_cells = Counter(cell for row in rows for cell in row[1:])
    if any(map(_NO_ID.fullmatch, {*first_cells, *later_cells})):
        return
    # Whether the first cells are users or items shows in how they relate to the later cells.
    are_unique = len(first_cells) == len(rows)
    recur_as_items = len(first_cells & later_cells.keys()) >= len(first_cells) / 5
    are_words = not any(re.search(r"\d", cell) for cell in first_cells)
    items_repeat = len(later_cells) < 0.8 * later_cells.total()
    are_never_items = items_repeat and first_cells.isdisjoint(later_cells)
    if are_unique and (are_never_items or not are_words):
        yield "If each line is a user followed by all their items, give --format adjacency."
    if recur_as_items or (are_words and not are_never_items):
        yield "If each line is the items of one basket, give --format baskets."


def _may_be_lists(rows: list[Row]) -> bool:
    """Whether the rows vary in length, have no header, and agree on the colon of `user: a b`."""
    rows_by_length = Counter(map(len, rows))
    if max(rows_by_length.values(), default=0) >= 0.75 * len(rows):
        return False
    have_colons = {row[0].endswith(":") for row in rows}
    return len(have_colons) == 1 and not any(map(is_known, rows[0]))


def _data_lines(lines: Iterable[str], options: ReadOptions) -> Iterator[str]:
    """The stripped lines, without blanks, comments, Excel's `sep=;` line or a header."""
    stripped = filter(None, map(str.strip, lines))
    filled = (line for line in stripped if line[0] not in "#%" and line[:-1] != "sep=")
    top = list(islice(filled, 2))
    has_header = options.header
    if has_header is None:
        has_header = [bool(_HEADINGS.fullmatch(line)) for line in top] == [True, False]
    return chain(top[1:] if has_header else top, filled)


def _cells(file: File, lines: Iterable[str], options: ReadOptions) -> Iterator[Row]:
    """Split each data line into its non-empty cells, guessing the separator if none was given."""
    first_lines = file.top(SAMPLE_ROWS)
    sample = list(_data_lines(first_lines, options))
    separator = options.separator or _commonest_separator("".join(sample))
    dialect = Dialect(named_separator(separator), '"')
    lines_are_quoted = separator != " " and all(re.fullmatch('"[^"]*"', line) for line in sample)
    first_cell = 1 if _starts_with_a_counter("".join(first_lines[:1])) else 0
    for line in _data_lines(lines, options):  # one by one, so that no quote swallows the next
        rows = dialect.rows([line.strip('"') if lines_are_quoted else line])
        yield [cell for _, row in rows for cell in row[first_cell:] if cell]


def _commonest_separator(text: str) -> str:
    separator = max("\t;,|", key=text.count)
    return separator if separator in text else " "


def _starts_with_a_counter(header: str) -> bool:
    """Whether a column before `Item 1` numbers the baskets or counts their items."""
    found = _HEADINGS.fullmatch(header)
    return bool(found and found["lead"] and not candidates("user", [found["lead"]]))
