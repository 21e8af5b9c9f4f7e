"""Training, step by step: hold out, tune, measure, then build on all the data.

`train_model` is the way from a log to a model. `Validator` holds events out, finds the method's
options and a ranker on the rest, and measures them. `Refitter` then fits that choice to the whole
log. The reranker, which orders a caller's own lists, is learned between the two.
"""

from collections.abc import Sequence
from dataclasses import replace

from nearkin.data.catalog import Catalog
from nearkin.data.graph import Graph
from nearkin.data.interactions import Interactions
from nearkin.data.reranking import ChosenList
from nearkin.machine import release_freed_memory
from nearkin.manifest import DataFacts, Manifest, now
from nearkin.model import Model
from nearkin.plugin.registry import Registry
from nearkin.plugin.run import Progress, quiet
from nearkin.reading.coverage import check_coverage, user_table_warnings
from nearkin.trained.model import TrainedModel
from nearkin.training.cleaning import cleaned
from nearkin.training.digests import digest, graph_digest
from nearkin.training.fitting import limited
from nearkin.training.model_warnings import model_warnings
from nearkin.training.prior_work import FROM_SCRATCH, PriorWork
from nearkin.training.recipe import Recipe
from nearkin.training.refitting import Refitted, Refitter
from nearkin.training.reranker.step import learn_reranker
from nearkin.training.text_search import EncodedTable
from nearkin.training.validating import Validated, Validator


def train_model(
    log: Interactions,
    recipe: Recipe,
    registry: Registry,
    progress: Progress = quiet,
    *,
    origin: str = "",
    catalog: Catalog | None = None,
    prior_work: PriorWork = FROM_SCRATCH,
    logged_lists: Sequence[ChosenList] = (),
) -> Model:
    """Train a model, and describe it in a manifest. Nothing is stored.

    `origin` names the data in the manifest. `catalog` is the items table. `logged_lists` are
    callers' lists that the server reranked and users chose from.
    """
    clean = cleaned(log, recipe, registry, logged_lists)
    catalog = catalog or Catalog()
    warnings = [*clean.warnings, *_table_warnings(clean.whole, catalog)]
    encoded = None
    if recipe.text_encoder:
        run = recipe.run(progress)
        encoded = EncodedTable.fit(recipe.text_encoder, catalog, prior_work.live, run)
        catalog = replace(catalog, text_vectors=encoded.vectors.vectors)

    has_lists = clean.whole.shown is not None
    validator = Validator(recipe, registry, catalog, prior_work, progress, keeps_model=has_lists)
    with limited(recipe.threads):
        validated = validator.validate(clean.to_validate_on(), clean.dates)
    with limited(1):
        learned = learn_reranker(
            clean.for_reranker(),
            logged_lists,
            validated.model,
            recipe.run(progress),
            include_seen=recipe.include_seen,
        )

    log = clean.whole
    del clean  # the refit needs the memory of this, and of the validated model
    validated = replace(validated, model=None)
    release_freed_memory()
    refitter = Refitter(recipe, registry, catalog, encoded, prior_work, progress)
    with limited(recipe.threads):
        refitted = refitter.refit(log, validated)
    validated = _with_refit_checked(validated, refitted.model)

    model = replace(refitted.model, reranker=learned.reranker)
    warnings += refitted.embedder.fit_warnings
    warnings += validated.warnings
    warnings += model_warnings(validated.quality, model, recipe)
    warnings += learned.warnings
    manifest = _manifest(validated, refitted, data_facts(log, model.graph, origin), recipe.seed)
    return Model(model, replace(manifest, warnings=tuple(warnings), reranking=learned.quality))


def _table_warnings(log: Interactions, catalog: Catalog) -> list[str]:
    """Warnings about the tables of items and users. Raises if the items table does not fit."""
    unlisted = check_coverage(log, catalog)
    return [
        *filter(None, [catalog.text_warning(), unlisted]),
        *catalog.warnings,
        *catalog.parse_warnings(),
        *user_table_warnings(log),
    ]


def _with_refit_checked(validated: Validated, refitted: TrainedModel) -> Validated:
    """Add to the quality how the fit to all the data compares with the validated fit."""
    if validated.quality is None or validated.probe is None:
        return validated
    with limited(1):
        refit = validated.probe.compared_with(refitted)
    return replace(validated, quality=replace(validated.quality, refit=refit))


def _manifest(validated: Validated, refitted: Refitted, data: DataFacts, seed: int) -> Manifest:
    ranker_figures = validated.ranker.figures if validated.ranker else {}
    figures = {**validated.figures, **ranker_figures, **refitted.figures}
    index = refitted.model.index
    return Manifest(
        method=refitted.embedder.name,
        options=refitted.embedder.settings(),
        seed=seed,
        created=now(),
        data=data,
        metrics=validated.quality,
        index=index.index.name,
        index_recall=index.recall,
        figures={name: float(value) for name, value in figures.items()},
        searched=validated.search.made if validated.search else "",
        follows_plan=validated.follows_plan,
        search_reason=validated.search_reason,
        bought=validated.bought,
    )


def data_facts(log: Interactions, graph: Graph, origin: str) -> DataFacts:
    """The data's sizes and fingerprint, over all the processes of a distributed training."""
    events, users, pairs = map(log.ranks.total, (len(log), len(graph.users), graph.matrix.nnz))
    first, *others = log.ranks.gather(graph_digest(graph))
    fingerprint = digest(first, *others) if others else first
    return DataFacts(origin, fingerprint, events, users, len(graph.items), pairs)
