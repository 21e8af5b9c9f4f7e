"""Encodes a column of ids as a vocabulary of strings, and normalizes missing ids and `.0`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Mask, Rows, Vocabulary
from nearkin_plugins.sources import limits
from nearkin_plugins.sources.tables.input_table import INEXACT, Column

# What databases, analytics tools, spreadsheets and scripts write for a missing id.
_PLACEHOLDERS = (
    *(r"\N", "(null)", "<null>", "[null]", "<na>", "<nil>", "#n/a", "n/a", "#ref!", "#value!"),
    *("(not set)", "(not provided)", "(none)", "(other)", "(unknown)", "(blank)", "(empty)"),
    *("undefined", "[object Object]"),
)
_GAP_WORDS = ("null", "none", "nan", "NaN", "nil", "unknown", "not set", "not_set", "-")
_TOO_LONG = f"is longer than the limit of {limits.ID_BYTES:,} bytes for an id. Check the column."
_LOST = "was stored as a float and has lost digits. Export the ids as text."


def encode(column: Column) -> tuple[Vocabulary, Rows]:
    """The vocabulary of trimmed ids, and each cell's index in it. A missing id is ``""``."""
    values = column.values
    if pa.types.is_integer(values.type) and not values.null_count:
        return Vocabulary.encode(values)
    text = column.text()
    written, rows = Vocabulary.encode(text.fill_null("") if text.null_count else text)
    trimmed = pc.utf8_trim_whitespace(written.ids)
    too_long = pc.greater(pc.binary_length(trimmed), limits.ID_BYTES)
    for unfit, problem in (
        (too_long, _TOO_LONG),
        (pc.match_substring_regex(trimmed, INEXACT), _LOST),
    ):
        if pc.any(unfit).as_py():
            raise column.refusal(int(np.asarray(unfit)[rows].argmax()), problem)
    return _respelled(written, rows, _without_placeholders(trimmed))


def _without_placeholders(ids: pa.Array) -> pa.Array:
    """Replace placeholders for a missing id with the empty string.

    A word such as `None` could be a name or a title, so it is replaced only if all the other ids
    look like codes.
    """
    missing = _are_among(ids, _PLACEHOLDERS)
    words = _are_among(ids, _GAP_WORDS)
    if pc.any(words).as_py():
        others = ids.filter(pc.invert(pc.or_(missing, words)))
        if pc.all(pc.match_substring_regex(others, r"^$|^\S*[\d_@-]\S*$")).as_py():
            missing = pc.or_(missing, words)
    return pc.if_else(missing, "", ids) if pc.any(missing).as_py() else ids


def _are_among(ids: pa.Array, words: tuple[str, ...]) -> pa.Array:
    spellings = {spell(word) for word in words for spell in (str, str.upper, str.title)}
    return pc.is_in(ids, pa.array(spellings, ids.type))


def equal(ids: Vocabulary, rows: Rows, name: str) -> Mask:
    """Which cells hold this id."""
    row = pc.index(ids.ids, name).as_py()
    return np.asarray(rows == row) if row >= 0 else np.zeros(len(rows), bool)


def without_decimals(
    ids: Vocabulary, rows: Rows, *, judged_by: Vocabulary | None = None
) -> tuple[Vocabulary, Rows]:
    """Strip `.0` from the ids if all have it, as when pandas stores integers with nulls as floats.

    With `judged_by`, that vocabulary decides instead, so that both are normalized alike.
    """
    evidence = (ids if judged_by is None else judged_by).ids
    for some in (evidence[:1], evidence):
        if not pc.all(pc.match_substring_regex(some, r"^(-?\d+(\.0+|,0))?$")).as_py():
            return ids, rows
    return _respelled(ids, rows, pc.replace_substring_regex(ids.ids, r"[.,]0+$", ""))


def _respelled(ids: Vocabulary, rows: Rows, spellings: pa.Array) -> tuple[Vocabulary, Rows]:
    if spellings.equals(ids.ids):
        return ids, rows
    merged, moved = Vocabulary.encode(spellings)
    return merged, moved[rows]
