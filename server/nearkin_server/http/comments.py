"""The comments of the `.proto` files, which protoc leaves out of Python's descriptors."""

from functools import cache
from importlib.resources import files
from typing import Any

from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorSet


@cache
def comments_of(file: FileDescriptor) -> dict[str, str]:
    """The comment above each declaration, by its full name."""
    described = files("nearkin_proto.v1").joinpath("descriptors.binpb").read_bytes()
    source = next(f for f in FileDescriptorSet.FromString(described).file if f.name == file.name)
    found = {}
    for location in source.source_code_info.location:
        if location.leading_comments and len(location.path) % 2 == 0:
            declared: Any = source
            name = file.package
            for field, index in zip(location.path[::2], location.path[1::2], strict=True):
                kind = declared.DESCRIPTOR.fields_by_number[field].name  # such as message_type
                declared = getattr(declared, kind)[index]
                name += f".{declared.name}"
            found[name] = " ".join(location.leading_comments.split())
    return found
