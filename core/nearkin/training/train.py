"""Training: hold out, fit, measure against popularity, then refit on everything."""

from dataclasses import replace

from nearkin.data.catalog import Catalog
from nearkin.data.graph import Graph
from nearkin.data.heavy_users import HeavyUsers
from nearkin.data.interactions import Interactions
from nearkin.data.timeline import stray_times
from nearkin.machine import require_memory
from nearkin.manifest import DataFacts, Manifest, Quality, now
from nearkin.model import Model
from nearkin.plugin.registry import Registry
from nearkin.plugin.roles import Embedder, Index
from nearkin.plugin.run import Progress, Run, quiet
from nearkin.ranking.indexing import FAIR_RECALL
from nearkin.ranking.servable import Servable, make_servable
from nearkin.reading.coverage import check_coverage
from nearkin.scoring.embedding import Embedding
from nearkin.training.auto import Auto
from nearkin.training.digests import digest, graph_digest
from nearkin.training.fitting import fit, limited
from nearkin.training.furnishing import furnished
from nearkin.training.holdout import Holdout
from nearkin.training.measuring import Probe, quality_of
from nearkin.training.narrowing import narrowed
from nearkin.training.prior_work import FROM_SCRATCH, PriorWork
from nearkin.training.recipe import EXACT_INDEX, Recipe
from nearkin.training.search import search

_BYTES_AN_EVENT = 48  # beside the log, to split it and to sort it into a graph


def train_model(
    log: Interactions,
    recipe: Recipe,
    registry: Registry,
    progress: Progress = quiet,
    *,
    origin: str = "",
    catalog: Catalog | None = None,
    prior_work: PriorWork = FROM_SCRATCH,
) -> Model:
    strays = None if (times := log.all_times) is None else stray_times(times, log.ranks)
    embedder = recipe.embedder(registry)
    log = recipe.transformed(log, registry)
    heavy_users = HeavyUsers.find(log)
    log = heavy_users.capped(log).on_timeline()
    remedy = "Use --transform window, a larger machine, or several machines."
    require_memory(len(log) * _BYTES_AN_EVENT, f"Training on {len(log):,} events", remedy)
    catalog = catalog or Catalog()
    unlisted = check_coverage(log, catalog)
    with limited(recipe.threads):
        quality: Quality | None = None
        figures: dict[str, float] = {}
        if holdout := recipe.holdout(heavy_users.left_out(log), catalog, embedder):
            embedder, embedding = _fit_validated(embedder, holdout, recipe, prior_work, progress)
            exact = [registry.indexes[EXACT_INDEX]()]
            run = replace(recipe.run(progress), validation=holdout.tuning)
            embedder, servable = _served(embedder, embedding, holdout.tuning.graph, exact, run)
            quality = quality_of(servable, holdout, progress)
            probe = Probe.of(servable, holdout.measuring)
            figures = dict(embedding.figures)
            del embedding, servable, run
        del holdout
        progress(f"fitting {embedder.name} to all the data")
        graph, run = recipe.graph(log, catalog), recipe.run(progress)
        embedding = fit(embedder, graph, prior_work.refitting(run, embedder, graph))
        indexes = recipe.indexes(registry)
        embedder, servable = _served(embedder, embedding, graph, indexes, run)
        servable = narrowed(servable)
        quality = quality and replace(quality, refit=probe.compared_with(servable))
    if isinstance(embedder, Auto) and embedder.lessons:
        figures |= embedder.lessons.figures
    manifest = Manifest(
        method=embedder.name,
        options=embedder.settings(),
        seed=recipe.seed,
        created=now(),
        data=data_facts(log, graph, origin),
        metrics=quality,
        index=servable.retrieval.index.name,
        index_recall=servable.retrieval.recall,
        figures={name: float(value) for name, value in {**figures, **embedding.figures}.items()},
        warnings=(
            *filter(None, [strays, heavy_users.warning, catalog.lacks(), unlisted]),
            *(embedder.failures if isinstance(embedder, Auto) else ()),
            *catalog.warnings,
            *catalog.unread(),
            *_warnings(quality, servable.retrieval.recall),
        ),
    )
    servable = replace(servable, weighting=log.weighting, include_seen=recipe.include_seen)
    return Model(furnished(servable, log, graph), manifest)


def data_facts(log: Interactions, graph: Graph, origin: str) -> DataFacts:
    events, users, pairs = map(log.ranks.total, (len(log), len(graph.users), graph.matrix.nnz))
    first, *others = log.ranks.gather(graph_digest(graph))
    fingerprint = digest(first, *others) if others else first
    return DataFacts(origin, fingerprint, events, users, len(graph.items), pairs)


def _served(
    embedder: Embedder, embedding: Embedding, graph: Graph, indexes: list[Index], run: Run
) -> tuple[Embedder, Servable]:
    """The embedder with the options that its fit resolved, and all that is needed to serve it."""
    embedder = replace(embedder, **embedding.options)
    servable = make_servable(graph, embedding, indexes, run)
    if isinstance(embedder, Auto):
        return embedder.ranked(servable, embedding, graph, run)
    return embedder, servable


def _fit_validated(
    embedder: Embedder, holdout: Holdout, recipe: Recipe, prior_work: PriorWork, progress: Progress
) -> tuple[Embedder, Embedding]:
    """The embedder, or the best variant that a search finds, and its fit without the held-out."""
    validation = holdout.tuning

    def fitted(variant: Embedder) -> Embedding:
        run = prior_work.resuming(recipe.run(progress), variant, validation.graph)
        return fit(variant, validation.graph, replace(run, validation=validation))

    progress(f"fitting {embedder.name} without the validation data")
    if options := recipe.searched(embedder):
        return search(embedder, options, recipe.tune, fitted, validation, recipe.seed, progress)
    return embedder, fitted(embedder)


def _warnings(quality: Quality | None, recall: float) -> tuple[str, ...]:
    warnings = []
    if quality is None:
        warnings.append(
            "The data is too little to hold any out, so the options are fixed, not tuned, and the "
            "quality is unknown."
        )
    elif not quality.beats_popularity:
        warnings.append(
            "This model is no better than recommending the most popular items. Check how the data "
            "was read with `nearkin inspect`; users need several events each."
        )
    elif quality.loses_to_most_bought:
        warnings.append(
            "This model is worse than offering each user what they have bought most. The default "
            "method learns repeats, where the log has times or an order."
        )
    if quality is not None and quality.refit_fell():
        warnings.append(
            "The fit to all the data is far worse than the one that was validated, so the figures "
            "do not hold for it. Choose another method, or report this to its author."
        )
    if recall < FAIR_RECALL:
        warnings.append(
            f"The index finds {recall:.1%} of the exact top 10. For more, change its options, or "
            f"use --index {EXACT_INDEX}."
        )
    return tuple(warnings)
