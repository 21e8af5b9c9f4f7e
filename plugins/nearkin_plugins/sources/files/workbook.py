"""Reads one sheet of an Excel or OpenDocument workbook as a table."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa

from nearkin import InputError, ReadOptions
from nearkin_plugins.sources import limits
from nearkin_plugins.sources.files.file import File
from nearkin_plugins.sources.files.header import Row, find_start, is_noise, named_start
from nearkin_plugins.sources.tables import names, roles
from nearkin_plugins.sources.tables.input_table import (
    SAMPLE_ROWS,
    InputTable,
    Wanted,
    columns_of,
    spelled,
)


def open_table(file: File, options: ReadOptions) -> InputTable:
    sheets = _sheets(file, options.sheet)
    tops = {
        name: [_texts(row) for row in islice(_rows(sheet), SAMPLE_ROWS)]
        for name, sheet in sheets.items()
    }
    name = _choose(file, tops, options)
    origin = f"{file.origin} (sheet {name})"
    start = find_start(origin, tops[name], options)

    def fetch(positions: Wanted) -> list[pa.ChunkedArray]:
        rows = map(_texts, islice(_rows(sheets[name]), start.row, None))
        return columns_of(origin, (r for r in rows if not is_noise(r, start.width)), positions)

    sample = [row for row in tops[name][start.row :] if any(row)]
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


def _rows(sheet: Any) -> Iterator[list[Any]]:
    """Yield the sheet's rows, repeating a vertically merged cell's value in each of its rows."""
    merged = defaultdict(list)  # by first row: each merged range's column and last row
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        merged[top].append((left - sheet.start[1], bottom))
    holding: list[tuple[int, int, Any]] = []
    for number, row in enumerate(sheet.iter_rows()):
        holding = [cell for cell in holding if cell[1] >= number]
        for column, _, value in holding:
            row[column] = value
        for column, bottom in merged.get(number, ()):
            if 0 <= column < len(row):
                holding.append((column, bottom, row[column]))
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
            columns = sum((c - 64) * 26**power for power, c in enumerate(reversed(corner[1])))
            if columns * int(corner[2]) > limits.SHEET_CELLS:
                raise InputError(
                    f"A sheet of {file.origin} reaches {corner[1].decode()}{corner[2].decode()}, "
                    f"past the limit of {limits.SHEET_CELLS:,} cells. Delete stray cells, or "
                    "save the table as CSV."
                )


def _choose(file: File, tops: dict[str, list[Row]], options: ReadOptions) -> str:
    """The name of the sheet to read: the only sheet, or the only one whose header fits.

    A log needs items, and users or else baskets. An items table needs titles, and must not look
    like a log or a users table. A users table needs users and no items.
    """
    if not tops:
        raise InputError(f"{file.origin} is empty. Check the export that made it.")
    headers = {name: _header(top, options) for name, top in tops.items()}

    def having(*wanted: str) -> list[str]:
        return [n for n in headers if all(names.candidates(role, headers[n]) for role in wanted)]

    fitting = having("user", "item") or having("basket", "item")
    of_users = [name for name in having("user") if name not in having("item")]
    if roles.wants_users(options):
        fitting = of_users
    elif not roles.wants_events(options):
        fitting = [name for name in having("title") if name not in (*fitting, *of_users)]
    for choice in (list(tops), fitting):
        if len(choice) == 1:
            return choice[0]
    raise InputError(
        f"{file.origin} has the sheets {', '.join(tops)}. "
        "Name one with --sheet (--items-table for items)."
    )


def _header(top: list[Row], options: ReadOptions) -> Row:
    start = named_start(top, options)
    return start.names if start else top[0]


def _texts(cells: Sequence[Any]) -> Row:
    return [(spelled(cell) or "").strip() for cell in cells]
