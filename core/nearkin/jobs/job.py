"""A training job from start to end: read, train, check with the gate, store and promote."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from nearkin.data.catalog import Catalog
from nearkin.data.interactions import Interactions
from nearkin.data.read_options import ReadOptions
from nearkin.data.reranking import ChosenList
from nearkin.data.updates import NOTHING, Updates, Watermark
from nearkin.distributed.assembly import assembled
from nearkin.distributed.reading import load_share
from nearkin.events.choices import LoggedChoices
from nearkin.events.log import EventLog
from nearkin.events.merge import merged
from nearkin.jobs.earlier_runs import earlier_result, rollback_hold
from nearkin.jobs.gate import Gate
from nearkin.jobs.live_version import LiveVersion, read_live
from nearkin.jobs.review import reviewed
from nearkin.jobs.table_changes import after_table_changes, after_user_changes
from nearkin.manifest import Manifest
from nearkin.model import Model
from nearkin.options import options_of
from nearkin.plugin.code import code_digest
from nearkin.plugin.registry import Registry
from nearkin.plugin.run import Progress, quiet
from nearkin.plugin.source import Reading
from nearkin.reading.load import load_items, load_users
from nearkin.reading.summary import Summary, summarise
from nearkin.settings import JobSettings, RecipeSettings
from nearkin.store.erasure import erase_overdue_users
from nearkin.store.listing import State
from nearkin.store.store import StoredModel
from nearkin.store.with_log import open_log
from nearkin.training.digests import (
    catalog_digest,
    changes_digest,
    digest,
    lists_digest,
    log_digest,
)
from nearkin.training.fitting import limited
from nearkin.training.prior_work import PriorWork
from nearkin.training.recipe import Recipe
from nearkin.training.reranker.step import MOST_CANDIDATES, MOST_LISTS
from nearkin.training.search_indexes import with_search_indexes
from nearkin.training.train import train_model


@dataclass(frozen=True)
class Job(JobSettings):
    """What to train on, and how. `data`, `items` and `users` are anything that a source reads."""

    data: object
    reading: ReadOptions = field(default_factory=ReadOptions)
    items: object | None = None
    recipe: Recipe = field(default_factory=Recipe)
    force: bool = False  # promote whatever the gate says
    gate: Gate = field(default_factory=Gate)
    events: str | None = None  # the event log's URL; None is the log in the store
    plugins: tuple[Path, ...] = ()  # files, for whoever makes this job's registry
    items_reading: ReadOptions | None = None  # for `items`, where `reading` is not meant for them
    users: object | None = None
    users_reading: ReadOptions | None = None  # the same, for `users`

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """Apply each setting to the job or to its recipe, whichever declares it."""
        own = {name: settings[name] for name in options_of(JobSettings) if name in settings}
        rest = {name: settings[name] for name in options_of(RecipeSettings) if name in settings}
        return replace(self, recipe=replace(self.recipe, **rest), **own)


@dataclass(frozen=True)
class Outcome:
    version: int
    promoted: bool
    manifest: Manifest
    data: Summary
    skipped: bool = False  # nothing had changed, so this is the outcome of an earlier run

    @property
    def reasons(self) -> tuple[str, ...]:
        """Why it was not promoted."""
        return () if self.promoted else self.manifest.objections


@dataclass(frozen=True)
class _JobInputs:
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


def run_job(
    job: Job,
    stored: StoredModel,
    registry: Registry,
    progress: Progress = quiet,
    *,
    on_stored: Callable[[int], None] = lambda version: None,
) -> Outcome:
    """Run a job on rank 0. `on_stored` gets the new version's number before it can go live."""
    job.recipe.check(registry)
    with open_log(stored, job.events) as events, stored.turn_to_train(progress):
        progress("reading")
        inputs = _read_inputs(job, events, registry, progress)
        live = read_live(stored, registry, events)  # after the mark, so it misses no deletion
        earlier = _outcome_if_unchanged(job, inputs, live, stored, events)
        if earlier is not None:
            erase_overdue_users(stored, events, registry)
            return earlier

        events.database.close()  # no connection should sit idle through a long training
        summary = inputs.summary
        mark = inputs.mark
        with stored.checkpoints(inputs.digest) as checkpoints:
            model = _train(job, inputs, live, checkpoints, registry, progress)
            del inputs  # to free the log's memory
            model = Model(assembled(model.trained), model.manifest)
            version, model = store_successor(
                model,
                stored,
                registry,
                job.gate,
                progress,
                events,
                threads=job.recipe.threads,
                starts_afresh=job.retune,
            )
            on_stored(version)
            events.owner.note(mark)  # a model can record its log once it has a version
            promoted = _promote_if_allowed(job, stored, version, model.manifest)
            stored.prune(job.keep)
            erase_overdue_users(stored, events, registry)
            return Outcome(version, promoted, model.manifest, summary)


