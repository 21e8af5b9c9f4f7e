"""What a release has promised keeps working. `surface.txt` has a line for each promise.

A line may be added, and never changed or removed. `make reference` adds the new ones, but a class's
members and its constructor are promised only once they are listed there by hand.
"""

import generate
import nearkin
from nearkin.jobs import job_file
from nearkin.jobs.gate import Gate
from nearkin.options import options_of
from nearkin.plugin import hooks
from nearkin_server.http.api import path_of


def python_promises():
    for name, thing in generate.public_names():
        yield f"python {name}"
        if (parameters := generate.parameters(name, thing)) is not None:
            needed = [
                p.name for p in parameters if p.default is p.empty and "VAR" not in p.kind.name
            ]
            yield f"python {name} needs ({', '.join(needed)})"
            for place, parameter in enumerate(parameters):
                where = f" at {place}" * (parameter.kind <= parameter.POSITIONAL_OR_KEYWORD)
                yield f"python {name} takes {parameter.name}{where}"
        if abstract := getattr(thing, "__abstractmethods__", None):
            yield f"python {name} asks a subclass for {', '.join(sorted(abstract))}"
    yield from (
        f"hook {name}" for name, spec in vars(hooks).items() if hasattr(spec, "nearkin_spec")
    )


def command_promises():
    for name, command in generate.own_commands().items():
        yield f"command {name} needs ({', '.join(p.name for p in command.params if p.required)})"
        flags = (flag for p in command.params for flag in (*p.opts, *p.secondary_opts))
        yield from (f"command {name} {flag}" for flag in flags if flag.startswith("-"))
    for plugin in generate.own_plugins():
        yield f"{plugin.kind} {plugin.name}"
        yield from (f"{plugin.kind} {plugin.name} {option.name}" for option in plugin.options)
    keys = (
        *options_of(job_file._JobKeys),
        *job_file._TABLES,
        *(f"gate.{k}" for k in options_of(Gate)),
    )
    yield from (f"job file {key}" for key in keys)


def proto_promises():
    for method in generate.METHODS.values():
        request = "stream " * method.client_streaming + method.input_type.name
        reply = "stream " * method.server_streaming + method.output_type.name
        yield f"rpc {method.full_name}({request}) {reply} at {path_of(method)}"
    for kind in (kind for file in generate.PROTO_FILES for kind in generate.proto_types(file)):
        for field in getattr(kind, "fields", ()):
            yield f"field {field.full_name} = {field.number} {generate.field_type(field)}"
        for value in getattr(kind, "values", ()):
            yield f"value {kind.full_name}.{value.name} = {value.number}"


def surface():
    return {*python_promises(), *command_promises(), *proto_promises()}


def test_no_promise_is_broken():
    assert generate.PROMISED - surface() == set()


def test_nothing_becomes_public_by_accident():
    assert surface() - generate.PROMISED == set(), (
        "If these are to be promises, run `make reference`."
    )


def test_a_new_member_is_public_only_once_it_is_listed(monkeypatch):
    monkeypatch.setattr(nearkin.Vocabulary, "first", lambda self, n: None, raising=False)
    assert surface() == generate.PROMISED
    listed = generate.PROMISED | {"python nearkin.Vocabulary.first"}
    monkeypatch.setattr(generate, "PROMISED", listed)
    assert "python nearkin.Vocabulary.first takes n at 0" in surface()


def test_the_reference_is_that_of_the_code():
    stale = [path.name for path, text in generate.pages().items() if path.read_text() != text]
    assert not stale, "Run `make reference`."


if __name__ == "__main__":
    lines = sorted(generate.PROMISED | surface())
    generate.SURFACE.write_text("".join(f"{line}\n" for line in lines))
