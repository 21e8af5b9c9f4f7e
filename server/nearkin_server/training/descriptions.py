"""Builds the protobuf messages that describe a stored version and the installed plugins."""

from nearkin.plugin.listing import PluginInfo, describe
from nearkin.plugin.registry import Registry
from nearkin.store.listing import Listed
from nearkin_proto.v1 import models_pb2 as pb
from nearkin_server.training.remedies import in_fields


def version_message(listed: Listed) -> pb.Version:
    message = pb.Version(
        number=listed.version, state=listed.state, reasons=map(in_fields, listed.reasons)
    )
    manifest = listed.manifest
    if manifest is None:
        return message
    quality = manifest.metrics
    facts = pb.Version(
        method=manifest.method,
        options={name: _as_typed(value) for name, value in manifest.options.items()},
        index=manifest.index,
        events=manifest.data.events,
        users=manifest.data.users,
        items=manifest.data.items,
        metrics=quality.model if quality else None,
        popularity=quality.popularity if quality else None,
        warnings=map(in_fields, manifest.warnings),
        follows_plan=manifest.follows_plan,
        search_reason=in_fields(manifest.search_reason),
    )
    message.MergeFrom(facts)
    message.created.FromJsonString(manifest.created)
    return message


def plugins_message(registry: Registry) -> pb.ListMethodsResponse:
    """This loads every method, so it is not for a serving process."""
    kinds = registry.embedders, registry.transforms, registry.indexes
    methods = map(_plugin, describe(registry.embedders))
    transforms = map(_plugin, describe(registry.transforms))
    indexes = map(_plugin, describe(registry.indexes))
    problems = dict.fromkeys(problem for offered in kinds for problem in offered.problems)
    return pb.ListMethodsResponse(
        methods=methods, transforms=transforms, indexes=indexes, problems=list(problems)
    )


def _plugin(info: PluginInfo) -> pb.Plugin:
    options = [
        pb.Plugin.Option(
            name=option.name,
            default_value=_as_typed(option.default),
            takes=option.takes,
            help=option.help,
        )
        for option in info.options
    ]
    return pb.Plugin(name=info.name, summary=info.summary, package=info.package, options=options)


def _as_typed(value: object) -> str:
    """An option's value as a caller would type it."""
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return "" if value is None else str(value)
