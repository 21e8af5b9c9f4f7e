"""Explains why protobuf has refused a JSON body: which field is wrong, and what belongs there.

Protobuf's own errors name neither. So this walks the body, and has protobuf judge each value alone.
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
    """The error message, or None if no single field is to blame, as when the body is not JSON."""
    try:
        fields = json.loads(body)
        if not isinstance(fields, dict):
            return None
        return next(_mistakes_in_message(fields, kind, ""), None)
    except (ValueError, RecursionError):
        return None


def _mistakes_in_message(fields: dict[str, Any], kind: Descriptor, prefix: str) -> Iterator[str]:
    for name, given in fields.items():
        field = next((one for one in kind.fields if name in (one.name, one.json_name)), None)
        if field is None:
            yield (
                f"{prefix.rstrip('.') or kind.name} has no field {_quoted(name)}. "
                f"Its fields are: {', '.join(kind.fields_by_name) or 'none'}."
            )
        elif given is not None:
            yield from _mistakes_in_field(given, field, prefix + name)


def _mistakes_in_field(given: Any, field: FieldDescriptor, place: str) -> Iterator[str]:
    """`place` is the field's path for the error message, such as `requests[2].k`."""
    entry = field.message_type
    if entry is not None and entry.GetOptions().map_entry:
        if not isinstance(given, dict):
            yield _refusal(place, given, "an object, in { }")
            return
        value_field = entry.fields_by_name["value"]
        for key, value in given.items():
            yield from _mistakes_in_value(value, value_field, f"{place}[{_quoted(key)}]")
    elif field.is_repeated:
        if not isinstance(given, list):
            yield _refusal(place, given, "a list, in [ ]")
            return
        for index, value in enumerate(given):
            yield from _mistakes_in_value(value, field, f"{place}[{index}]")
    else:
        yield from _mistakes_in_value(given, field, place)


def _mistakes_in_value(given: Any, field: FieldDescriptor, place: str) -> Iterator[str]:
    kind = field.message_type
    if kind is None or kind.file.package == "google.protobuf":
        if not _is_accepted(given, field):
            yield _refusal(place, given, _remedy(field))
    elif isinstance(given, dict):
        yield from _mistakes_in_message(given, kind, f"{place}.")
    else:
        yield _refusal(place, given, f"an object with the fields {', '.join(kind.fields_by_name)}")


def _is_accepted(given: Any, field: FieldDescriptor) -> bool:
    """Whether protobuf takes this one value for the field."""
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
        choices = field.enum_type.values[1:]  # the first stands for "not set"
        return f"one of {', '.join(choice.name for choice in choices)}"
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
