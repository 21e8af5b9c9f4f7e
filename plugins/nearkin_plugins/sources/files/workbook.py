"""Reads one sheet of an Excel or OpenDocument workbook as a table."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from nearkin import InputError, ReadOptions
from nearkin_plugins.sources import limits
from nearkin_plugins.sources.files.file import File
from nearkin_plugins.sources.files.header import Row, find_start, is_blank_or_comment, named_start
from nearkin_plugins.sources.tables import names, roles
from nearkin_plugins.sources.tables.arrays import value_as_text
from nearkin_plugins.sources.tables.input_table import SAMPLE_ROWS, InputTable, Wanted, columns_of


def open_table(file: File, options: ReadOptions) -> InputTable:
    sheets = _sheets(file, options.sheet)
    first_rows = {
        name: [_texts(row) for row in islice(_rows(sheet), SAMPLE_ROWS)]
        for name, sheet in sheets.items()
    }
    name = _choose_sheet(file, first_rows, options)
    origin = f"{file.origin} (sheet {name})"
    start = find_start(origin, first_rows[name], options)

    def fetch(positions: Wanted) -> list[pa.ChunkedArray]:
        rows = map(_texts, islice(_rows(sheets[name]), start.row, None))
        data_rows = (row for row in rows if not is_blank_or_comment(row, start.width))
        return columns_of(origin, data_rows, positions)

    sample = [row for row in first_rows[name][start.row :] if any(row)]
    return InputTable(origin, start.names, fetch, bool(start.header), sample)


def _sheets(file: File, wanted: str | None) -> dict[str, Any]:
    """The sheet that was named, or else all that have cells."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        _check_extent(file)
        with file.path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            if wanted is not None and wanted not in book.sheet_names:
                raise InputError(
                    f"{file.origin} has no sheet {wanted}. "
                    f"Choose from: {', '.join(book.sheet_names)}."
                )
            chosen = book.sheet_names if wanted is None else [wanted]
            sheets = {name: book.get_sheet_by_name(name) for name in chosen}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"Cannot read {file.origin} as a workbook ({error}). "
            "Save it again without a password, or as CSV."
        ) from None
    return {name: sheet for name, sheet in sheets.items() if sheet.height}


class _MergedCell(NamedTuple):
    column: int
    last_row: int
    value: Any


def _rows(sheet: Any) -> Iterator[list[Any]]:
    """Yield the sheet's rows, repeating a vertically merged cell's value in each of its rows."""
    ranges_by_first_row = defaultdict(list)
    for (first_row, left), (last_row, _) in sheet.merged_cell_ranges or ():
        _, first_column = sheet.start
        ranges_by_first_row[first_row].append((left - first_column, last_row))
    from_above: list[_MergedCell] = []
    for number, row in enumerate(sheet.iter_rows()):
        from_above = [cell for cell in from_above if cell.last_row >= number]
        for cell in from_above:
            row[cell.column] = cell.value
        for column, last_row in ranges_by_first_row.get(number, ()):
            if 0 <= column < len(row):
                from_above.append(_MergedCell(column, last_row, row[column]))
        yield row


def _check_extent(file: File) -> None:
    """Refuse a sheet whose declared dimensions exceed the limit on cells.

    A sheet is loaded as a dense grid, so one stray cell far from the table could fill memory.
    """
    if not zipfile.is_zipfile(file.path):
        return
    with zipfile.ZipFile(file.path) as archive:
        for name in archive.namelist():
            with archive.open(name) as part:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', part.read(4096))
            if corner is None:
                continue
            last_column = corner[1].decode()
            last_row = corner[2].decode()
            if _column_number(last_column) * int(last_row) > limits.SHEET_CELLS:
                raise InputError(
                    f"A sheet of {file.origin} reaches {last_column}{last_row}, "
                    f"past the limit of {limits.SHEET_CELLS:,} cells. Delete stray cells, or "
                    "save the table as CSV."
                )


def _column_number(letters: str) -> int:
    """1 for A, 26 for Z, 27 for AA, and so on."""
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("A") + 1
    return number


def _choose_sheet(file: File, first_rows: dict[str, list[Row]], options: ReadOptions) -> str:
    """The name of the sheet to read: the only sheet, or the only one whose header fits.

    A log needs items, and users or else baskets. An items table needs titles, and must not look
    like a log or a users table. A users table needs users and no items.
    """
    if not first_rows:
        raise InputError(f"{file.origin} is empty. Check the export that made it.")
    headers = {name: _header(top, options) for name, top in first_rows.items()}

    def sheets_with(*wanted: str) -> list[str]:
        return [n for n in headers if all(names.candidates(role, headers[n]) for role in wanted)]

    fitting = sheets_with("user", "item") or sheets_with("basket", "item")
    of_users = [name for name in sheets_with("user") if name not in sheets_with("item")]
    if roles.wants_users(options):
        fitting = of_users
    elif not roles.wants_events(options):
        fitting = [name for name in sheets_with("title") if name not in (*fitting, *of_users)]
    for choice in (list(first_rows), fitting):
        if len(choice) == 1:
            return choice[0]
    raise InputError(
        f"{file.origin} has the sheets {', '.join(first_rows)}. "
        "Name one with --sheet (--items-table for items)."
    )


def _header(top: list[Row], options: ReadOptions) -> Row:
    start = named_start(top, options)
    return start.names if start else top[0]


def _texts(cells: Sequence[Any]) -> Row:
    return [(value_as_text(cell) or "").strip() for cell in cells]
