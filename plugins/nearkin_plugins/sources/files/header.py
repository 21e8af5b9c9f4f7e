"""Finds where a table's data starts, below any title or comments, and detects the header row.

The readers of delimited text and of workbooks call `find_start` with the first rows. A row with
known column names, such as `user_id`, is the header. Failing that, the first row is compared with
the rows below it.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from nearkin import InputError, ReadOptions
from nearkin_plugins.sources.tables import names, roles
from nearkin_plugins.sources.tables.input_table import brief

Row = list[str]

_PREAMBLE_ROWS = 50  # how far down a header is looked for
_VALUE = re.compile(r"[-+]?\d[\d.,:/ TZeE+-]*|[-+]?\.\d+")  # a number or a time


@dataclass(frozen=True)
class TableStart:
    """A table's first data row, width and header."""

    row: int  # the first row of data
    width: int
    header: Row | None

    @property
    def names(self) -> Row:
        return self.header or [str(place + 1) for place in range(self.width)]


def is_blank_or_comment(row: Row, width: int | None = None) -> bool:
    """Whether a row is blank or a comment. A row such as `#1001,mug` that fits the table is not."""
    if not any(row):
        return True
    marked = row[0].startswith(("#", "%"))
    return marked and (len(row) != width or row[0][1:2] in ("", " "))


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest length of a row, and the longest of those that are equally common."""
    counts = Counter(len(row) for row in rows if not is_blank_or_comment(row, len(row)))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def named_start(rows: Sequence[Row], options: ReadOptions) -> TableStart | None:
    """Take the row with the most known column names as the header. None if no row has two."""
    given = _given_names(options)
    best = None
    most_known = 1
    for number, row in enumerate(rows[:_PREAMBLE_ROWS]):
        known = sum(names.is_known(cell) or names.plain(cell) in given for cell in row)
        if known > most_known and (header := _as_header(row, rows[number + 1 :])):
            best = TableStart(number + 1, len(header), header)
            most_known = known
    return best


def find_start(origin: str, rows: Sequence[Row], options: ReadOptions) -> TableStart:
    """The start of the table, below any title and comments."""
    if options.header is not False and (start := named_start(rows, options)):
        return start
    width = usual_width(rows)
    filled = [n for n, row in enumerate(rows) if not is_blank_or_comment(row, width)]
    if not filled:
        raise InputError(f"{origin} is empty. Check the export that made it.")
    body = [n for n in filled if len(rows[n]) == width and not _is_title(rows[n])] or filled
    top = rows[body[0]]
    below = [rows[n] for n in body[1:]]
    has_header = options.header
    if has_header is None:
        has_header = (
            _is_header(origin, top, below, options) if width > 1 else names.is_known(top[0])
        )
    if has_header:
        return TableStart(body[0] + 1, len(top), top)
    # Without a header, a row of another length may be data, so only a title is passed over.
    first_row = next((n for n in filled if not _is_title(rows[n])), filled[0])
    return TableStart(first_row, width, None)


def _given_names(options: ReadOptions) -> set[str]:
    """The plain column names that the options mention, which a header must then contain."""
    given = [getattr(options, role) for role in (*roles.ROLES, "items_id", "items_title")]
    for role in roles.CONTEXT_ROLES:
        given += [name for name in getattr(options, role) or () if "," not in name]
    named = [name for name in given if name and name != roles.NONE and not name.isdecimal()]
    return set(map(names.plain, named)) - {""}


def _as_header(row: Row, below: Sequence[Row]) -> Row | None:
    """The row adjusted to the width of the rows below, or None if it cannot be their header."""
    header = [re.sub(r"^[#%] *(?=\w)", "", row[0]), *row[1:]]  # it may be written as a comment
    width = usual_width(below) or len(header)
    if len(header) == width + 1 and header[0] in ("#", "%"):
        return header[1:]
    if len(header) == width - 1:
        # Either each row ends with a separator, or it starts with a row name, as R writes it.
        ends_empty = not any(cells[-1] for cells in below if len(cells) == width)
        return [*header, ""] if ends_empty else _with_row_names(header, below)
    while len(header) > width and not header[-1]:
        header.pop()
    fits = len(header) == width or any(len(cells) == len(header) for cells in below[:1])
    return header if fits else None


def _with_row_names(header: Row, below: Sequence[Row]) -> Row:
    """Prepend an empty column name if the first column holds unique row names, as R writes."""
    first_cells = [cells[0] for cells in below if any(cells)]
    are_unique = len(set(first_cells)) == len(first_cells) > 2
    no_row_fits_header = all(len(cells) != len(header) for cells in below)
    return ["", *header] if are_unique and no_row_fits_header else header


def _is_title(row: Row) -> bool:
    return bool(row[0]) and not any(row[1:]) and not _VALUE.fullmatch(row[0])


def _is_header(origin: str, top: Row, below: Sequence[Row], options: ReadOptions) -> bool:
    """Whether the row `top` is a header, judged mainly by how it differs from the rows below.

    Raises `InputError` if there is no evidence either way.
    """
    if any(names.plain(cell) in _given_names(options) for cell in top):
        return True
    columns = list(zip(*below, strict=False))
    recurring = [
        cell for cell, column in zip(top, columns, strict=False) if cell and cell in column
    ]
    is_corner = not top[0] or names.candidates("user", top[:1])
    has_row_labels = is_corner and all(row[0] for row in below)
    if has_row_labels and all(map(_VALUE.fullmatch, recurring)):
        return True  # a data frame's index, or users by items: the other names may be numbers
    if recurring or any(map(_VALUE.fullmatch, top)):
        return False
    if any(map(_is_unlike_its_column, top, columns)):
        return True
    if any(map(_has_digit, top)):
        return False
    if any(map(names.is_known, top)):
        return True
    raise InputError(
        f"The first row of {origin} could be a header or data: {', '.join(map(brief, top[:20]))}. "
        "Give --no-header, name the columns with --user and --item, or add a header."
    )


def _is_unlike_its_column(cell: str, column: Sequence[str]) -> bool:
    """Whether a word stands above numbers or times, or a cell without digits above codes."""
    below = [value for value in column if value]
    if not cell or not below:
        return False
    if all(map(_VALUE.fullmatch, below)):
        return True
    return not _has_digit(cell) and all(map(_has_digit, below))


def _has_digit(cell: str) -> bool:
    return any(character.isdigit() for character in cell)
