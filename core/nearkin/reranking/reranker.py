"""The reranker, which predicts how likely each item of a caller's own list is to be chosen.

Such a list may be the results of the caller's own search engine. `training/reranker/` fits the
reranker on lists that were shown, and on what users chose from them.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats
from nearkin.data.reranking import Reranking
from nearkin.data.vocabulary import Vocabulary
from nearkin.kernels.reranking import LOG_POSITION, MAY_RETURN, MAY_RETURN_NOW, TASTE
from nearkin.ranking.network import Network
from nearkin.reranking.features import ListFeatures
from nearkin.scoring.part import Part

_LEAST_LOGIT = -60  # relative to the best logit; float32 can still represent such odds


@dataclass(frozen=True, eq=False)
class ItemBiases:
    """The log of how many times more often each item was chosen than its features explain."""

    items: Vocabulary
    biases: Floats

    def of(self, reranking: Reranking) -> Floats:
        """Each candidate's bias, or 0 for one that has none."""
        rows = self.items.rows_of(reranking.candidates.ids)
        return np.asarray(self.biases[rows] * (rows >= 0))


@dataclass(frozen=True, eq=False)
class Reranker(Part):
    """A logit is the sum of a linear term, a network's correction and the item's own bias."""

    kind = "reranker"
    features: ListFeatures
    linear: Network
    network: Network | None = None
    item_biases: ItemBiases | None = None

    def logits(self, reranking: Reranking) -> Floats:
        features = self.features.compute(reranking)
        logits = self.linear(features)
        if self.network is not None:
            logits = logits + self.network(features)
        if self.item_biases is not None:
            logits = logits + self.item_biases.of(reranking)
        return logits

    def probabilities(self, reranking: Reranking) -> Floats:
        logits = self.logits(reranking)
        odds = np.exp(np.maximum(logits - logits.max(), _LEAST_LOGIT))
        return np.asarray(odds / odds.sum())


def prior_weights(features: ListFeatures) -> Floats:
    """The linear weights before any training.

    They keep the caller's order, unless the user's taste or earlier events favour an item.
    """
    weights = np.zeros(features.count, np.float32)
    weights[LOG_POSITION] = -1.0  # alone, it gives the n-th item odds of 1 / n
    weights[TASTE] = 0.7  # for each standard deviation of the embedding method's score
    weights[MAY_RETURN] = 1.0  # the user has an event on the item, and may still want it
    weights[MAY_RETURN_NOW] = 3.0  # added in full only if that event has just happened
    return weights


def linear_network(weights: Floats, limits: Floats | None = None) -> Network:
    """A weighted sum of the features, as a network of one layer without a bias."""
    layer = weights[None].astype(np.float32)
    no_bias = np.zeros(1, np.float32)
    return Network((layer,), (no_bias,), limits)


# For a version that has had no lists to learn from.
UNTRAINED = Reranker(ListFeatures(), linear_network(prior_weights(ListFeatures())))
