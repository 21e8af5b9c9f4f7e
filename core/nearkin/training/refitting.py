"""The final fit: follows the validated plan on all the data, and adds what serving needs.

The plan is the embedding method with its tuned options, and the ranker. Nothing is tuned here. The
method and the ranker's features are fitted again, with the held-out events, while the ranker's
network keeps the weights that it learned in validation.
"""

from dataclasses import dataclass, replace

from nearkin.data.catalog import Catalog
from nearkin.data.interactions import Interactions
from nearkin.plugin.registry import Registry
from nearkin.plugin.roles import Embedder
from nearkin.plugin.run import Progress
from nearkin.trained.model import TrainedModel
from nearkin.trained.plan import Plan
from nearkin.training.building import indexed, ready_to_rank, with_facts, with_ranker, with_shelves
from nearkin.training.data import TrainingData
from nearkin.training.fitting import fit
from nearkin.training.prior_work import PriorWork
from nearkin.training.quantizing import quantized
from nearkin.training.ranker.signals import Signals
from nearkin.training.recipe import Recipe
from nearkin.training.text_search import EncodedTable, with_search
from nearkin.training.validating import Validated


@dataclass(frozen=True)
class Refitted:
    embedder: Embedder  # with every option resolved
    model: TrainedModel
    figures: dict[str, float]


@dataclass(frozen=True)
class Refitter:
    recipe: Recipe
    registry: Registry
    catalog: Catalog
    encoded: EncodedTable | None  # the items' vectors from a sentence encoder, if one is used
    prior_work: PriorWork
    progress: Progress

    def refit(self, log: Interactions, validated: Validated) -> Refitted:
        """Follows the plan, on all the data."""
        recipe = self.recipe
        ranker = validated.ranker
        self.progress(f"fitting {validated.embedder.name} to all the data")
        graph = recipe.graph(log, self.catalog)
        run = replace(recipe.run(self.progress), for_ranker=ranker is not None)
        warm_run = self.prior_work.refitting(run, validated.embedder, graph)
        embedding = fit(validated.embedder, graph, warm_run)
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
        return Refitted(embedder, replace(model, plan=plan), dict(embedding.figures))
