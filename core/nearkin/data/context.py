"""Holds the circumstances of events, such as a country or a device, so that models can use them.

A column has few distinct values, so each is stored once. Values and column names are trimmed and
lowered, so that a request finds what the training data held however either was written.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Mask, Rows
from nearkin.data.vocabulary import Vocabulary

NO_VALUE = ""  # the value of an event that has none in a column


@dataclass(frozen=True, eq=False)
class ContextColumn:
    """One context column, dictionary-encoded: a `normalized` value for each event."""

    values: Vocabulary  # the distinct values
    rows: Rows  # int32: each event's row in `values`

    @classmethod
    def of(cls, texts: pa.Array | pa.ChunkedArray) -> Self:
        spellings, spelling_of_event = Vocabulary.encode(texts.fill_null(NO_VALUE))
        values, value_of_spelling = Vocabulary.encode(_all_normalized(spellings.ids))
        return cls(values, value_of_spelling[spelling_of_event])

    @classmethod
    def blank(cls, events: int) -> Self:
        return cls(Vocabulary(pa.array([NO_VALUE])), np.zeros(events, np.int32))

    @classmethod
    def joined(cls, parts: Iterable["ContextColumn"]) -> Self:
        """Concatenate the columns, with one vocabulary for all their values."""
        parts = list(parts)
        values, _ = Vocabulary.encode(pa.concat_arrays([part.values.ids for part in parts]))
        rows = []
        for part in parts:
            new_row_of_value = values.rows(part.values)
            rows.append(new_row_of_value[part.rows])
        return cls(values, np.concatenate(rows))

    def take(self, events: Rows | Mask) -> Self:
        """The column for these events alone, without the values that none of them has."""
        values, rows = self.values.compact(self.rows[events])
        return type(self)(values, rows)

    def value_of(self, event: int) -> str:
        return str(self.values.ids[self.rows[event]].as_py())


def normalized(text: str) -> str:
    """Trim and lower a value or a column's name, so that ` DE` and `de` are the same.

    Text beyond ASCII goes through Arrow, so that it is lowered exactly as a whole column is.
    """
    if text.isascii():
        return text.strip().lower()
    valid_utf8 = text.encode(errors="replace")
    (lowered,) = _all_normalized(pa.array([valid_utf8], pa.string()))
    return str(lowered.as_py())


def with_normalized_names(context: Mapping[str, str]) -> dict[str, str]:
    """Normalize the keys. They are sorted so that, if two collide, every process keeps the same."""
    return {normalized(name): value for name, value in sorted(context.items())}


def recorded_contexts(column: pa.Array) -> tuple[list[dict[str, str]], Rows]:
    """Parse the event log's JSON contexts: the distinct ones, and each event's index in them."""
    coded = column.cast(pa.large_string()).fill_null("{}").dictionary_encode()
    return [json.loads(text) for text in coded.dictionary.to_pylist()], np.asarray(coded.indices)


def recorded_columns(column: pa.ChunkedArray, names: Iterable[str]) -> dict[str, ContextColumn]:
    """A column for each of these names, from the event log's JSON contexts."""
    names = list(names)
    if not names:
        return {}
    contexts, context_of_event = recorded_contexts(column.combine_chunks())
    contexts = [with_normalized_names(context) for context in contexts]
    columns = {}
    for name in names:
        texts = pa.array([context.get(name) for context in contexts], pa.large_string())
        columns[name] = ContextColumn.of(texts).take(context_of_event)
    return columns


def _all_normalized(texts: pa.Array) -> pa.Array:
    return pc.utf8_lower(pc.utf8_trim_whitespace(texts))
