"""Says where a body that protobuf has refused is wrong, and what belongs there.

Protobuf still judges each value. Its own words name neither the place nor the remedy.
"""

import json
from collections.abc import Iterator
from typing import Any

from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import Descriptor, FieldDescriptor

_LONGEST_QUOTE = 60  # characters
_REMEDIES = {
    FieldDescriptor.CPPTYPE_STRING: "text in quotes",
    FieldDescriptor.CPPTYPE_BOOL: "true or false",
    FieldDescriptor.CPPTYPE_FLOAT: "a number, or leave it out",
    FieldDescriptor.CPPTYPE_DOUBLE: "a number, or leave it out",
}


def first_mistake(body: bytes, kind: Descriptor) -> str | None:
    """None if no single field is to blame, as when the body is not JSON."""
    try:
        fields = json.loads(body)
        if not isinstance(fields, dict):
            return None
        return next(_in_message(fields, kind, ""), None)
    except (ValueError, RecursionError):
        return None


def _in_message(fields: dict[str, Any], kind: Descriptor, prefix: str) -> Iterator[str]:
    for name, given in fields.items():
        field = next((one for one in kind.fields if name in (one.name, one.json_name)), None)
        if field is None:
            yield (
                f"{prefix.rstrip('.') or kind.name} has no field {_quoted(name)}. "
                f"Its fields are: {', '.join(kind.fields_by_name) or 'none'}."
            )
        elif given is not None:
            yield from _in_field(given, field, prefix + name)


def _in_field(given: Any, field: FieldDescriptor, place: str) -> Iterator[str]:
    entry = field.message_type
    if entry is not None and entry.GetOptions().map_entry:
        if not isinstance(given, dict):
            yield _refusal(place, given, "an object, in { }")
            return
        for key, value in given.items():
            yield from _in_value(value, entry.fields_by_name["value"], f"{place}[{_quoted(key)}]")
    elif field.is_repeated:
        if not isinstance(given, list):
            yield _refusal(place, given, "a list, in [ ]")
            return
        for index, value in enumerate(given):
            yield from _in_value(value, field, f"{place}[{index}]")
    else:
        yield from _in_value(given, field, place)


def _in_value(given: Any, field: FieldDescriptor, place: str) -> Iterator[str]:
    kind = field.message_type
    if kind is None or kind.file.package == "google.protobuf":
        if not _is_accepted(given, field):
            yield _refusal(place, given, _remedy(field))
    elif isinstance(given, dict):
        yield from _in_message(given, kind, f"{place}.")
    else:
        yield _refusal(place, given, f"an object with the fields {', '.join(kind.fields_by_name)}")


def _is_accepted(given: Any, field: FieldDescriptor) -> bool:
    if given is None:  # in a list or a map, where only an attribute may be null
        return field.message_type is not None and field.message_type.name == "Value"
    assert field.containing_type is not None
    message = message_factory.GetMessageClass(field.containing_type)()
    try:
        json_format.ParseDict({field.name: [given] if field.is_repeated else given}, message)
    except (json_format.ParseError, TypeError, ValueError, OverflowError):
        return False
    return True


def _remedy(field: FieldDescriptor) -> str:
    if field.enum_type is not None:
        return f"one of {', '.join(value.name for value in field.enum_type.values[1:])}"
    if field.message_type is None:
        return _REMEDIES.get(field.cpp_type, "a whole number within its limits")
    if field.message_type.name == "Timestamp":
        return 'a time with its zone, such as "2026-11-27T08:00:00Z"'
    return f"a {field.message_type.full_name}"


def _refusal(place: str, given: Any, remedy: str) -> str:
    return f"{place} cannot be {_quoted(given)}. Give {remedy}."


def _quoted(given: Any) -> str:
    text = json.dumps(given)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."
