"""The comments of the `.proto` files, which protoc leaves out of Python's descriptors."""

import re
from functools import cache
from importlib.resources import files

from google.protobuf.descriptor import FileDescriptor

_DECLARATION = re.compile(r"(?:service|rpc|message|enum) (\w+)|.*?(\w+) = \d+;")


@cache
def comments_of(file: FileDescriptor) -> dict[str, str]:
    """The comment above each declaration, by its full name. One declaration stands on a line."""
    package, _, path = file.name.partition("/")
    found, scope, comment = {}, [file.package], []
    for line in map(str.strip, files(package).joinpath(path).read_text("utf-8").splitlines()):
        if line.startswith("//"):
            comment.append(line.removeprefix("//").strip())
            continue
        declared = _DECLARATION.match(line)
        name = (declared[1] or declared[2]) if declared else ""
        if name and comment:
            found[".".join(filter(None, [*scope, name]))] = " ".join(filter(None, comment))
        if line.endswith("{"):
            scope.append(name)  # a oneof adds nothing to its fields' names
        elif line == "}":
            scope.pop()
        comment = []
    return found
