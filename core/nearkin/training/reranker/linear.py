"""Fits the reranker's linear term, together with the position bias, here called `pull`.

People click what comes first. That bias gets weights of its own, which serving leaves out, so the
features get no credit for the order that an earlier version gave (Guo et al., 2019: PAL).

The reranker orders a list that a caller sends. A "rank" here is a position in a shown list, and the
`prior` is the weights of an untrained reranker, towards which the fit is regularised.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from nearkin.arrays import Floats, Rows
from nearkin.ranking.network import Network
from nearkin.reranking.reranker import linear_network
from nearkin.training.ranker.descent import CODES_A_DEVIATION, Scaling
from nearkin.training.reranker.examples import ListExamples

_PRECISION = 40.0  # of the prior: the inverse variance of a standardised feature's weight
_PRECISION_WITH_PRIOR = 10.0  # the same for a feature whose prior weight is not 0
_POSITION_PRECISION = 1.0  # the same for the weights of the position bias
_NO_LIMIT = 1e6  # a limit that no feature reaches
_POSITION_TERMS = 2  # the columns of `_position_terms`
_LISTS_AT_ONCE = 512
_MOST_STEPS = 30  # of Newton's method
_CLOSE_ENOUGH = 0.1  # stop when a further step would gain less log-likelihood than this


@dataclass(frozen=True)
class LinearFit:
    weights: Floats  # of the standardised features
    pull: Floats  # of `_position_terms`

    def network(self, scaling: Scaling, prior: Floats) -> Network:
        """For features as they come. One that never varied keeps its weight in the `prior`."""
        has_varied = scaling.scale > 0
        weights = np.where(has_varied, self.weights * scaling.scale, prior)
        limits = np.where(
            has_varied, scaling.limits, np.array([[-_NO_LIMIT], [_NO_LIMIT]], np.float32)
        )
        return linear_network(weights, limits)

    def pull_at(self, ranks: Rows) -> Floats:
        """What being shown at these ranks adds to a logit."""
        return np.asarray(_position_terms(ranks) @ self.pull)

    def logits(self, lists: ListExamples) -> Floats:
        """(lists, candidates), as they were shown, and with each cell's offset."""
        parameters = np.append(self.weights, self.pull).astype(np.float32)
        parts = [_design_matrix(part) @ parameters for part in _batches(lists)]
        return np.asarray(np.concatenate(parts) + lists.examples.offsets)


def fit_linear(
    lists: ListExamples, scaling: Scaling, prior: Floats, *, has_pull: bool
) -> LinearFit:
    """A softmax over each list, by Newton's method. Few lists leave the weights near the `prior`.

    Unless some lists were shown in another order than the caller's, nothing tells the pull of a
    place from the caller's judgement, and it stays at 0.
    """
    deviations = np.divide(1, scaling.scale, np.zeros(len(prior)), where=scaling.scale > 0)
    start = np.append(prior * deviations, np.zeros(_POSITION_TERMS))
    precision = np.where(prior == 0, _PRECISION, _PRECISION_WITH_PRIOR)
    precision = np.append(precision, [_POSITION_PRECISION] * _POSITION_TERMS)
    free = slice(None) if has_pull else slice(-_POSITION_TERMS)

    parameters = start.copy()
    step = np.zeros(len(start))
    best_loss = np.inf
    for _ in range(_MOST_STEPS):
        tried = parameters + step
        loss, gradient, hessian = _derivatives(lists, tried.astype(np.float32))
        loss += precision @ (tried - start) ** 2 / 2
        if loss > best_loss:
            step /= 2  # it overshot
            continue
        parameters = tried
        best_loss = loss
        gradient += precision * (parameters - start)
        hessian += np.diag(precision)
        step[free] = -np.linalg.solve(hessian[free, free], gradient[free])
        if -(gradient @ step) / 2 < _CLOSE_ENOUGH:
            break
    return LinearFit(parameters[:-_POSITION_TERMS], parameters[-_POSITION_TERMS:])


def _derivatives(lists: ListExamples, parameters: Floats) -> tuple[float, Floats, Floats]:
    """The summed loss, its gradient and its Hessian."""
    loss = 0.0
    gradient = np.zeros(len(parameters))
    hessian = np.zeros((len(parameters), len(parameters)))
    for part in _batches(lists):
        inputs = _design_matrix(part)
        targets = part.examples.targets
        log_probabilities = log_softmax(inputs @ parameters + part.examples.offsets, axis=1)
        probabilities = np.exp(log_probabilities)
        loss -= float(np.sum(targets * log_probabilities))
        inputs -= probabilities[:, None] @ inputs  # each list's expected input
        gradient -= targets.ravel() @ inputs.reshape(-1, len(parameters))
        inputs *= np.sqrt(probabilities)[..., None]
        weighted = inputs.reshape(-1, len(parameters))
        hessian += weighted.T @ weighted
    return loss, gradient, hessian


def _batches(lists: ListExamples) -> list[ListExamples]:
    starts = range(0, len(lists.ranks), _LISTS_AT_ONCE)
    return [lists.take(slice(start, start + _LISTS_AT_ONCE)) for start in starts]


def _design_matrix(lists: ListExamples) -> Floats:
    """(lists, candidates, parameters)"""
    features = lists.examples.codes * np.float32(1 / CODES_A_DEVIATION)
    return np.concatenate([features, _position_terms(lists.ranks)], axis=2)


def _position_terms(ranks: Rows) -> Floats:
    """Attention may fall as a power of the rank, or by the same share with each place."""
    return np.stack([np.log1p(ranks), np.minimum(ranks, 50) / 10], axis=-1, dtype=np.float32)
