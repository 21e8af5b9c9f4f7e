"""Infers each attribute's type in a table of items or users: numbers, dates, lists or text.

An attribute is a column such as a brand or a price, which filters and features can read. `items.py`
passes each column to `AttributeReader.read`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Cells
from nearkin_plugins.sources.tables import attribute_dates, names, samples
from nearkin_plugins.sources.tables.arrays import any_match, as_text, is_text
from nearkin_plugins.sources.tables.attribute_dates import DATE, SHORT_DATE, YEAR_OR_MONTH
from nearkin_plugins.sources.tables.attribute_numbers import (
    NumberReader,
    is_mostly_numeric,
    numbers_or_dates,
)
from nearkin_plugins.sources.tables.input_table import Column, brief

_LARGEST_EXACT_INTEGER = 2**53  # a float64 would round a larger integer
_MOST_CATEGORIES = 20_000  # the first values, which are searched for repeats and misspellings
_LONGEST_CATEGORY = 60  # bytes


@dataclass
class AttributeReader:
    """Reads the columns of one table."""

    numbers: NumberReader
    warn: Callable[[str], None]

    def read(self, column: Column) -> pa.Array | None:
        """Parse a column as float64, text or lists of text. None if it is nested more deeply."""
        kind = column.values.type
        if pa.types.is_nested(kind):
            return self._of_lists(column)
        if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
            numbers = np.asarray(column.values.cast(pa.float64(), safe=False))
            are_codes = (
                pa.types.is_integer(kind) and (np.abs(numbers) > _LARGEST_EXACT_INTEGER).any()
            )
            if not are_codes:
                return numbers_or_dates(column, numbers)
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
        sample = samples.of(column)
        if not sample.filled.any():
            return as_trimmed_text(column.values)
        if _are_dates_and_years(column, sample):
            return attribute_dates.of_text(column, self.warn)
        if is_mostly_numeric(sample):
            numbers = self.numbers.read(column, sample)
            if numbers is not None:
                return numbers
        pattern = f"{DATE}|{SHORT_DATE}" if names.is_date(column.name) else DATE
        if samples.mostly(sample, sample.matching(pattern)):
            return attribute_dates.of_text(column, self.warn)
        return self._words_or_lists(column)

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
        first_values = values[:_MOST_CATEGORIES]
        is_short = pc.less(pc.binary_length(first_values), _LONGEST_CATEGORY)
        categories = pc.unique(first_values.filter(is_short))
        lowered = pc.utf8_lower(pc.utf8_normalize(categories, "NFKC"))
        forms = pc.utf8_rtrim(lowered, ".")
        if len(pc.unique(forms)) == len(categories) or Cells.of(categories).are_quantities():
            return
        spellings: dict[str, str] = {}
        for form, value in zip(forms.to_pylist(), categories.to_pylist(), strict=True):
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
    if not samples.share(sample, partial) or not samples.mostly(
        sample, partial | sample.matching(DATE)
    ):
        return False
    return any_match(column.values, f"^({DATE})$")


def as_trimmed_text(values: pa.ChunkedArray) -> pa.Array:
    """The values as trimmed text, with null for each missing value."""
    texts = as_text(values).cast(pa.string())
    whole = texts.chunk(0) if texts.num_chunks == 1 else texts.combine_chunks()  # which copies
    return Cells.trimmed(whole, words=True)
