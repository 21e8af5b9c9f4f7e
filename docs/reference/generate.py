"""Writes the reference pages from the code and the protos: `make reference`."""

import inspect
import re
from collections.abc import Iterator
from dataclasses import is_dataclass
from itertools import groupby
from pathlib import Path

import typer
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FieldDescriptorProto

import nearkin
import nearkin.testing
import nearkin_proto
from nearkin.cli.app import build_app
from nearkin.options import options_of
from nearkin.plugin import hooks
from nearkin.plugin.listing import describe
from nearkin.plugin.registry import Registry
from nearkin_proto import messages
from nearkin_proto.connection import METHODS
from nearkin_server.access.permissions import role_needed
from nearkin_server.http.api import path_of
from nearkin_server.http.comments import comments_of

PROTO_FILES = list(dict.fromkeys(method.containing_service.file for method in METHODS.values()))
SURFACE = Path(__file__).parents[2] / "tests" / "release" / "surface.txt"
PROMISED = set(SURFACE.read_text().splitlines())
_ALIASES = {
    "Floats": "The type of a NumPy array of floats.",
    "Mask": "The type of a NumPy array of booleans.",
    "Rows": "The type of a NumPy array of row numbers.",
    "hookimpl": "Marks a function as one of the [hooks](#hooks).",
}


def own_commands():
    found = {}
    for name, command in typer.main.get_command(build_app(Registry())).commands.items():
        parts = getattr(command, "commands", {"": command})
        found |= {f"{name} {part}".strip(): one for part, one in parts.items()}
    return found


def own_plugins():
    registry = Registry()
    found = [
        p for s in (registry.embedders, registry.transforms, registry.indexes) for p in describe(s)
    ]
    return [plugin for plugin in found if plugin.package.split()[0] == "nearkin"]


def public_names() -> Iterator[tuple[str, object]]:
    """Each export, and each promised member, by its full name."""
    for module in nearkin, nearkin.testing, nearkin_proto, messages:
        for name in sorted(module.__all__, key=str.lower):
            yield (full := f"{module.__name__}.{name}"), (thing := getattr(module, name))
            for member in _members(thing) if is_own_class(thing) else ():
                if _is_promised(full, thing, member):
                    yield f"{full}.{member}", getattr(thing, member, None)


def is_own_class(thing):
    return isinstance(thing, type) and thing.__module__.startswith("nearkin")


def _members(cls):
    """Fields, methods, and the attributes that are given a type in `__init__`."""
    names = []
    for ancestor in filter(is_own_class, reversed(cls.__mro__)):
        names += re.findall(r"self\.(\w+): ", inspect.getsource(ancestor))
        names += [*vars(ancestor).get("__annotations__", ()), *vars(ancestor)]
    return list(dict.fromkeys(names))


def _is_promised(name, cls, member):
    """An option always is, as its flag is."""
    return f"python {name}.{member}" in PROMISED or (
        is_dataclass(cls) and member in options_of(cls)
    )


def parameters(name, thing) -> list[inspect.Parameter] | None:
    """None for what is not called, and for a class whose constructor is not promised."""
    is_made = is_own_class(thing) and any(p.startswith(f"python {name} needs") for p in PROMISED)
    if not (is_made or inspect.isfunction(thing) or inspect.ismethod(thing)):
        return None
    found = list(inspect.signature(thing).parameters.values())
    is_call = getattr(thing, "__module__", "") == "nearkin_proto.calls"  # the client gives `model`
    found = found[1:] if is_call or [p.name for p in found[:1]] == ["self"] else found
    hidden = [m for m in _members(thing) if not _is_promised(name, thing, m)] if is_made else []
    return [
        p.replace(annotation=p.empty)
        for p in found
        if not (p.name in hidden and p.kind is p.KEYWORD_ONLY and p.default is not p.empty)
    ]


def field_type(field: FieldDescriptor) -> str:
    entry = field.message_type
    if entry is not None and entry.GetOptions().map_entry:
        return f"map<{', '.join(map(field_type, entry.fields))}>"
    named = entry or field.enum_type
    name = named.name if named else FieldDescriptorProto.Type.Name(field.type)[5:].lower()
    return "repeated " * field.is_repeated + name


def _table(header, rows):
    lines = ([str(c).replace("|", "\\|").replace("\n", " ") for c in row] for row in rows)
    if body := ["| " + " | ".join(line) + " |" for line in lines]:
        yield "\n".join([f"| {' | '.join(header)} |", "|" + "---|" * len(header), *body])


def _code(value):
    return "" if value in (None, (), []) or value is False else f"`{value}`"


def _commands():
    yield "# Commands"
    yield "Status 0 is success, 2 a mistake in the input, 3 trained but not promoted, 1 all else."
    reading = {}
    for name, command in own_commands().items():
        rows = {}
        for flag in command.params:
            is_flag = flag.opts[0].startswith("-")
            called = ", ".join([*flag.opts, *flag.secondary_opts]) if is_flag else ""
            words = f"{called} {flag.metavar or ''}".strip() or flag.name.upper()
            row = f"`{words}`", _code(flag.default), flag.help or ""
            (reading if flag.name.startswith("reading_") else rows)[flag.name] = row
        also = " It takes the [reading flags](#reading-flags)." * (len(rows) < len(command.params))
        yield from (f"## nearkin {name}", inspect.cleandoc(command.help) + also)
        yield from _table(["argument", "default", "meaning"], rows.values())
    yield "## Reading flags"
    yield from _table(["argument", "default", "meaning"], reading.values())


