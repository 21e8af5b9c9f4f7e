"""Detects and parses a column of precomputed embeddings in an items table."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Floats, Rows
from nearkin_plugins.sources.tables.arrays import is_text

_MIN_DIM = 4  # a place's coordinates are no vector
_MAX_DIM = 4096
_MAX_ENTRY = 1e12  # a vector's length must be finite in float32
_NUMBER = r"(?i:[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|[-+]?inf)"
# The start of a text such as `[0.1, -0.2, 0.3, ...`.
_VECTOR_START = rf"^[\[({{]?\s*((?i:-?\d*\.\d*(e[-+]?\d+)?|nan)[\s,;|]+){{{_MIN_DIM - 1}}}"
_SAMPLED_CELLS = 200


def as_lists(values: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """The column as lists if it holds vectors (float lists, or text like `[0.1, ...]`) or None."""
    if is_text(values.type):
        filled = np.flatnonzero(pc.binary_length(values).fill_null(0))
        sample = values[: filled[:_SAMPLED_CELLS].max(initial=0) + 1]
        sample = sample.filter(pc.not_equal(sample, ""))
        share_of_vectors = pc.mean(pc.match_substring_regex(sample, _VECTOR_START)).as_py() or 0
        if share_of_vectors <= 0.5:
            return None
        inner = pc.utf8_trim(values.cast(pa.large_string()), "[](){} \t\r\n")
        return pc.split_pattern_regex(pc.if_else(pc.equal(inner, ""), None, inner), r"[\s,;|]+")
    entry = getattr(values.type, "value_type", None) if pa.types.is_nested(values.type) else None
    if entry is None or not pa.types.is_floating(entry):
        return None
    longest = pc.max(pc.list_value_length(values)).as_py() or 0
    return values if longest >= _MIN_DIM else None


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
    if length > _MAX_DIM:
        return None, [
            f"The vectors in the column {name} have {length:,} numbers, and the limit is "
            f"{_MAX_DIM:,}, so they are not used. Shorten them."
        ]
    entries = pc.list_flatten(lists.filter(lengths == length))
    if is_text(entries.type):
        entries = pc.if_else(pc.match_substring_regex(entries, f"^{_NUMBER}$"), entries, None)
    vectors = np.zeros((len(lengths), length), np.float32)
    vectors[lengths == length] = np.asarray(entries.cast(pa.float32())).reshape(-1, length)
    is_invalid = ~(np.abs(vectors) <= _MAX_ENTRY).all(axis=1)
    vectors[is_invalid] = 0
    faults = {
        f"not the {length} numbers of the others": np.count_nonzero(lengths[lengths != length]),
        f"an entry that is not a finite number within ±{_MAX_ENTRY:g}": np.count_nonzero(
            is_invalid
        ),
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
