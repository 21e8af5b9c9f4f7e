"""Training, step by step: hold out, tune, measure, then build on all the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearkin.arrays import Floats
from nearkin.data.catalog import Catalog
from nearkin.data.graph import Graph
from nearkin.data.heavy_users import HeavyUsers
from nearkin.data.interactions import Interactions
from nearkin.data.reranking import ChosenList
from nearkin.data.timeline import stray_times
from nearkin.machine import require_memory
from nearkin.manifest import DataFacts, Manifest, Quality, now
from nearkin.model import Model
from nearkin.plugin.registry import Registry
from nearkin.plugin.roles import Embedder
from nearkin.plugin.run import Progress, quiet
from nearkin.reading.coverage import check_coverage, user_table_warnings
from nearkin.trained.model import TrainedModel
from nearkin.trained.plan import Plan
from nearkin.training.building import indexed, ready_to_rank, with_facts, with_ranker, with_shelves
from nearkin.training.data import TrainingData
from nearkin.training.digests import digest, graph_digest
from nearkin.training.fitting import fit, limited
from nearkin.training.indexing import FAIR_RECALL
from nearkin.training.prior_work import FROM_SCRATCH, PriorWork
from nearkin.training.quantizing import quantized
from nearkin.training.ranker.signals import Signals
from nearkin.training.recipe import EXACT_INDEX, Recipe
from nearkin.training.reranker.logged_choices import without_logged_choices
from nearkin.training.reranker.step import learn_reranker
from nearkin.training.text_search import EncodedTable, with_search
from nearkin.training.validating import Validated, Validator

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
    logged_lists: Sequence[ChosenList] = (),
) -> Model:
    times = log.all_times
    strays = None if times is None else stray_times(times, log.ranks)
    log = recipe.transformed(log, registry)
    heavy_users = HeavyUsers.find(log)
    log = heavy_users.capped(log)
    judged, dates = _on_timeline(without_logged_choices(log, logged_lists))
    has_choices = log.ranks.total(len(log) - len(judged)) > 0
    log = log.on_timeline() if has_choices else judged
    remedy = "Use --transform window, a larger machine, or several machines."
    require_memory(len(log) * _BYTES_AN_EVENT, f"Training on {len(log):,} events", remedy)
    catalog = catalog or Catalog()
    unlisted = check_coverage(log, catalog)
    about_users = user_table_warnings(log)

    encoded = None
    if recipe.text_encoder:
        run = recipe.run(progress)
        encoded = EncodedTable.fit(recipe.text_encoder, catalog, prior_work.live, run)
        catalog = replace(catalog, text_vectors=encoded.vectors.vectors)

    has_lists = log.shown is not None
    validator = Validator(recipe, registry, catalog, prior_work, progress, keeps_model=has_lists)
    builder = _Builder(recipe, registry, catalog, encoded, prior_work, progress)
    with limited(recipe.threads):
        validated = validator.validate(heavy_users.left_out(judged), dates)
        del judged
        with limited(1):
            learned = learn_reranker(
                heavy_users.left_out(log) if has_lists else log,
                logged_lists,
                validated.model,
                recipe.run(progress),
                include_seen=recipe.include_seen,
            )
        validated = replace(validated, model=None)
        built = builder.build(log, validated)
        quality = validated.quality
        if quality is not None and validated.probe is not None:
            with limited(1):
                quality = replace(quality, refit=validated.probe.compared_with(built.model))

    model = replace(built.model, reranker=learned.reranker)
    ranker_figures = validated.ranker.figures if validated.ranker else {}
    figures = {**validated.figures, **ranker_figures, **built.figures}
    manifest = Manifest(
        method=built.embedder.name,
        options=built.embedder.settings(),
        seed=recipe.seed,
        created=now(),
        data=data_facts(log, model.graph, origin),
        metrics=quality,
        index=model.index.index.name,
        index_recall=model.index.recall,
        figures={name: float(value) for name, value in figures.items()},
        warnings=(
            *filter(None, [strays, heavy_users.warning, catalog.text_warning(), unlisted]),
            *built.embedder.fit_warnings,
            *validated.warnings,
            *catalog.warnings,
            *catalog.parse_warnings(),
            *about_users,
            *_warnings(quality, model, recipe),
            *learned.warnings,
        ),
        reranking=learned.quality,
        searched=validated.search.made if validated.search else "",
        follows_plan=validated.follows_plan,
        search_reason=validated.search_reason,
        bought=validated.bought,
    )
    return Model(model, manifest)


def _on_timeline(log: Interactions) -> tuple[Interactions, Floats | None]:
    """The log with its long pauses shortened, and its events' own dates."""
    dates = log.time
    log = log.on_timeline()
    if dates is not None and log.time is not None and dates is not log.time:
        dates = np.minimum(dates, log.time)  # a date far in the future counts as the log's end
    return log, dates


@dataclass(frozen=True)
class _Built:
    embedder: Embedder  # with every option resolved
    model: TrainedModel
    figures: dict[str, float]


@dataclass(frozen=True)
class _Builder:
    recipe: Recipe
    registry: Registry
    catalog: Catalog
    encoded: EncodedTable | None
    prior_work: PriorWork
    progress: Progress

    def build(self, log: Interactions, validated: Validated) -> _Built:
        """Follows the plan, on all the data."""
        recipe = self.recipe
        ranker = validated.ranker
        self.progress(f"fitting {validated.embedder.name} to all the data")
        graph = recipe.graph(log, self.catalog)
        run = replace(recipe.run(self.progress), for_ranker=ranker is not None)
        refit = self.prior_work.refitting(run, validated.embedder, graph)
        embedding = fit(validated.embedder, graph, refit)
        embedder = replace(validated.embedder, **embedding.options)
        embedder = embedder.under_ranker(ranker.features if ranker else None)

        data = TrainingData.of(log, graph, is_live=validated.is_live)
        model = quantized(indexed(graph, embedding, recipe.indexes(self.registry), run))
        model = with_facts(model, data, recipe.include_seen)
        if ranker is not None:
            signals = Signals.own(data, embedding, run)
            makers = recipe.signal_makers(embedder, self.registry, log.weighting)
            signals.add_from(makers, graph, run)
            model = with_ranker(ready_to_rank(model, data), signals.feature_set(ranker), ranker)
        model = with_shelves(model, data, log)
        model = with_search(model, self.encoded, recipe.indexes(self.registry), run)
        plan = Plan(embedder.name, embedder.settings(), ranker, validated.search)
        return _Built(embedder, replace(model, plan=plan), dict(embedding.figures))


def data_facts(log: Interactions, graph: Graph, origin: str) -> DataFacts:
    events, users, pairs = map(log.ranks.total, (len(log), len(graph.users), graph.matrix.nnz))
    first, *others = log.ranks.gather(graph_digest(graph))
    fingerprint = digest(first, *others) if others else first
    return DataFacts(origin, fingerprint, events, users, len(graph.items), pairs)


def _warnings(quality: Quality | None, model: TrainedModel, recipe: Recipe) -> tuple[str, ...]:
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
    if recipe.ranker and model.ranker is None:
        warnings.append(
            "No ranker was kept, since none did better than the method alone on the held-out data. "
            "A ranker needs times, an order or an items table, and some hundred users."
        )
    recall = model.index.recall
    if recall < FAIR_RECALL:
        warnings.append(
            f"The index finds {recall:.1%} of the exact top 10. For more, change its options, or "
            f"use --index {EXACT_INDEX}."
        )
    return tuple(warnings)