def _plugins():
    yield "# Methods, transforms and indexes"
    yield "An option without a default is chosen by the plugin, on validation data where it can be."
    for plugin in own_plugins():
        yield from (f"## {plugin.name} ({plugin.kind})", plugin.summary)
        rows = (
            [f"`{o.name}`", "" if o.default is None else f"`{o.default}`", o.takes, o.help]
            for o in plugin.options
        )
        yield from _table(["option", "default", "takes", "meaning"], rows)


def _call(name, thing):
    found, short = parameters(name, thing), name.rpartition(".")[2]
    if found is None:
        return f"`{short}`"
    brief = [
        p
        if p.default is p.empty or re.fullmatch(r"[^<]{,16}", repr(p.default))
        else p.replace(default=...)
        for p in found
    ]
    return f"`{short}{inspect.Signature(brief)}`".replace("Ellipsis", "...")


def _docstring(thing):
    """Not one that Python made up."""
    text = inspect.cleandoc(thing.__doc__ or "")
    return "" if re.match(r"\w+\(|Alias for", text) else text


def _meaning(cls, name, member):
    """A field's type and the comment beside it, or else the start of a docstring."""
    name = name.rpartition(".")[2]
    if is_dataclass(cls) and name in (options := options_of(cls)):
        return options[name].help
    source = "".join(map(inspect.getsource, filter(is_own_class, cls.__mro__)))
    declaration = (
        rf"^    (?:    self\.(?=\w+: ))?{name}(?:: ([^=#\n]+?))?(?: = [^#\n]+?)?(?:  # (.*))?$"
    )
    if (declared := re.search(declaration, source, re.MULTILINE)) and not inspect.isfunction(
        member
    ):
        return ": ".join(filter(None, [declared[1] and f"`{declared[1]}`", declared[2]]))
    return _docstring(member).split("\n\n")[0] if member is not None else ""


def _python():
    yield "# Python"
    yield "These names keep working in later releases. Any other name or module may change."
    for _, group in groupby(public_names(), lambda n: re.sub(r"(\.[A-Z]\w*)\.\w+$", r"\1", n[0])):
        (name, thing), *members = group
        is_own = is_own_class(thing) or inspect.isfunction(thing)
        yield f"## {name}"
        yield "" if parameters(name, thing) is None else _call(name, thing)
        yield _docstring(thing) if is_own else _ALIASES[name.rpartition(".")[2]]
        rows = ([_call(*member), _meaning(thing, *member)] for member in members)
        yield from _table(["member", "meaning"], rows)
    yield "## Hooks"
    specs = (spec for spec in vars(hooks).values() if hasattr(spec, "nearkin_spec"))
    yield from _table(["hook", "returns"], ([f"`{s.__name__}()`", s.__doc__] for s in specs))


def _api():
    yield "# gRPC and HTTP"
    yield "The package is `nearkin.v1`. Each HTTP route takes the request as JSON, by POST."
    for file in PROTO_FILES:
        comments = comments_of(file)
        for service in file.services_by_name.values():
            yield from (f"## Service {service.name}", comments.get(service.full_name, ""))
            rows = (
                [
                    f"`{m.name}`",
                    "stream " * m.client_streaming + m.input_type.name,
                    "stream " * m.server_streaming + m.output_type.name,
                    f"`{path_of(m)}`",
                    role_needed(m).name.lower().replace("user", "query, or a token"),
                    comments.get(m.full_name, ""),
                ]
                for m in service.methods
            )
            yield from _table(["method", "request", "reply", "route", "key", "meaning"], rows)
        for kind in proto_types(file):
            yield from (
                f"### {kind.full_name.removeprefix('nearkin.v1.')}",
                comments.get(kind.full_name, ""),
            )
            rows = [
                [f"`{f.name}`", f"`{field_type(f)}`", comments.get(f.full_name, "")]
                for f in getattr(kind, "fields", ())
            ]
            yield from _table(["field", "type", "meaning"], rows)
            rows = [
                [f"`{v.name}`", comments.get(f"{kind.full_name}.{v.name}", "")]
                for v in getattr(kind, "values", ())
            ]
            yield from _table(["value", "meaning"], rows)


def proto_types(file):
    waiting = [*file.message_types_by_name.values(), *file.enum_types_by_name.values()]
    while waiting:
        yield (kind := waiting.pop(0))
        nested = [t for t in getattr(kind, "nested_types", ()) if not t.GetOptions().map_entry]
        waiting[:0] = [*nested, *getattr(kind, "enum_types", ())]


def pages() -> dict[Path, str]:
    made = {"commands": _commands, "plugins": _plugins, "python": _python, "api": _api}
    notice = "<!-- Generated by `make reference`. -->"
    return {
        Path(__file__).with_name(f"{name}.md"): "\n\n".join([notice, *filter(None, parts())]) + "\n"
        for name, parts in made.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
