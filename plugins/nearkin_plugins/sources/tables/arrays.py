"""Converts Python values and Arrow arrays of any type to the few forms that the readers handle."""

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

# How `value_as_text` writes a float that is too large to hold a whole number exactly.
INEXACT = r"^-?\d\.\d{16}e\+\d\d$"

_LARGEST_EXACT_FLOAT32 = 2.0**24
_LARGEST_EXACT_FLOAT64 = 2.0**53
_TRAILING_ZEROS = r"\.0*$|(\.\d*[1-9])0+$"  # of 12.00 or 12.50


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def any_match(texts: pa.Array | pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())


def as_text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Values of any flat type as text. A whole number has no decimals, and NaN is null."""
    kind = values.type
    if is_text(kind):
        return values
    largest_exact = _LARGEST_EXACT_FLOAT32 if kind == pa.float32() else _LARGEST_EXACT_FLOAT64
    with suppress(pa.ArrowException):  # what Arrow cannot cast is converted value by value
        if pa.types.is_decimal(kind):
            whole_numbers = values.cast(pa.decimal256(76, 0))
            return whole_numbers.cast(pa.large_string())
        if pa.types.is_floating(kind):
            if not pc.any(pc.greater(pc.abs(values), largest_exact)).as_py():
                return _floats_as_text(values)
        elif not isinstance(kind, pa.BaseExtensionType):
            return values.cast(pa.large_string())
    texts = [value_as_text(value, largest_exact) for value in values.to_pylist()]
    return pa.chunked_array([texts], pa.large_string())


def _floats_as_text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    values = pc.if_else(pc.is_nan(values), None, values)
    is_whole = pc.equal(pc.floor(values), values)
    integers = pc.if_else(is_whole, values, None).cast(pa.int64())
    return pc.coalesce(integers.cast(pa.large_string()), values.cast(pa.large_string()))


def value_as_text(value: object, largest_exact: float = _LARGEST_EXACT_FLOAT64) -> str | None:
    """One value as text, or None if it is missing."""
    if isinstance(value, str):
        return str(value)
    if value is None or str(value) in ("nan", "<NA>", "NaT"):  # as NumPy and pandas mark gaps
        return None
    if isinstance(value, float) and value.is_integer():
        return f"{value:.16e}" if abs(value) > largest_exact else str(int(value))
    if isinstance(value, Decimal):
        return re.sub(_TRAILING_ZEROS, r"\1", f"{value:f}")
    return value.hex() if isinstance(value, bytes) else str(value)


def array_of(values: Any) -> pa.Array:
    """Python values as an array of their one type, or as text if they have several."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.array(map(value_as_text, values), pa.large_string())


def stacked(pieces: Sequence[pa.Array | pa.ChunkedArray]) -> pa.ChunkedArray:
    """Concatenate the pieces into one column, as text if their types differ."""
    columns = [with_plain_type(_chunked(piece)) for piece in pieces]
    kinds = {column.type for column in columns} - {pa.null()}
    if len(kinds) == 1:
        kind = kinds.pop()
    else:
        kind = pa.large_string()
        columns = [as_text(column) for column in columns]
    chunks = [chunk for column in columns for chunk in column.cast(kind).chunks]
    return pa.chunked_array(chunks, kind)


def with_plain_type(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert dictionary, string view, null and float16 columns to widely supported types."""
    kind = values.type
    if pa.types.is_dictionary(kind):
        return stacked([_dictionary_decoded(chunk) for chunk in values.chunks])
    if pa.types.is_string_view(kind) or pa.types.is_null(kind):
        return values.cast(pa.large_string())
    return values.cast(pa.float32()) if pa.types.is_float16(kind) else values


def flattened(data: pa.Table) -> pa.Table:
    """The table with a column `record.field` for each field of a struct or a list of structs."""
    data = data.flatten()
    for name, column in zip(data.column_names, data.columns, strict=True):
        is_list = pa.types.is_list(column.type) or pa.types.is_large_list(column.type)
        if is_list and pa.types.is_struct(column.type.value_type):
            lists = column.combine_chunks()
            for field, values in zip(lists.values.type, lists.values.flatten(), strict=True):
                field_lists = type(lists).from_arrays(lists.offsets, values)
                data = data.append_column(f"{name}.{field.name}", field_lists)
    return data


def _dictionary_decoded(chunk: pa.DictionaryArray) -> pa.ChunkedArray:
    return with_plain_type(_chunked(chunk.dictionary)).take(chunk.indices)


def _chunked(values: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    return pa.chunked_array([values]) if isinstance(values, pa.Array) else values
