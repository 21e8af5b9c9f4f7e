"""Encodes a column of ids as a vocabulary of strings.

Exports spell one id in several ways: with spaces around it, or with a trailing `.0`. They also have
many placeholders for a missing id. Both are normalized here, so that a log and its tables agree.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Mask, Rows, Vocabulary
from nearkin_plugins.sources import limits
from nearkin_plugins.sources.tables.arrays import INEXACT
from nearkin_plugins.sources.tables.input_table import Column

# What databases, analytics tools, spreadsheets and scripts write for a missing id.
_PLACEHOLDERS = (
    *(r"\N", "(null)", "<null>", "[null]", "<na>", "<nil>", "#n/a", "n/a", "#ref!", "#value!"),
    *("(not set)", "(not provided)", "(none)", "(other)", "(unknown)", "(blank)", "(empty)"),
    *("undefined", "[object Object]"),
)
# These may mean a missing id too, but could also be a name or a title.
_AMBIGUOUS_PLACEHOLDERS = (
    "null",
    "none",
    "nan",
    "NaN",
    "nil",
    "unknown",
    "not set",
    "not_set",
    "-",
)
_EMPTY_OR_CODE = r"^$|^\S*[\d_@-]\S*$"  # such as u17, a_b or an e-mail address
EMPTY_OR_WHOLE_FLOAT = r"^(-?\d+(\.0+|,0))?$"  # such as 17.0
_TOO_LONG = f"is longer than the limit of {limits.ID_BYTES:,} bytes for an id. Check the column."
_LOST_DIGITS = "was stored as a float and has lost digits. Export the ids as text."


class EncodedIds(NamedTuple):
    """A dictionary-encoded column of ids."""

    vocabulary: Vocabulary
    rows: Rows  # each cell's row in the vocabulary

    def equal(self, wanted: str) -> Mask:
        """Which cells hold the id `wanted`."""
        row = pc.index(self.vocabulary.ids, wanted).as_py()
        return np.asarray(self.rows == row) if row >= 0 else np.zeros(len(self.rows), bool)


def encode(column: Column) -> EncodedIds:
    """Encode the trimmed ids, with "" for a missing id. Refuses overlong and rounded ids."""
    values = column.values
    if pa.types.is_integer(values.type) and not values.null_count:
        return EncodedIds(*Vocabulary.encode(values))
    text = column.text()
    written, rows = Vocabulary.encode(text.fill_null("") if text.null_count else text)
    trimmed = pc.utf8_trim_whitespace(written.ids)
    faults = {
        _TOO_LONG: pc.greater(pc.binary_length(trimmed), limits.ID_BYTES),
        _LOST_DIGITS: pc.match_substring_regex(trimmed, INEXACT),
    }
    for problem, is_faulty in faults.items():
        if pc.any(is_faulty).as_py():
            raise column.error_at(int(np.asarray(is_faulty)[rows].argmax()), problem)
    return _respelled(written, rows, _without_placeholders(trimmed))


def _without_placeholders(ids: pa.Array) -> pa.Array:
    """Replace placeholders for a missing id with the empty string.

    A word such as `None` could be a name or a title, so it is replaced only if all the other ids
    look like codes.
    """
    missing = _are_among(ids, _PLACEHOLDERS)
    words = _are_among(ids, _AMBIGUOUS_PLACEHOLDERS)
    if pc.any(words).as_py():
        others = ids.filter(pc.invert(pc.or_(missing, words)))
        if pc.all(pc.match_substring_regex(others, _EMPTY_OR_CODE)).as_py():
            missing = pc.or_(missing, words)
    return pc.if_else(missing, "", ids) if pc.any(missing).as_py() else ids


def _are_among(ids: pa.Array, words: tuple[str, ...]) -> pa.Array:
    spellings = {spell(word) for word in words for spell in (str, str.upper, str.title)}
    return pc.is_in(ids, pa.array(spellings, ids.type))


def without_decimals(
    ids: Vocabulary, rows: Rows, *, judged_by: Vocabulary | None = None
) -> EncodedIds:
    """Strip `.0` from the ids if all have it, as when pandas stores integers with nulls as floats.

    With `judged_by`, that vocabulary decides instead, so that both are normalized alike.
    """
    evidence = (ids if judged_by is None else judged_by).ids
    for some in (evidence[:1], evidence):  # the first id nearly always spares the full scan
        if not pc.all(pc.match_substring_regex(some, EMPTY_OR_WHOLE_FLOAT)).as_py():
            return EncodedIds(ids, rows)
    return _respelled(ids, rows, pc.replace_substring_regex(ids.ids, r"[.,]0+$", ""))


def _respelled(ids: Vocabulary, rows: Rows, spellings: pa.Array) -> EncodedIds:
    """Give each id its new spelling. Ids that become equal are merged."""
    if spellings.equals(ids.ids):
        return EncodedIds(ids, rows)
    merged, new_rows = Vocabulary.encode(spellings)
    return EncodedIds(merged, new_rows[rows])
