"""Writes protobuf replies as JSON, quickly.

protobuf's own writer is pure Python, and takes longer over a top 20 than its ranking does. So the
plain kinds of field are written here, and a message with any other kind is left to the library.
"""

import json
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import orjson
from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from nearkin.arrays import Floats

_Converter = Callable[[Any], Any]
_NEED_NO_CONVERSION = (
    FieldDescriptor.TYPE_STRING,
    FieldDescriptor.TYPE_INT32,
    FieldDescriptor.TYPE_BOOL,
)


class _NotPlainError(Exception):
    """A field or a value has no fast path, so protobuf must convert its whole message."""


def to_json(message: Message) -> str:
    """A message as one line of JSON, with the proto's field names, and defaults written out."""
    text = orjson.dumps(_as_dict(message), option=orjson.OPT_SERIALIZE_NUMPY).decode()
    # orjson cannot escape non-ASCII characters, so the standard library does. A client then reads
    # them right whatever charset it assumes, and takes none of them for the end of a line.
    if not text.isascii():
        text = json.dumps(json.loads(text), separators=(",", ":"))
    return text + "\n"


def _as_dict(message: Message) -> dict[str, Any]:
    fields = _defaults(message.DESCRIPTOR).copy()
    try:
        for field, value in message.ListFields():
            fields[field.name] = _field_converter(field)(value)
    except _NotPlainError:
        return _by_library(message)
    return fields


def _by_library(message: Message) -> dict[str, Any]:
    return json_format.MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )


@cache
def _defaults(kind: Descriptor) -> dict[str, Any]:
    """The fields of an empty message, which `ListFields` leaves out."""
    return _by_library(GetMessageClass(kind)())


@cache
def _field_converter(field: FieldDescriptor) -> _Converter:
    if field.type == field.TYPE_FLOAT and field.is_repeated:
        return _finite_floats
    convert = _value_converter(field)
    return (lambda values: list(map(convert, values))) if field.is_repeated else convert


def _value_converter(field: FieldDescriptor) -> _Converter:
    if field.type in _NEED_NO_CONVERSION:
        return lambda value: value
    if field.type == field.TYPE_DOUBLE:
        return _finite
    if field.enum_type is not None:
        names = {value.number: value.name for value in field.enum_type.values}
        return lambda number: names.get(number, number)
    kind = field.message_type
    if kind is None:  # such as bytes or a 64-bit integer, which JSON holds as text
        return _not_plain
    is_well_known = kind.file.package == "google.protobuf"  # such as Timestamp, with its own form
    is_map = kind.GetOptions().map_entry
    return _not_plain if is_well_known or is_map else _as_dict


def _finite(number: float) -> float:
    if not math.isfinite(number):
        raise _NotPlainError
    return number


def _finite_floats(numbers: list[float]) -> Floats:
    """As float32, which orjson writes with the fewest digits that identify each."""
    array = np.array(numbers, np.float32)
    if not np.isfinite(array).all():
        raise _NotPlainError
    return array


def _not_plain(value: object) -> None:
    raise _NotPlainError
