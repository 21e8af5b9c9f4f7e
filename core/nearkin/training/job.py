"""One whole run: read, train, store, promote."""

from dataclasses import dataclass, field

from nearkin.data.read_options import ReadOptions
from nearkin.manifest import Manifest
from nearkin.plugin.registry import Registry
from nearkin.plugin.run import Progress, quiet
from nearkin.reading.load import load, load_items
from nearkin.reading.summary import Summary, summarise
from nearkin.store.store import StoredModel
from nearkin.training.recipe import Recipe
from nearkin.training.train import train_model


@dataclass(frozen=True)
class Job:
    data: object
    reading: ReadOptions = field(default_factory=ReadOptions)
    items: object | None = None
    recipe: Recipe = field(default_factory=Recipe)
    force: bool = False  # promote whatever the checks say


@dataclass(frozen=True)
class Outcome:
    version: int
    promoted: bool
    manifest: Manifest
    data: Summary
    reasons: tuple[str, ...] = ()  # why it was not promoted


def run_job(
    job: Job, stored: StoredModel, registry: Registry, progress: Progress = quiet
) -> Outcome:
    job.recipe.check(registry)
    progress("reading")
    reading = load(job.data, job.reading, registry)
    catalog = None if job.items is None else load_items(job.items, job.reading, registry)
    model = train_model(
        reading.interactions, job.recipe, registry, progress, origin=reading.origin, catalog=catalog
    )
    progress("storing")
    version = stored.add(model, registry)
    quality = model.manifest.metrics
    reasons: tuple[str, ...] = ()
    if quality and not quality.beats_popularity and not job.force and stored.live() is not None:
        reasons = ("It is no better than recommending the most popular items.",)
    else:
        stored.promote(version)
    return Outcome(version, not reasons, model.manifest, summarise(reading), reasons)
