"""Training: hold out, fit, measure against popularity, then refit on everything."""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from nearkin.data.catalog import Catalog
from nearkin.data.graph import Graph
from nearkin.data.interactions import Interactions
from nearkin.evaluation import metrics
from nearkin.evaluation.lists import Lists, model_lists, popular_lists
from nearkin.manifest import DataFacts, Manifest, Quality, now
from nearkin.model import Model
from nearkin.plugin.registry import Registry
from nearkin.plugin.roles import Embedder
from nearkin.plugin.run import Progress, Run, quiet
from nearkin.ranking.retrieval import GOOD_RECALL
from nearkin.ranking.servable import make_servable
from nearkin.scoring.embedding import Embedding
from nearkin.training.digests import graph_digest
from nearkin.training.fitting import fit
from nearkin.training.holdout import Holdout
from nearkin.training.prior_work import FROM_SCRATCH, PriorWork
from nearkin.training.recipe import EXACT_INDEX, Recipe
from nearkin.training.search import search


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
    embedder, log = recipe.embedder(registry), recipe.transformed(log, registry)
    catalog = catalog or Catalog()
    with threadpool_limits(recipe.threads):
        quality: Quality | None = None
        figures: dict[str, float] = {}
        if holdout := recipe.holdout(log, catalog):
            embedder, embedding = _fit_validated(embedder, holdout, recipe, prior_work, progress)
            quality = _measure(embedding, holdout, registry, recipe.run(progress))
            embedder, figures = replace(embedder, **embedding.options), dict(embedding.figures)
            del embedding
        del holdout
        progress(f"fitting {embedder.name} to all the data")
        graph, run = recipe.graph(log, catalog), recipe.run(progress)
        embedding = fit(embedder, graph, prior_work.refitting(run, embedder, graph))
        servable = make_servable(graph, embedding, recipe.indexes(graph, registry), run)
    manifest = Manifest(
        method=embedder.name,
        options=replace(embedder, **embedding.options).settings(),
        seed=recipe.seed,
        created=now(),
        data=data_facts(log, graph, origin),
        metrics=quality,
        index=servable.retrieval.index.name,
        index_recall=servable.retrieval.recall,
        figures={name: float(value) for name, value in {**figures, **embedding.figures}.items()},
        warnings=_warnings(quality, servable.retrieval.recall),
    )
    servable = replace(servable, weighting=log.weighting, include_seen=recipe.include_seen)
    return Model(servable, manifest)


def data_facts(log: Interactions, graph: Graph, origin: str) -> DataFacts:
    sizes = len(log), len(graph.users), len(graph.items), int(graph.matrix.nnz)
    return DataFacts(origin, graph_digest(graph), *sizes)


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


def _measure(embedding: Embedding, holdout: Holdout, registry: Registry, run: Run) -> Quality:
    test, graph = holdout.measuring, holdout.measuring.graph
    servable = make_servable(graph, embedding, [registry.indexes[EXACT_INDEX]()], run)
    ours, popular = model_lists(servable, test, 20, run.progress), popular_lists(graph, test, 20)
    leads = ours.per_user(20)["ndcg"] - popular.per_user(20)["ndcg"]
    return Quality(
        split=holdout.split,
        users=len(leads),
        model=_headline(ours),
        popularity=_headline(popular),
        lead=float(leads.mean()),
        lead_error=float(leads.std(ddof=1) / np.sqrt(len(leads))),
    )


def _headline(lists: Lists) -> dict[str, float]:
    at_10, at_20 = (metrics.means(lists.per_user(k)) for k in (10, 20))
    return {"ndcg@20": at_20["ndcg"], "recall@20": at_20["recall"], "f1@10": at_10["f1"]}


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
    if recall < GOOD_RECALL:
        warnings.append(
            f"The index finds {recall:.1%} of the exact top 10. For more, change its options, or "
            f"use --index {EXACT_INDEX}."
        )
    return tuple(warnings)
