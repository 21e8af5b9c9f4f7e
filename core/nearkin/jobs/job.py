"""A training job from start to end: read, train, check with the gate, store and promote.

The result is a numbered version in the store. The gate is the set of checks that it must pass to be
promoted, that is to become the live version, which answers requests. In distributed training,
process (rank) 0 runs `run_job`, and the others run `assist_job`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from nearkin.distributed.assembly import assembled
from nearkin.events.log import EventLog
from nearkin.jobs.earlier_runs import earlier_result, rollback_hold
from nearkin.jobs.gate import Gate
from nearkin.jobs.inputs import JobInputs, read_inputs, read_own_share
from nearkin.jobs.job_spec import Job
from nearkin.jobs.live_version import LiveVersion, read_live
from nearkin.jobs.review import reviewed
from nearkin.jobs.table_changes import after_table_changes, after_user_changes
from nearkin.manifest import Manifest
from nearkin.model import Model
from nearkin.plugin.registry import Registry
from nearkin.plugin.run import Progress, quiet
from nearkin.reading.summary import Summary
from nearkin.store.erasure import erase_overdue_users
from nearkin.store.listing import State
from nearkin.store.store import StoredModel
from nearkin.store.with_log import open_log
from nearkin.training.fitting import limited
from nearkin.training.prior_work import PriorWork
from nearkin.training.search_indexes import with_search_indexes
from nearkin.training.train import train_model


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
        inputs = read_inputs(job, events, registry, progress)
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
    """Run a job on a rank other than 0: train on its own users, and leave the store alone."""
    job.recipe.check(registry)
    log, catalog = read_own_share(job, registry)
    catalog = after_table_changes(catalog, None, log.ranks)
    log = after_user_changes(log, None)
    assembled(train_model(log, job.recipe, registry, catalog=catalog).trained)


def _outcome_if_unchanged(
    job: Job, inputs: JobInputs, live: LiveVersion | None, stored: StoredModel, events: EventLog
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
    inputs: JobInputs,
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
        problem = "is damaged or needs a missing plugin"
        return replace(cold, why_none=f"version {live.version}, the live one, {problem}")
    return PriorWork(live.model, checkpoints, live.deleted)


def _plugin_problems(registry: Registry) -> list[str]:
    """A plugin that does not load may leave the model weaker, so the version says so."""
    return list(dict.fromkeys([*registry.embedders.problems, *registry.signals.problems]))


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
