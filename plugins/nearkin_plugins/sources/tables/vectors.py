"""Detects and parses a column of precomputed embeddings in an items table."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Floats, Rows
from nearkin_plugins.sources.tables.input_table import is_text

_SHORTEST = 4  # a place's coordinates are no vector
_LONGEST = 4096
_LARGEST = 1e12  # a vector's length must be finite in float32
_NUMBER = r"(?i:[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|[-+]?inf)"
_FRACTIONS = rf"^[\[({{]?\s*((?i:-?\d*\.\d*(e[-+]?\d+)?|nan)[\s,;|]+){{{_SHORTEST - 1}}}"
_SAMPLE = 200


def as_lists(values: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """The column as lists if it holds vectors (float lists, or text like `[0.1, ...]`) or None."""
    if is_text(values.type):
        filled = np.flatnonzero(pc.binary_length(values).fill_null(0))
        sample = values[: filled[:_SAMPLE].max(initial=0) + 1]
        sample = sample.filter(pc.not_equal(sample, ""))
        if (pc.mean(pc.match_substring_regex(sample, _FRACTIONS)).as_py() or 0) <= 0.5:
            return None
        inner = pc.utf8_trim(values.cast(pa.large_string()), "[](){} \t\r\n")
        return pc.split_pattern_regex(pc.if_else(pc.equal(inner, ""), None, inner), r"[\s,;|]+")
    entry = getattr(values.type, "value_type", None) if pa.types.is_nested(values.type) else None
    if entry is None or not pa.types.is_floating(entry):
        return None
    return values if (pc.max(pc.list_value_length(values)).as_py() or 0) >= _SHORTEST else None


def usual_length(lists: pa.ChunkedArray) -> int:
    lengths = _lengths(lists)
    return int(np.bincount(lengths[lengths > 0]).argmax())


def read_vectors(name: str, lists: pa.ChunkedArray) -> tuple[Floats | None, list[str]]:
    """The vectors as an array of (items, the commonest length), and any warnings.

    A missing or invalid vector becomes zeros. The array is None if all zero, or if the vectors are
    too long.
    """
    lengths = _lengths(lists)
    length = usual_length(lists)
    if length > _LONGEST:
        return None, [
            f"The vectors in the column {name} have {length:,} numbers, and the limit is "
            f"{_LONGEST:,}, so they are not used. Shorten them."
        ]
    entries = pc.list_flatten(lists.filter(lengths == length))
    if is_text(entries.type):
        entries = pc.if_else(pc.match_substring_regex(entries, f"^{_NUMBER}$"), entries, None)
    vectors = np.zeros((len(lengths), length), np.float32)
    vectors[lengths == length] = np.asarray(entries.cast(pa.float32())).reshape(-1, length)
    unsound = ~(np.abs(vectors) <= _LARGEST).all(axis=1)
    vectors[unsound] = 0
    faults = {
        f"not the {length} numbers of the others": np.count_nonzero(lengths[lengths != length]),
        f"an entry that is not a finite number within ±{_LARGEST:g}": np.count_nonzero(unsound),
    }
    warnings = [
        f"In the column {name}, {count:,} of {np.count_nonzero(lengths):,} vectors have {fault}. "
        "Those items are read without one."
        for fault, count in faults.items()
        if count
    ]
    return vectors if vectors.any() else None, warnings


def _lengths(lists: pa.ChunkedArray) -> Rows:
    return np.asarray(pc.list_value_length(lists).fill_null(0))
