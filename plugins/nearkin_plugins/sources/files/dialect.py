"""Detects a delimited file's dialect (separator and quoting), and splits lines into cells."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, tee
from typing import Any

from nearkin import InputError, ReadOptions
from nearkin_plugins.sources import limits
from nearkin_plugins.sources.files.header import Row, is_blank_or_comment, named_start, usual_width

QUOTED = re.compile('"(?P<text>(?:[^"]|"")*)"')

_SEPARATORS = ("\t", "::", ";", ",", "|", " ")
_SEPARATOR_BY_NAME = {
    "tab": "\t",
    r"\t": "\t",
    "space": " ",
    "comma": ",",
    "semicolon": ";",
    "pipe": "|",
}
STAND_IN = "\x1f"  # for a longer separator, since the parsers take only one character
_NEVER_IN_A_SEPARATOR = {'"', "\\", "\r", "\n"}
_ESCAPES = ('"', "\\", None)


@dataclass(frozen=True)
class Dialect:
    separator: str  # a space stands for any run of blanks
    escape: str | None  # what goes before a quote inside quotes; None where quotes are just text

    @property
    def needs_quotes(self) -> bool:
        """Whether the separator is common in text, so that cells are likely to be quoted.

        Tabs and `::` are rare in text, and in such files a quote is often a literal character.
        """
        return self.separator not in ("\t", "::")

    def rows(self, lines: Iterable[str]) -> Iterator[tuple[int, Row]]:
        """The number of each row's last line, and its trimmed cells.

        Raises `csv.Error` at a quote that is left open, which would swallow the rows below.
        """
        csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))
        settings = self._csv_settings()
        has_stand_in = len(self.separator) > 1
        trim = str.strip if self.escape else _unquoted
        to_parse, to_recheck = tee(self._with_one_character_separator(lines))
        reader = csv.reader(to_parse, **settings)
        last_line = 0
        for row in reader:
            lines_of_row = list(islice(to_recheck, reader.line_num - last_line))
            last_line = reader.line_num
            if len(lines_of_row) > 1:
                # Either a cell has a line break, or a quote is open, for which `strict` raises.
                next(csv.reader(lines_of_row, strict=True, **settings))
            if has_stand_in:
                row = [cell.replace(STAND_IN, self.separator) for cell in row]
            yield last_line, list(map(trim, row))

    def leading_rows(self, lines: Iterable[str]) -> dict[int, Row]:
        """The rows by the number of their last line, up to the first quoting error."""
        rows: dict[int, Row] = {}
        with suppress(csv.Error):
            rows.update(self.rows(lines))
        return rows

    def _csv_settings(self) -> dict[str, Any]:
        return {
            "delimiter": STAND_IN if len(self.separator) > 1 else self.separator,
            "skipinitialspace": True,
            "quoting": csv.QUOTE_MINIMAL if self.escape else csv.QUOTE_NONE,
            "escapechar": "\\" if self.escape == "\\" else None,
        }

    def _with_one_character_separator(self, lines: Iterable[str]) -> Iterable[str]:
        if self.separator == " ":
            return (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
        if len(self.separator) > 1:
            return (line.replace(self.separator, STAND_IN) for line in lines)
        return lines


def named_separator(given: str) -> str:
    separator = _SEPARATOR_BY_NAME.get(given, given)
    if not separator or set(separator) & _NEVER_IN_A_SEPARATOR:
        raise InputError(f"{given!r} cannot be a separator. Give one such as ; or tab or space.")
    return separator


def find_dialect(lines: list[str], options: ReadOptions) -> Dialect:
    """The dialect under which the top of a file looks most like a table."""
    top = "".join(lines)
    if options.separator is not None:
        separators = [named_separator(options.separator)]
    else:
        separators = [separator for separator in _SEPARATORS if separator in top] or [","]
    dialects = [Dialect(separator, escape) for separator in separators for escape in _ESCAPES]
    return max(dialects, key=lambda dialect: _goodness_of_fit(dialect, lines, options))


def _goodness_of_fit(dialect: Dialect, lines: list[str], options: ReadOptions) -> tuple[float, ...]:
    """A sort key for how well a dialect fits the lines, with the most important criterion first."""
    top = list(dialect.leading_rows(lines).values())
    start = named_start(top, options)
    below_header = top[start.row :] if start else top
    rows = [row for row in below_header if not is_blank_or_comment(row, len(row))]
    width = start.width if start else usual_width(rows)
    has_header = start is not None
    split_rows = sum(len(row) > 1 for row in rows)
    splits = has_header or (width > 1 and split_rows >= len(rows) / 2)
    # Spaces also stand in names and times, so they come last, unless commas are decimal marks.
    plausible = dialect.separator != " " or _has_decimal_commas(rows)
    evenness = sum(len(row) == width for row in rows) / max(len(rows), 1)
    usual_quoting = bool(dialect.escape) == dialect.needs_quotes
    is_rare_in_text = not dialect.needs_quotes
    return splits, has_header, plausible, evenness, is_rare_in_text, usual_quoting, width


def _has_decimal_commas(rows: list[Row]) -> bool:
    """Whether the third column, which is the weight in `user item 4,5`, has decimal commas."""
    thirds = [row[2] if row[2:] else "" for row in rows]
    return "," in "".join(thirds) and all(re.fullmatch(r"\d+(,\d+)?", cell) for cell in thirds)


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    quoted = QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"').strip() if quoted else cell
