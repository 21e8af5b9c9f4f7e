"""Fits a reranker: choose its parts, measure it on the latest lists, then fit it to them all.

The reranker orders a list that a caller sends. A candidate's logit is the sum of a linear term, a
share of a network's correction, and a bias for the item. The lists are split by time: the earliest
fit these parts, the next choose the network's share and the biases' shrinkage, and the latest
measure the result.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from nearkin.arrays import Floats
from nearkin.data.list_quality import ListQuality
from nearkin.data.reranking import ChosenList
from nearkin.ranking.network import Network
from nearkin.reranking.features import ListFeatures
from nearkin.reranking.reranker import Reranker, prior_weights
from nearkin.training.ranker.descent import Examples, Learner, Scaling
from nearkin.training.reranker.examples import ListExamples, examples_of, features_for, scaling_for
from nearkin.training.reranker.item_biases import ExampleCells, Surprises, stored_biases
from nearkin.training.reranker.linear import LinearFit, fit_linear
from nearkin.training.reranker.measuring import list_quality

FEWEST_LISTS = 100
_FEWEST_FOR_A_NETWORK = 1000
_MEASURED = 0.2  # the share of the lists, the latest, that is measured on
_TUNED_ON = 0.15  # the share just before those, on which the settings are chosen
_NETWORK_SHARES = 0.0, 0.5, 1.0  # the weights of the network's correction that are tried
_SHRINKAGES = np.inf, 32.0, 8.0, 2.0  # the pseudo-counts that are tried; infinity means no biases
_LISTS_SEEN = 60_000  # by the network, in all its passes
_PASSES = 3, 8  # the fewest and the most
_RATE = 0.003  # the network's peak learning rate


class _Settings(NamedTuple):
    network_share: float = 0.0
    shrinkage: float = np.inf  # of the items' biases


class _Fitted(NamedTuple):
    linear: LinearFit
    learner: Learner | None
    surprises: Surprises


def fit_reranker(
    lists: Sequence[ChosenList], rng: np.random.Generator
) -> tuple[Reranker, ListQuality]:
    """Fit a reranker and measure it. `lists` are oldest first, and at least `FEWEST_LISTS`."""
    features = features_for(lists)
    scaling = scaling_for(lists, features)
    examples = examples_of(lists, features, scaling, rng)
    fitter = _Fitter(
        lists, features, scaling, examples, ExampleCells.of(lists, examples.places), rng
    )

    first_measured = round((1 - _MEASURED) * len(lists))
    first_tuned_on = first_measured - round(_TUNED_ON * len(lists))
    early = fitter.fit(first_tuned_on, has_network=len(lists) >= _FEWEST_FOR_A_NETWORK)
    settings = fitter.best_settings(early, slice(first_tuned_on, first_measured))
    final = fitter.fit(len(lists), has_network=settings.network_share > 0)

    measured = fitter.reranker(early, settings)
    quality = list_quality(measured, lists, first_measured, final.linear.pull_at)
    return fitter.reranker(final, settings), quality


@dataclass(frozen=True)
class _Fitter:
    lists: Sequence[ChosenList]
    features: ListFeatures
    scaling: Scaling
    examples: ListExamples
    cells: ExampleCells
    rng: np.random.Generator

    def fit(self, count: int, *, has_network: bool) -> _Fitted:
        """Fit to the first `count` lists. The network learns the linear model's residual."""
        own = slice(count)
        lists = self.examples.take(own)
        has_pull = any(one.was_reranked for one in self.lists[own])
        linear = fit_linear(lists, self.scaling, prior_weights(self.features), has_pull=has_pull)
        logits = linear.logits(lists)
        learner = None
        if has_network:
            learner = Learner.of(self.scaling, self.rng)
            passes = int(np.clip(_LISTS_SEEN // count, *_PASSES))
            learner.descend(lists.examples._replace(offsets=logits), passes, _RATE, self.rng)
        return _Fitted(linear, learner, Surprises.of(self.cells.take(own), lists.examples, logits))

    def best_settings(self, fitted: _Fitted, tuned_on: slice) -> _Settings:
        """The settings with the highest likelihood of the choices in the `tuned_on` lists."""
        lists = self.examples.take(tuned_on)
        linear = fitted.linear.logits(lists)
        corrections = np.zeros_like(linear)
        if fitted.learner is not None:
            corrections = fitted.learner.logits(lists.examples, fitted.learner.shown)
        losses = {}
        for shrinkage in _SHRINKAGES:
            biases = self._biases(fitted, shrinkage)[self.cells.item[tuned_on]]
            for share in _NETWORK_SHARES:
                logits = linear + share * corrections + biases
                losses[_Settings(share, shrinkage)] = _loss(lists.examples, logits)
        return min(losses, key=losses.__getitem__)

    def reranker(self, fitted: _Fitted, settings: _Settings) -> Reranker:
        network = None
        if fitted.learner is not None and settings.network_share:
            network = _scaled(fitted.learner.network(), settings.network_share)
        biases = stored_biases(self.cells.items, self._biases(fitted, settings.shrinkage))
        linear = fitted.linear.network(self.scaling, prior_weights(self.features))
        return Reranker(self.features, linear, network, biases)

    def _biases(self, fitted: _Fitted, shrinkage: float) -> Floats:
        if np.isinf(shrinkage):
            return np.zeros(len(self.cells.items), np.float32)
        return fitted.surprises.biases(shrinkage)


def _loss(examples: Examples, logits: Floats) -> float:
    return -float(np.sum(examples.targets * log_softmax(logits, axis=1)))


def _scaled(network: Network, factor: float) -> Network:
    *hidden, last = network.weights
    return replace(network, weights=(*hidden, last * np.float32(factor)))
