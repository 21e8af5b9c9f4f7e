"""Reads formats with a list on each line: `adjacency` (a user, then items) and `baskets`."""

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

_HEADINGS = re.compile(r"(?i)(?P<lead>[a-z_() ]+[,;\t|])?\W*((item|product)[ _]?\d+\W*){2,}")
_NO_ID = re.compile(r"\d+[-/.]\d+[-/.]\d+.*|-?\d+[.:]\d+|-\d+|[*<\[\]{}].*|.*[:=>\[{};]|--")


def open_adjacency(file: File, options: ReadOptions) -> InputTable:
    separator = " " if options.separator is None else named_separator(options.separator)
    between = re.compile(r":?[\s,;]+" if separator == " " else re.escape(separator))
    users: list[str] = []

    def pairs() -> Iterator[tuple[str, str]]:
        for line in _listed(file.lines(), options):
            user, *items = between.split(line.removesuffix(":"))
            users.extend(user.split() and [user.strip()])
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
    firsts = {row[0].removesuffix(":") for row in rows}
    others = Counter(cell for row in rows for cell in row[1:])
    is_table = max(Counter(map(len, rows)).values(), default=0) >= 0.75 * len(rows)
    if is_table or any(map(is_known, rows[0])) or len({r[0][-1] == ":" for r in rows}) > 1:
        return
    if any(map(_NO_ID.fullmatch, {*firsts, *others})):
        return
    are_items = len(firsts & others.keys()) >= len(firsts) / 5
    are_words = not any(re.search(r"\d", cell) for cell in firsts)
    stand_apart = firsts.isdisjoint(others) and len(others) < 0.8 * others.total()
    if len(firsts) == len(rows) and (stand_apart or not are_words):
        yield "If each line is a user followed by all their items, give --format adjacency."
    if are_items or (are_words and not stand_apart):
        yield "If each line is the items of one basket, give --format baskets."


def _listed(lines: Iterable[str], options: ReadOptions) -> Iterator[str]:
    """The stripped data lines, without blanks, comments, Excel's `sep=` line or a header."""
    filled = (
        line for line in map(str.strip, lines) if line[:1] not in "#%" and line[:-1] != "sep="
    )
    top = list(islice(filled, 2))
    is_header = [bool(_HEADINGS.fullmatch(line)) for line in top] == [True, False]
    return chain(top[is_header if options.header is None else options.header :], filled)


def _cells(file: File, lines: Iterable[str], options: ReadOptions) -> Iterator[Row]:
    """Split each data line into its non-empty cells, guessing the separator if none was given."""
    above = file.top(SAMPLE_ROWS)
    top = list(_listed(above, options))
    mark = max("\t;,|", key="".join(top).count)
    separator = options.separator or (mark if mark in "".join(top) else " ")
    dialect = Dialect(named_separator(separator), '"')
    are_quoted = all(re.fullmatch('"[^"]*"', line) for line in top)  # each line as one cell
    heading = _HEADINGS.fullmatch("".join(above[:1]))
    # A column before `Item 1` that is not the user's numbers the baskets, or counts their items.
    lead = bool(heading and heading["lead"] and not candidates("user", [heading["lead"]]))
    for line in _listed(lines, options):  # one by one, so that no quote swallows the next
        rows = dialect.rows([line.strip('"') if are_quoted and separator != " " else line])
        yield [cell for _, row in rows for cell in row[lead:] if cell]
