"""Fits a model without the held-out data, by searching for a plan or by following a given one.

A plan is the embedding method with its tuned options, and the ranker that orders its candidates.
`Tuner.tune` searches for one. `Tuner.follow` reuses the plan of the version in service, which is
quicker. `validating.py` chooses between the two, and measures the result.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nearkin.evaluation.cases import cases_of
from nearkin.features.feature_set import FeatureSet
from nearkin.plugin.registry import Registry
from nearkin.plugin.roles import Embedder, Index
from nearkin.plugin.run import Progress, Run
from nearkin.query.candidate_set import CandidateSet
from nearkin.query.request import Request
from nearkin.scoring.embedding import Embedding
from nearkin.trained.model import TrainedModel
from nearkin.trained.plan import Plan, RankerPlan
from nearkin.training.building import indexed, ready_to_rank, with_facts, with_ranker
from nearkin.training.fitting import fit, limited
from nearkin.training.holdout import Holdout
from nearkin.training.prior_work import PriorWork
from nearkin.training.ranker.fit import fit_ranker
from nearkin.training.ranker.signals import Signals
from nearkin.training.recipe import EXACT_INDEX, Recipe
from nearkin.training.replanning import StalePlanError
from nearkin.training.search import search

_MOST_SCANNED = 100_000  # items; with more, validation searches the index that will serve


class Tuned(NamedTuple):
    embedder: Embedder  # with the options that were found
    ranker: RankerPlan | None
    model: TrainedModel  # built by that plan, without the held-out data
    figures: dict[str, float]  # the method's own


@dataclass(frozen=True)
class Tuner:
    holdout: Holdout
    recipe: Recipe
    registry: Registry
    prior_work: PriorWork
    progress: Progress

    def tune(self, embedder: Embedder) -> Tuned:
        """Tune the method, and add a ranker if one helps.

        A method that expects a ranker may fit a cheaper, "lean" model. If no ranker is kept, that
        method is fitted again in full.
        """
        may_rank = self.holdout.ranker_steps is not None
        resolved, embedding = self._fit(embedder, for_ranker=may_rank)
        model = self._model(embedding)
        ranker = None
        if may_rank:
            model, ranker = self._with_ranker(resolved, embedding, model)
        if ranker is None and embedding.is_lean:
            del model, embedding
            self.progress("no ranker helps, so the method is fitted in full")
            resolved, embedding = self._fit(embedder, for_ranker=False)
            model = self._model(embedding)
        return Tuned(resolved, ranker, model, dict(embedding.figures))

    def follow(self, embedder: Embedder, plan: Plan) -> Tuned:
        """Fit by `plan`, without a warm start: the live version has seen the held-out events."""
        embedder = embedder.following(plan.options)
        data = self.holdout.data
        ranker = plan.ranker
        self.progress(f"fitting {embedder.name} by the live version's plan")
        run = replace(self.recipe.run(self.progress), for_ranker=ranker is not None)
        embedding = fit(embedder, data.graph, self.prior_work.resuming(run, embedder, data.graph))
        model = self._model(embedding)
        if ranker is not None:
            signals = self._signals(embedder, embedding, run)
            if signals.lack_some_of(ranker):
                raise StalePlanError("a signal that the ranker reads is gone")
            features = signals.feature_set(ranker)
            model = with_ranker(ready_to_rank(model, data), features, ranker)
            if self._width_of(features, model) != ranker.network.weights[0].shape[1]:
                raise StalePlanError("the signals that the ranker reads have changed")
        return Tuned(replace(embedder, **embedding.options), ranker, model, dict(embedding.figures))

    def _width_of(self, features: FeatureSet, model: TrainedModel) -> int:
        """How many numbers the features give for a candidate."""
        case = next(cases_of(model, self.holdout.measuring, Request()))
        return len(features.compute(CandidateSet(case.prepared.query, np.arange(1))).values)

    def _fit(self, embedder: Embedder, *, for_ranker: bool) -> tuple[Embedder, Embedding]:
        """The embedder, or the best variant that a search finds, with its resolved options."""
        recipe = self.recipe
        validation = self.holdout.tuning

        def fitted(variant: Embedder) -> Embedding:
            run = replace(recipe.run(self.progress), validation=validation, for_ranker=for_ranker)
            run = self.prior_work.resuming(run, variant, validation.graph)
            return fit(variant, validation.graph, run)

        self.progress(f"fitting {embedder.name} without the validation data")
        options = recipe.searched(embedder)
        if options:
            embedder, embedding = search(
                embedder, options, recipe.tune, fitted, validation, recipe.seed, self.progress
            )
        else:
            embedding = fitted(embedder)
        return replace(embedder, **embedding.options), embedding

    def _model(self, embedding: Embedding) -> TrainedModel:
        data = self.holdout.data
        model = indexed(data.graph, embedding, self._indexes(), self.recipe.run(self.progress))
        return with_facts(model, data, self.recipe.include_seen)

    def _indexes(self) -> list[Index]:
        if len(self.holdout.data.graph.items) > _MOST_SCANNED:
            return self.recipe.indexes(self.registry)
        return [self.registry.indexes[EXACT_INDEX]()]

    def _signals(self, embedder: Embedder, embedding: Embedding, run: Run) -> Signals:
        data = self.holdout.data
        signals = Signals.own(data, embedding, run)
        makers = self.recipe.signal_makers(embedder, self.registry, data.weighting)
        signals.add_from(makers, data.graph, run)
        return signals

    def _with_ranker(
        self, embedder: Embedder, embedding: Embedding, model: TrainedModel
    ) -> tuple[TrainedModel, RankerPlan | None]:
        data = self.holdout.data
        steps = self.holdout.ranker_steps
        assert steps is not None
        run = replace(self.recipe.run(self.progress), validation=self.holdout.tuning)
        signals = self._signals(embedder, embedding, run)
        features = signals.feature_set()
        ready = ready_to_rank(model, data)
        with limited(1):  # a request's work is too small to share among threads
            plan = fit_ranker(ready, features, signals.topics, steps, run)
        return (model, None) if plan is None else (with_ranker(ready, features, plan), plan)
