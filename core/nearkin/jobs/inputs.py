"""Reads what a job trains on, and makes the digests that tell whether anything has changed.

The inputs are the exported data, the tables of items and users, and what the event log adds to
them. In distributed training every process (rank) reads its share of the data, but only rank 0
reads the tables and the event log.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from nearkin.data.catalog import Catalog
from nearkin.data.interactions import Interactions
from nearkin.data.reranking import ChosenList
from nearkin.data.updates import NOTHING, Updates, Watermark
from nearkin.distributed.reading import load_share
from nearkin.events.choices import LoggedChoices
from nearkin.events.log import EventLog
from nearkin.events.training_log import merged
from nearkin.jobs.job_spec import Job
from nearkin.plugin.code import code_digest
from nearkin.plugin.registry import Registry
from nearkin.plugin.run import Progress, quiet
from nearkin.plugin.source import Reading
from nearkin.reading.load import load_items, load_users
from nearkin.reading.summary import Summary, summarise
from nearkin.training.digests import (
    catalog_digest,
    changes_digest,
    digest,
    lists_digest,
    log_digest,
)
from nearkin.training.reranker.step import MOST_CANDIDATES, MOST_LISTS


@dataclass(frozen=True)
class JobInputs:
    """What a job trains on: the data, with all that the event log adds to it."""

    log: Interactions
    catalog: Catalog
    lists: list[ChosenList]  # that a server has logged, for the reranker
    summary: Summary  # of the data alone
    origin: str
    mark: Watermark  # how far the event log was read
    sources_digest: str  # of the data and the settings
    digest: str  # of those, and of what the event log added
    warnings: tuple[str, ...]


def read_inputs(job: Job, events: EventLog, registry: Registry, progress: Progress) -> JobInputs:
    reading, catalog = _read(job, registry, progress)
    sources_digest = _digest_of(job, _fingerprint(reading.interactions), catalog, registry)

    logged = events.since(ids=True)  # after the data, so that the mark covers both
    warnings: list[str] = []
    log, catalog = _with_event_log(reading, logged, catalog, warnings.append)
    summary = summarise(reading)
    fingerprint = _fingerprint(log)
    origin = reading.origin
    mark = logged.until
    del reading, logged  # to free their memory

    choices = LoggedChoices(events, mark, log.weighting, log.items)
    lists = choices.latest(MOST_LISTS, MOST_CANDIDATES, warnings.append)
    return JobInputs(
        log=log,
        catalog=catalog,
        lists=lists,
        summary=summary,
        origin=origin,
        mark=mark,
        sources_digest=sources_digest,
        digest=digest(sources_digest, fingerprint, changes_digest(catalog), lists_digest(lists)),
        warnings=tuple(warnings),
    )


def read_own_share(job: Job, registry: Registry) -> tuple[Interactions, Catalog]:
    """What a rank other than 0 trains on.

    The ranks exchange data at each step, so these must be the steps of `read_inputs`, in its order.
    """
    reading, catalog = _read(job, registry, quiet)
    _fingerprint(reading.interactions)
    log, catalog = _with_event_log(reading, NOTHING, catalog, quiet)
    summarise(reading)
    _fingerprint(log)
    return log, catalog


def _read(job: Job, registry: Registry, progress: Progress) -> tuple[Reading, Catalog | None]:
    """This rank's share of the log, and the tables, which rank 0 reads for all."""
    ranks = job.recipe.ranks
    reading = load_share(job.data, job.reading, registry, ranks, progress)
    options = job.items_reading or job.reading
    reads_items = job.items is not None and ranks.rank == 0
    catalog = load_items(job.items, options, registry, reading) if reads_items else None
    return _with_user_table(reading, job, registry), ranks.agreed(catalog)


def _with_user_table(reading: Reading, job: Job, registry: Registry) -> Reading:
    if job.users is None:
        return reading
    ranks = job.recipe.ranks
    options = job.users_reading or job.reading
    table = None if ranks.rank else load_users(job.users, options, registry, reading)
    log = replace(reading.interactions, user_table=ranks.agreed(table))
    return replace(reading, interactions=log)


def _with_event_log(
    reading: Reading, logged: Updates, catalog: Catalog | None, warn: Callable[[str], object]
) -> tuple[Interactions, Catalog]:
    """The data and the catalog, with the recorded events, upserts, merges and deletions."""
    log = merged(reading.interactions, logged, catalog, warn)
    return log, replace(catalog or Catalog(), changes=log.ranks.agreed(logged.items))


def _fingerprint(log: Interactions) -> str:
    """A digest of all ranks' shards, and of the users table. Every rank must call it."""
    events = "".join(log.ranks.gather(log_digest(log)))
    table = log.user_table
    if table is None:
        return events
    return digest(events, catalog_digest(table), changes_digest(table))


def _digest_of(job: Job, log: str, catalog: Catalog | None, registry: Registry) -> str:
    """A digest of all that decides the model and the gate's verdict, except the event log."""
    recipe = job.recipe
    embedder = recipe.embedder(registry)
    return digest(
        log,
        catalog and catalog_digest(catalog),
        [embedder.name, embedder.settings(), recipe.transforms, recipe.index],
        recipe.model_settings(),
        job.reading.settings(),
        job.warm_start and not job.retune,
        job.gate.settings(),
        code_digest(
            registry.sources,
            registry.signals,
            registry.transforms,
            registry.embedders,
            registry.indexes,
        ),
    )