def assist_job(job: Job, registry: Registry) -> None:
    """Run a job on a rank other than 0: train on its own users, and leave the store alone.

    The ranks exchange data at each step, so these must be the steps of `run_job`, in its order.
    """
    job.recipe.check(registry)
    reading, catalog = _read(job, registry, quiet)
    _fingerprint(reading.interactions)
    log, catalog = _with_event_log(reading, NOTHING, catalog, quiet)
    summarise(reading)
    _fingerprint(log)
    catalog = after_table_changes(catalog, None, log.ranks)
    log = after_user_changes(log, None)
    del reading  # to free its memory
    assembled(train_model(log, job.recipe, registry, catalog=catalog).trained)


def _read_inputs(job: Job, events: EventLog, registry: Registry, progress: Progress) -> _JobInputs:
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
    return _JobInputs(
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


def _outcome_if_unchanged(
    job: Job, inputs: _JobInputs, live: LiveVersion | None, stored: StoredModel, events: EventLog
) -> Outcome | None:
    """The outcome of an earlier run on the same inputs, if the job may stop there."""
    may_skip = job.skip_unchanged and not job.force and not job.retune
    if not may_skip or live is None or live.model is None:
        return None
    same = earlier_result(stored, events, inputs.sources_digest, inputs.digest)
    if same is None or same.manifest is None:
        return None
    promoted = same.state is not State.REFUSED
    return Outcome(same.version, promoted, same.manifest, inputs.summary, skipped=True)


def _train(
    job: Job,
    inputs: _JobInputs,
    live: LiveVersion | None,
    checkpoints: Path,
    registry: Registry,
    progress: Progress,
) -> Model:
    """Train this rank's part of the model. Its manifest says what it was made from."""
    before = live.model.trained if live and live.model else None
    live_catalog = None if before is None else before.catalog
    catalog = after_table_changes(inputs.catalog, live_catalog, inputs.log.ranks)
    log = after_user_changes(inputs.log, before)
    model = train_model(
        log,
        job.recipe,
        registry,
        progress,
        origin=inputs.origin,
        catalog=catalog,
        prior_work=_prior_work(job, live, checkpoints),
        logged_lists=inputs.lists,
    )
    manifest = replace(
        model.manifest,
        inputs=inputs.digest,
        sources=inputs.sources_digest,
        warnings=(*inputs.warnings, *_plugin_problems(registry), *model.manifest.warnings),
        watermark=inputs.mark.entry,
        event_log=inputs.mark.log,
    )
    return Model(model.trained, manifest)


def _promote_if_allowed(job: Job, stored: StoredModel, version: int, manifest: Manifest) -> bool:
    if job.force:
        stored.promote(version, None)
        return True
    if manifest.objections:
        return False
    # The gate's verdict holds only against the version that it saw.
    expected_live = manifest.review.against if manifest.review else None
    stored.promote(version, expected_live)
    return True


def _prior_work(job: Job, live: LiveVersion | None, checkpoints: Path) -> PriorWork:
    """What the training may reuse of the live version, or why it may reuse nothing."""
    cold = PriorWork(checkpoints=checkpoints)
    if live is None:
        return cold
    if job.retune:
        return replace(cold, why_none="--retune asks for it")
    if not job.warm_start:
        return replace(cold, why_none="--no-warm-start asks for it")
    if live.model is None:
        return replace(cold, why_none=f"version {live.version}, the live one, cannot be read")
    return PriorWork(live.model, checkpoints, live.deleted)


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


def _plugin_problems(registry: Registry) -> list[str]:
    """A plugin that does not load may leave the model weaker, so the version says so."""
    return list(dict.fromkeys([*registry.embedders.problems, *registry.signals.problems]))


def _fingerprint(log: Interactions) -> str:
    """A digest of all ranks' shards, and of the users table. Every rank must call it."""
    events = "".join(log.ranks.gather(log_digest(log)))
    table = log.user_table
    if table is None:
        return events
    return digest(events, catalog_digest(table), changes_digest(table))


def store_successor(
    model: Model,
    stored: StoredModel,
    registry: Registry,
    gate: Gate,
    progress: Progress = quiet,
    events: EventLog | None = None,
    *,
    threads: int | None = None,
    starts_afresh: bool = False,
) -> tuple[int, Model]:
    """Store a model, with the gate's review of it, and without making it live."""
    live = read_live(stored, registry, events)  # read now: there may have been a rollback meanwhile
    if live is not None:
        progress(f"comparing with version {live.version}")
        held_by = rollback_hold(stored, model.manifest.sources, model.manifest.inputs)
        with limited(threads):
            placements = stored.state().placements
            model = reviewed(
                model, live, gate, held_by, starts_afresh=starts_afresh, placements=placements
            )
    model = replace(model, trained=with_search_indexes(model.trained, registry, threads, progress))
    progress("storing")
    return stored.add(model, registry), model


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
