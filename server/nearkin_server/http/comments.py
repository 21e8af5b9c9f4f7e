"""Reads the comments of the `.proto` files, which describe the API in OpenAPI and the reference.

protoc leaves them out of Python's descriptors, so they come from a descriptor set in the package.
"""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet


@cache
def comments_of(file: FileDescriptor) -> dict[str, str]:
    """The comment above each declaration, by its full name."""
    stored = files("nearkin_proto.v1").joinpath("descriptors.binpb").read_bytes()
    sources = FileDescriptorSet.FromString(stored).file
    source = next(source for source in sources if source.name == file.name)
    comments = {}
    for location in source.source_code_info.location:
        is_declaration = len(location.path) % 2 == 0
        if location.leading_comments and is_declaration:
            name = _full_name(source, location.path)
            comments[name] = " ".join(location.leading_comments.split())
    return comments


def _full_name(source: FileDescriptorProto, path: Sequence[int]) -> str:
    """The name of the declaration at a path, which alternates field numbers and list indexes."""
    declared: Any = source
    name = source.package
    for number, index in zip(path[::2], path[1::2], strict=True):
        field = declared.DESCRIPTOR.fields_by_number[number].name  # such as message_type
        declared = getattr(declared, field)[index]
        name += f".{declared.name}"
    return name
