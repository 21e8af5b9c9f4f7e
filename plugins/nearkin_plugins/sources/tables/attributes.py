"""Infers each attribute's type in a table of items or users: numbers, dates, lists or text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Cells, Floats, Mask
from nearkin_plugins.sources.tables import attribute_dates, names
from nearkin_plugins.sources.tables.arrays import as_text, is_text
from nearkin_plugins.sources.tables.attribute_dates import DATE, SHORT_DATE, YEAR_OR_MONTH
from nearkin_plugins.sources.tables.input_table import Column, brief
from nearkin_plugins.sources.tables.numbers import as_numbers

_SAMPLED_CELLS = 500
_MOSTLY = 0.8  # the share of the sampled cells that must fit a type
_LARGEST_EXACT_INTEGER = 2**53  # a float64 would round a larger integer
_DIGITS_OF_A_CODE = 16  # a number this long is a code, such as a card's, and stays text
_MOST_CATEGORIES = 20_000  # the first values, which are searched for repeats and misspellings
_LONGEST_CATEGORY = 60  # bytes


@dataclass
class AttributeReader:
    """Reads the columns of one table, which share a decimal mark."""

    columns: Sequence[Column]
    separator: str | None
    decimal: str | None  # the mark that the user named
    decimal_flag: str
    warn: Callable[[str], None]

    def read(self, column: Column) -> pa.Array | None:
        """Parse a column as float64, text or lists of text. None if it is nested more deeply."""
        kind = column.values.type
        if pa.types.is_nested(kind):
            return self._of_lists(column)
        if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
            numbers = np.asarray(column.values.cast(pa.float64(), safe=False))
            if not (pa.types.is_integer(kind) and (np.abs(numbers) > _LARGEST_EXACT_INTEGER).any()):
                return self._of_numbers(column, numbers)
        if not is_text(kind):
            return as_trimmed_text(column.values)
        return self._of_text(column)

    def _of_lists(self, column: Column) -> pa.Array | None:
        try:
            lists = column.values.cast(pa.list_(pa.string())).combine_chunks()
        except pa.ArrowException:
            return None
        entries = Cells.as_typed(lists.flatten())
        lengths = pc.list_value_length(lists).fill_null(0)
        offsets = np.append(0, np.cumsum(lengths))
        # A list of lists, such as `options.values`, arrives as JSON texts, and is flattened.
        if pc.all(pc.match_substring_regex(entries, r"^\[.*\]$")).as_py():
            inner = Cells(entries.fill_null("[]"), np.arange(len(entries))).as_lists(column.name)
            if inner is not None:
                offsets = np.asarray(inner.offsets)[offsets]
                entries = inner.values
        self._check_spellings(column.name, entries)
        return pa.ListArray.from_arrays(offsets.astype(np.int32), entries, mask=lists.is_null())

    def _of_text(self, column: Column) -> pa.Array:
        """Parse a text column as numbers, dates, lists or words, going by a sample of its cells."""
        if column.name.endswith("_seq"):  # as RecBole names them
            return pc.utf8_split_whitespace(as_trimmed_text(column.values))
        sample = _sample(column)
        if not sample.filled.any():
            return as_trimmed_text(column.values)
        if _are_dates_and_years(column, sample):
            return attribute_dates.of_text(column, self.warn)
        if _is_mostly_numeric(sample):
            numbers = self._numbers(column, sample)
            if numbers is not None:
                return numbers
        pattern = f"{DATE}|{SHORT_DATE}" if names.is_date(column.name) else DATE
        if _share(sample, sample.matching(pattern)) >= _MOSTLY:
            return attribute_dates.of_text(column, self.warn)
        return self._words_or_lists(column)

    def _numbers(self, column: Column, sample: Cells) -> pa.Array | None:
        """Parse a mostly numeric text column, or return None if the cells seem to be lists.

        A column with units or with some words stays text, which the catalog parses later.
        """
        if Cells.is_named_as_lists(column.name) and _any_match(column.values, "[,;|]"):
            return None  # 38,40 is two sizes
        if sample.numerals.mark == "." or not _any_match(column.values, "[.,]"):
            plain = as_numbers(column)
            if plain is not None and not _has_codes(column.values):
                return self._of_numbers(column, plain)
        cells = column.cells()
        numerals = cells.numerals
        numbers = numerals.values(self._decimal_mark(column.name, cells))
        unread = np.isnan(numbers) & cells.filled
        if not unread.any() and not numerals.have_units.any():
            return self._of_numbers(column, numbers[cells.rows])
        if not cells.matching(r"[^|;]*").all():
            return None
        # Only the ambiguous numbers are rewritten, so that the catalog need not guess again.
        rewritten = pa.array(numbers).cast(pa.string())
        texts = pc.if_else(numerals.doubtful, rewritten, cells.texts.cast(pa.string()))
        return texts.take(cells.rows)

    def _decimal_mark(self, name: str, cells: Cells) -> str | None:
        """Choose the decimal mark for ambiguous numbers such as 1.299, warning of risky guesses."""
        numerals = cells.numerals
        if not numerals.doubtful.any():
            return None
        if numerals.mark or self.decimal:
            return numerals.mark or self.decimal
        place = int(numerals.doubtful.argmax())
        example = cells.texts[place].as_py()
        if self._mark_of_table:
            mark = self._mark_of_table
            if not (names.is_money(name) and mark in example):  # few prices have three decimals
                return mark
        elif names.is_money(name):  # a price of 1.299 is over a thousand
            mark = "," if "." in example else "."
        elif self.separator == ";":  # as spreadsheets export where the decimal mark is a comma
            mark = ","
        elif "." in example:
            return "."
        else:
            mark = "."
        self.warn(
            f"In the column {brief(name)}, {example} is read as {numerals.by_mark[mark][place]:g}. "
            f"If that is wrong, give {self.decimal_flag} {'.' if mark == ',' else ','}"
        )
        return mark

    @cached_property
    def _mark_of_table(self) -> str | None:
        """The decimal mark on which the table's numeric text columns agree, if there is one."""
        marks = set()
        for column in self.columns:
            if is_text(column.values.type) and not Cells.is_named_as_lists(column.name):
                sample = _sample(column)
                if _is_mostly_numeric(sample):
                    marks.add(sample.numerals.mark)
        marks.discard(None)
        return marks.pop() if len(marks) == 1 else None

    def _of_numbers(self, column: Column, numbers: Floats) -> pa.Array:
        """The numbers as an array, or as ISO dates if the column's name and range suggest dates."""
        values = pa.array(numbers, mask=~np.isfinite(numbers))
        if values.null_count < len(values) and names.is_date(column.name):
            dates = attribute_dates.of_numbers(column, values)
            if dates is not None:
                return dates
        return values

    def _words_or_lists(self, column: Column) -> pa.Array:
        top = column.values[:_MOST_CATEGORIES]
        texts_repeat = len(pc.unique(top)) <= len(top) / 2  # so that it pays to read each text once
        if texts_repeat:
            cells = Cells.of(column.values, words=True)
        else:
            cells = Cells(as_trimmed_text(column.values), np.arange(len(column.values)))
        cells = replace(cells, texts=Cells.as_typed(cells.texts.cast(pa.string())))
        values = cells.as_lists(column.name)
        if values is None:
            values = cells.texts
            self._check_spellings(column.name, values)
        else:
            self._check_spellings(column.name, values[:_MOST_CATEGORIES].flatten())
        return values.take(cells.rows) if texts_repeat else values

    def _check_spellings(self, name: str, values: pa.Array) -> None:
        """Warn once if two values differ only in case, Unicode form or a trailing full stop."""
        some = values[:_MOST_CATEGORIES]
        short = pc.unique(some.filter(pc.less(pc.binary_length(some), _LONGEST_CATEGORY)))
        forms = pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(short, "NFKC")), ".")
        if len(pc.unique(forms)) == len(short) or Cells.of(short).are_quantities():
            return
        spellings: dict[str, str] = {}
        for form, value in zip(forms.to_pylist(), short.to_pylist(), strict=True):
            other = spellings.setdefault(form, value)
            if other != value:
                self.warn(
                    f"In the column {brief(name)}, values such as {brief(other)} and "
                    f"{brief(value)} differ only in case or form, and a filter tells them apart. "
                    "Spell them alike, or name each spelling in the filter."
                )
                return


