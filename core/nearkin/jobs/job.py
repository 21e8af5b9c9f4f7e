"""A training job from start to end: read, train, check with the gate, store and promote."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from nearkin.data.catalog import Catalog
from nearkin.data.interactions import Interactions
from nearkin.data.read_options import ReadOptions
from nearkin.data.updates import NOTHING, Updates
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
        reading, catalog = _read(job, registry, progress)
        sources = _digest_of(job, _fingerprint(reading.interactions), catalog, registry)
        logged = events.since(ids=True)  # after the data, so that the mark covers both
        dropped: list[str] = []
        log, described, summary, fingerprint = _taken_in(reading, logged, catalog, dropped.append)
        origin = reading.origin
        mark = logged.until
        del reading, logged
        choices = LoggedChoices(events, mark, log.weighting, log.items)
        lists = choices.latest(MOST_LISTS, MOST_CANDIDATES, dropped.append)
        inputs = digest(sources, fingerprint, changes_digest(described), lists_digest(lists))
        live = read_live(stored, registry, events)  # after the mark, so it misses no deletion
        may_skip = job.skip_unchanged and not job.force and not job.retune
        if may_skip and live and live.model:
            same = earlier_result(stored, events, sources, inputs)
            if same and same.manifest:
                promoted = same.state is not State.REFUSED
                erase_overdue_users(stored, events, registry)
                return Outcome(same.version, promoted, same.manifest, summary, skipped=True)
        events.database.close()
        live_table = live.model.trained.catalog if live and live.model else None
        described = after_table_changes(described, live_table, log.ranks)
        log = after_user_changes(log, live.model.trained if live and live.model else None)
        with stored.checkpoints(inputs) as checkpoints:
            model = train_model(
                log,
                job.recipe,
                registry,
                progress,
                origin=origin,
                catalog=described,
                prior_work=_prior_work(job, live, checkpoints),
                logged_lists=lists,
            )
            del log, lists
            manifest = replace(
                model.manifest,
                inputs=inputs,
                sources=sources,
                warnings=(*dropped, *_plugin_problems(registry), *model.manifest.warnings),
                watermark=mark.entry,
                event_log=mark.log,
            )
            model = Model(assembled(model.trained), manifest)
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
            promoted = job.force or not model.manifest.objections
            if promoted:
                review = None if job.force else model.manifest.review
                stored.promote(version, review.against if review else None)
            stored.prune(job.keep)
            erase_overdue_users(stored, events, registry)
            return Outcome(version, promoted, model.manifest, summary)


def assist_job(job: Job, registry: Registry) -> None:
    """Run a job on a rank other than 0: train on its own users, and leave the store alone."""
    job.recipe.check(registry)
    reading, catalog = _read(job, registry, quiet)
    _fingerprint(reading.interactions)
    log, catalog, *_ = _taken_in(reading, NOTHING, catalog, quiet)
    catalog = after_table_changes(catalog, None, log.ranks)
    log = after_user_changes(log, None)
    del reading
    assembled(train_model(log, job.recipe, registry, catalog=catalog).trained)


def _prior_work(job: Job, live: LiveVersion | None, checkpoints: Path) -> PriorWork:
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
    ranks = job.recipe.ranks
    reading = load_share(job.data, job.reading, registry, ranks, progress)
    options = job.items_reading or job.reading
    reads_items = job.items is not None and not ranks.rank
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


def _taken_in(
    reading: Reading, logged: Updates, catalog: Catalog | None, warn: Callable[[str], object]
) -> tuple[Interactions, Catalog, Summary, str]:
    """The merged log and catalog to train on, a summary of the data read, and the log's digest."""
    log = merged(reading.interactions, logged, catalog, warn)
    catalog = replace(catalog or Catalog(), changes=log.ranks.agreed(logged.items))
    return log, catalog, summarise(reading), _fingerprint(log)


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
