"""Parses the numeric text columns of a table of items or users, such as prices and sizes.

`1.299` is a fraction in one country and over a thousand in another. The column's other cells settle
which is meant. Failing that, the user's flag does, or the table's other columns, or a guess.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Cells, Floats
from nearkin_plugins.sources.tables import attribute_dates, names, samples
from nearkin_plugins.sources.tables.arrays import any_match, is_text
from nearkin_plugins.sources.tables.input_table import Column, brief
from nearkin_plugins.sources.tables.numbers import as_numbers

_DIGITS_OF_A_CODE = 16  # a number this long is a code, such as a card's, and stays text
_CODE = rf"^[-+]?(0\d|\d{{{_DIGITS_OF_A_CODE}}})|^\+"  # a leading zero, many digits, or a plus


@dataclass
class NumberReader:
    """Reads the numeric columns of one table, which share a decimal mark."""

    columns: Sequence[Column]
    separator: str | None  # between the file's cells
    decimal: str | None  # the mark that the user named
    decimal_flag: str
    warn: Callable[[str], None]

    def read(self, column: Column, sample: Cells) -> pa.Array | None:
        """Parse a mostly numeric text column, or return None if the cells seem to be lists.

        A column with units or with some words stays text, which the catalog parses later.
        """
        if Cells.is_named_as_lists(column.name) and any_match(column.values, "[,;|]"):
            return None  # 38,40 is two sizes
        if sample.numerals.mark == "." or not any_match(column.values, "[.,]"):
            plain = as_numbers(column)  # the fast path
            if plain is not None and not _has_codes(column.values):
                return numbers_or_dates(column, plain)
        cells = column.cells()
        numerals = cells.numerals
        numbers = numerals.values(self._decimal_mark(column.name, cells))
        unread = np.isnan(numbers) & cells.filled
        if not unread.any() and not numerals.have_units.any():
            return numbers_or_dates(column, numbers[cells.rows])
        if not cells.matching(r"[^|;]*").all():
            return None  # lists, such as `38|40`
        # Only the ambiguous numbers are rewritten, so that the catalog need not guess again.
        rewritten = pa.array(numbers).cast(pa.string())
        texts = pc.if_else(numerals.doubtful, rewritten, cells.texts.cast(pa.string()))
        return texts.take(cells.rows)

    def _decimal_mark(self, name: str, cells: Cells) -> str | None:
        """The mark for the column's ambiguous numbers, or None if it has none."""
        numerals = cells.numerals
        if not numerals.doubtful.any():
            return None
        if numerals.mark or self.decimal:
            return numerals.mark or self.decimal
        place = int(numerals.doubtful.argmax())
        example = cells.texts[place].as_py()
        mark, is_risky = self._guess_mark(name, example)
        if is_risky:
            number = numerals.by_mark[mark][place]
            other_mark = "." if mark == "," else ","
            self.warn(
                f"In the column {brief(name)}, {example} is read as {number:g}. "
                f"If that is wrong, give {self.decimal_flag} {other_mark}"
            )
        return mark

    def _guess_mark(self, name: str, example: str) -> tuple[str, bool]:
        """The likeliest mark for a number such as `example`, and whether to warn of the guess."""
        is_price = names.is_money(name)
        if self._mark_of_table:
            return self._mark_of_table, is_price and self._mark_of_table in example
        if is_price:  # few prices have three decimals, so 1.299 is over a thousand
            return "," if "." in example else ".", True
        if self.separator == ";":  # as spreadsheets export where the decimal mark is a comma
            return ",", True
        return ".", "." not in example

    @cached_property
    def _mark_of_table(self) -> str | None:
        """The decimal mark on which the table's numeric text columns agree, if there is one."""
        marks = set()
        for column in self.columns:
            if is_text(column.values.type) and not Cells.is_named_as_lists(column.name):
                sample = samples.of(column)
                if is_mostly_numeric(sample):
                    marks.add(sample.numerals.mark)
        marks.discard(None)
        return marks.pop() if len(marks) == 1 else None


def is_mostly_numeric(sample: Cells) -> bool:
    return samples.mostly(sample, np.isfinite(sample.numerals.values(".")))


def numbers_or_dates(column: Column, numbers: Floats) -> pa.Array:
    """The numbers as an array, or as ISO dates if the column's name and range suggest dates."""
    values = pa.array(numbers, mask=~np.isfinite(numbers))
    if values.null_count < len(values) and names.is_date(column.name):
        dates = attribute_dates.of_numbers(column, values)
        if dates is not None:
            return dates
    return values


def _has_codes(numbers: pa.ChunkedArray) -> bool:
    """Whether any cell is a code that would lose digits, a leading zero or a plus as a number."""
    are_long = pc.greater_equal(pc.binary_length(numbers), _DIGITS_OF_A_CODE)
    start_with_zero_or_sign = pc.less(numbers, "1")  # compared as text, which is quick
    return any_match(numbers.filter(pc.or_(start_with_zero_or_sign, are_long)), _CODE)
