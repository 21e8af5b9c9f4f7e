"""The OpenAPI description of the HTTP routes, made from the protos."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor, MethodDescriptor

from nearkin_server.access.keys import Role
from nearkin_server.access.permissions import role_needed
from nearkin_server.http.api import JSON, JSON_LINES, path_of
from nearkin_server.http.bodies import payload_field
from nearkin_server.http.comments import comments_of

Json = dict[str, Any]

_KEYS_FOR_ROLE = {
    Role.ADMIN: "the admin key",
    Role.QUERY: "either key",
    Role.USER: "either key or a token",
}
_TEXT = {"type": "string"}
_SCALARS: dict[int, Json] = {
    FieldDescriptor.CPPTYPE_BOOL: {"type": "boolean"},
    FieldDescriptor.CPPTYPE_STRING: _TEXT,
    FieldDescriptor.CPPTYPE_FLOAT: {"type": "number", "format": "float"},
    FieldDescriptor.CPPTYPE_DOUBLE: {"type": "number", "format": "double"},
    FieldDescriptor.CPPTYPE_INT32: {"type": "integer", "format": "int32"},
    FieldDescriptor.CPPTYPE_UINT32: {"type": "integer", "minimum": 0},
    # Protobuf writes these as text, because a JavaScript number cannot hold them all.
    FieldDescriptor.CPPTYPE_INT64: {"type": "string", "format": "int64"},
    FieldDescriptor.CPPTYPE_UINT64: {"type": "string", "format": "uint64"},
}
_WELL_KNOWN: dict[str, Json] = {
    "google.protobuf.Timestamp": {"type": "string", "format": "date-time"},
    "google.protobuf.Value": {},
}
_ERROR = {
    "type": "object",
    "properties": {"error": {"type": "object", "properties": {"code": _TEXT, "message": _TEXT}}},
}


def describe(methods: Sequence[MethodDescriptor]) -> Json:
    schemas: Json = {"Error": _ERROR}
    services = dict.fromkeys(method.containing_service for method in methods)
    return {
        "openapi": "3.1.0",
        "info": {"title": "nearkin", "version": version("nearkin")},
        "tags": [{"name": service.name, **_description(service)} for service in services],
        "paths": {path_of(method): {"post": _operation(method, schemas)} for method in methods},
        "components": {
            "schemas": schemas,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"key": []}],
    }


def _operation(method: MethodDescriptor, schemas: Json) -> Json:
    comment = comments_of(method.containing_service.file).get(method.full_name, "")
    reply = "The reply."
    media_type = JSON
    if method.server_streaming:
        reply = "A line for each reply. If the stream fails, its last line is an Error."
        media_type = JSON_LINES
    return {
        "operationId": method.name,
        "tags": [method.containing_service.name],
        "description": f"{comment} Takes {_KEYS_FOR_ROLE[role_needed(method)]}.".strip(),
        **_request(method, schemas),
        "responses": {
            "200": _content(reply, media_type, _message_schema(method.output_type, schemas)),
            "default": _content("A failure, with its gRPC status.", JSON, _reference("Error")),
        },
    }


def _request(method: MethodDescriptor, schemas: Json) -> Json:
    """A JSON body. An upload has its fields in the query string, and its bytes as the body."""
    message = method.input_type
    if not method.client_streaming:
        return {"requestBody": _content("The request.", JSON, _message_schema(message, schemas))}
    return {
        "parameters": [
            {"name": field.name, "in": "query", "schema": _field_schema(field, schemas)}
            for field in message.fields
            if field != payload_field(message)
        ],
        "requestBody": _content("The content, as it is.", "application/octet-stream", {}),
    }


def _message_schema(message: Descriptor, schemas: Json) -> Json:
    """Add a message's schema to `schemas`, and return a reference to it."""
    if message.full_name in _WELL_KNOWN:
        return _WELL_KNOWN[message.full_name]
    name = message.full_name.removeprefix(f"{message.file.package}.")
    if name not in schemas:
        # Entered before its fields are described, since a message may contain itself.
        schemas[name] = {"type": "object", **_description(message)}
        schemas[name]["properties"] = {
            field.name: _field_schema(field, schemas) for field in message.fields
        }
    return _reference(name)


def _field_schema(field: FieldDescriptor, schemas: Json) -> Json:
    if field.message_type and field.message_type.GetOptions().map_entry:
        value = _value_schema(field.message_type.fields_by_name["value"], schemas)
        schema = {"type": "object", "additionalProperties": value}
    elif field.is_repeated:
        schema = {"type": "array", "items": _value_schema(field, schemas)}
    else:
        schema = _value_schema(field, schemas)
    return schema | _description(field)


def _value_schema(field: FieldDescriptor, schemas: Json) -> Json:
    if field.message_type:
        return _message_schema(field.message_type, schemas)
    if field.enum_type:
        return _TEXT | {"enum": [value.name for value in field.enum_type.values]}
    return _SCALARS[field.cpp_type]


def _description(declared: Any) -> Json:
    """The proto's comment on a service, message or field, to merge into its schema."""
    comment = comments_of(declared.file).get(declared.full_name)
    return {"description": comment} if comment else {}


def _content(description: str, media_type: str, schema: Json) -> Json:
    return {"description": description, "content": {media_type: {"schema": schema}}}


def _reference(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}
