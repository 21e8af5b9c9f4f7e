"""Loads a log, an items table or a users table, through the source plugin that accepts it."""

from dataclasses import replace

from nearkin.data.catalog import Catalog
from nearkin.data.interactions import Interactions
from nearkin.data.read_options import FORMATS, ReadOptions
from nearkin.errors import InputError
from nearkin.files import using_temporary_files
from nearkin.plugin.registry import Registry
from nearkin.plugin.source import Reading, Source
from nearkin.reading.coverage import with_matching_column
from nearkin.reading.duplicates import DUPLICATE, without_duplicates
from nearkin.reading.from_bucket import FromBucket
from nearkin.reading.shown_lists import with_shown_lists
from nearkin.reading.statuses import with_statuses
from nearkin.reading.warnings import warnings_about_columns


@using_temporary_files()
def load(
    data: object, options: ReadOptions, registry: Registry, *, part: tuple[int, int] | None = None
) -> Reading:
    """Read a log. A `Path` is taken literally; a `str` may also be a glob, a URL or `-`."""
    if isinstance(data, Interactions):
        return Reading(data, "the interactions")
    source = _source_for(data, registry, options.format)
    reading = source.read_part(data, options, part) if part else source.read(data, options)
    log, duplicates = without_duplicates(reading.interactions)
    if duplicates:
        reading = replace(reading, skipped={**reading.skipped, DUPLICATE: duplicates})
    warnings = [*reading.warnings, *warnings_about_columns(reading, options)]
    return with_shown_lists(replace(reading, interactions=log, warnings=warnings), options)


@using_temporary_files()
def load_items(
    location: object, options: ReadOptions, registry: Registry, log: Reading | None = None
) -> Catalog:
    """Read titles and attributes. `options` are the ones that the log was read with."""
    if isinstance(location, Catalog):
        catalog = location
    elif log is None:
        catalog = _source_for(location, registry, None).read_items(location, options)
    else:
        catalog = _source_for(location, registry, None).read_items_for(location, options, log)
        catalog = with_matching_column(catalog, log)
    catalog = with_statuses(catalog, options.items_status)
    return replace(catalog, partial=True) if options.items_partial else catalog


@using_temporary_files()
def load_users(location: object, options: ReadOptions, registry: Registry, log: Reading) -> Catalog:
    """Read users' attributes. The table is partial: a user outside the table is still served."""
    table = _source_for(location, registry, None).read_users(location, options, log)
    return replace(table, partial=True)


def with_users(
    log: Reading, location: object | None, options: ReadOptions, registry: Registry
) -> Interactions:
    """The log's events, with the table of users at the location, if there is one."""
    if location is None:
        return log.interactions
    return replace(log.interactions, user_table=load_users(location, options, registry, log))


def _source_for(location: object, registry: Registry, named: str | None) -> Source:
    """The source that was named, or else the one that accepts the location."""
    offered = registry.sources
    if named is not None and named in offered.packages:
        source = offered[named]()
        if source.accepts(location):
            return source
        if named not in FORMATS:
            raise InputError(f"The source {named} does not read such data. Leave out --format.")
    sources = [kind() for kind in offered]
    accepting = [source for source in sources if source.accepts(location)]
    # A built-in source yields to any plugin that also accepts the location.
    chosen = [source for source in accepting if not source.yields] or accepting
    if len(chosen) > 1:
        rivals = " and ".join(source.name for source in chosen)
        raise InputError(f"The sources {rivals} all read this data. Name one with --format.")
    bucket = FromBucket(lambda copy: _source_for(copy, registry, named))
    if not chosen and bucket.accepts(location):
        return bucket
    if not chosen:
        refusal = (
            f"No source reads data of the type {type(location).__name__}. Give a path, a database "
            "URL, a data frame, a sparse matrix or a graph."
        )
        raise InputError(" ".join([refusal, *offered.problems]))
    return chosen[0]