def _are_dates_and_years(column: Column, sample: Cells) -> bool:
    """Whether the column holds dates, of which some give only the year or the month."""
    partial = sample.matching(YEAR_OR_MONTH)
    if not _share(sample, partial) or _share(sample, partial | sample.matching(DATE)) < _MOSTLY:
        return False
    return _any_match(column.values, f"^({DATE})$")


def as_trimmed_text(values: pa.ChunkedArray) -> pa.Array:
    """The values as trimmed text, with null for each missing value."""
    texts = as_text(values).cast(pa.string())
    whole = texts.chunk(0) if texts.num_chunks == 1 else texts.combine_chunks()  # which copies
    return Cells.trimmed(whole, words=True)


def _sample(column: Column) -> Cells:
    """Some of the filled cells, from the whole length of the column."""
    filled = np.flatnonzero(pc.binary_length(column.values).fill_null(0))
    rows = filled[:: len(filled) // _SAMPLED_CELLS + 1].tolist()
    return Cells.of(pa.array([column.values[row].as_py() for row in rows], pa.string()))


def _is_mostly_numeric(sample: Cells) -> bool:
    return _share(sample, np.isfinite(sample.numerals.values("."))) >= _MOSTLY


def _share(cells: Cells, fitting: Mask) -> float:
    """The share of the non-empty cells that are `fitting`, a mask over the distinct texts."""
    filled = cells.filled[cells.rows]
    return float((fitting[cells.rows] & filled).sum() / max(filled.sum(), 1))


def _any_match(texts: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())


def _has_codes(numbers: pa.ChunkedArray) -> bool:
    """Whether any cell is a code that would lose digits, a leading zero or a plus as a number."""
    are_long = pc.greater_equal(pc.binary_length(numbers), _DIGITS_OF_A_CODE)
    start_with_zero_or_sign = pc.less(numbers, "1")  # compared as text, which is quick
    doubtful = numbers.filter(pc.or_(start_with_zero_or_sign, are_long))
    return _any_match(doubtful, rf"^[-+]?(0\d|\d{{{_DIGITS_OF_A_CODE}}})|^\+")
