"""The reranker's linear term, fitted together with the pull of the place where an item was shown.

People click what comes first. That pull gets weights of its own, which serving leaves out, so the
features get no credit for the order that an earlier version gave (Guo et al., 2019: PAL).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from nearkin.arrays import Floats, Rows
from nearkin.ranking.network import Network
from nearkin.reranking.reranker import linear_network
from nearkin.training.ranker.descent import CODES_A_DEVIATION, Scaling
from nearkin.training.reranker.examples import ListExamples

_FIRMNESS = 40.0  # of the prior: the inverse variance of a standardised feature's weight
_FIRMNESS_OF_ASSUMED = 10.0  # the same for a feature that has a weight in the prior
_FIRMNESS_OF_PULL = 1.0
_ANY = 1e6  # a limit that no feature reaches
_PULL_TERMS = 2
_LISTS_AT_ONCE = 512
_MOST_STEPS = 30
_CLOSE_ENOUGH = 0.1  # what a further step would gain in log-likelihood


@dataclass(frozen=True)
class LinearFit:
    weights: Floats  # of the standardised features
    pull: Floats  # of `_pull_terms`

    def network(self, scaling: Scaling, prior: Floats) -> Network:
        """For features as they come. One that never varied keeps its weight in the `prior`."""
        has_varied = scaling.scale > 0
        weights = np.where(has_varied, self.weights * scaling.scale, prior)
        limits = np.where(has_varied, scaling.limits, np.array([[-_ANY], [_ANY]], np.float32))
        return linear_network(weights, limits)

    def pull_at(self, ranks: Rows) -> Floats:
        """What being shown at these ranks adds to a logit."""
        return np.asarray(_pull_terms(ranks) @ self.pull)

    def logits(self, lists: ListExamples) -> Floats:
        """(lists, candidates), as they were shown, and with each cell's offset."""
        parameters = np.append(self.weights, self.pull).astype(np.float32)
        parts = [_design_matrix(part) @ parameters for part in _parts(lists)]
        return np.asarray(np.concatenate(parts) + lists.examples.offsets)


def fit_linear(
    lists: ListExamples, scaling: Scaling, prior: Floats, *, has_pull: bool
) -> LinearFit:
    """A softmax over each list, by Newton's method. Few lists leave the weights near the `prior`.

    Unless some lists were shown in another order than the caller's, nothing tells the pull of a
    place from the caller's judgement, and it stays at 0.
    """
    deviations = np.divide(1, scaling.scale, np.zeros(len(prior)), where=scaling.scale > 0)
    start = np.append(prior * deviations, np.zeros(_PULL_TERMS))
    firmness = np.where(prior == 0, _FIRMNESS, _FIRMNESS_OF_ASSUMED)
    firmness = np.append(firmness, [_FIRMNESS_OF_PULL] * _PULL_TERMS)
    free = slice(None) if has_pull else slice(-_PULL_TERMS)

    parameters = start.copy()
    step = np.zeros(len(start))
    best_loss = np.inf
    for _ in range(_MOST_STEPS):
        tried = parameters + step
        loss, gradient, curvature = _derivatives(lists, tried.astype(np.float32))
        loss += firmness @ (tried - start) ** 2 / 2
        if loss > best_loss:
            step /= 2
            continue
        parameters = tried
        best_loss = loss
        gradient += firmness * (parameters - start)
        curvature += np.diag(firmness)
        step[free] = -np.linalg.solve(curvature[free, free], gradient[free])
        if -(gradient @ step) / 2 < _CLOSE_ENOUGH:
            break
    return LinearFit(parameters[:-_PULL_TERMS], parameters[-_PULL_TERMS:])


def _derivatives(lists: ListExamples, parameters: Floats) -> tuple[float, Floats, Floats]:
    """The summed loss, its gradient and its Hessian."""
    loss = 0.0
    gradient = np.zeros(len(parameters))
    curvature = np.zeros((len(parameters), len(parameters)))
    for part in _parts(lists):
        inputs = _design_matrix(part)
        targets = part.examples.targets
        logs = log_softmax(inputs @ parameters + part.examples.offsets, axis=1)
        chances = np.exp(logs)
        loss -= float(np.sum(targets * logs))
        inputs -= chances[:, None] @ inputs  # each list's expected input
        gradient -= targets.ravel() @ inputs.reshape(-1, len(parameters))
        inputs *= np.sqrt(chances)[..., None]
        weighted = inputs.reshape(-1, len(parameters))
        curvature += weighted.T @ weighted
    return loss, gradient, curvature


def _parts(lists: ListExamples) -> list[ListExamples]:
    starts = range(0, len(lists.ranks), _LISTS_AT_ONCE)
    return [lists.take(slice(start, start + _LISTS_AT_ONCE)) for start in starts]


def _design_matrix(lists: ListExamples) -> Floats:
    """(lists, candidates, parameters)"""
    features = lists.examples.codes * np.float32(1 / CODES_A_DEVIATION)
    return np.concatenate([features, _pull_terms(lists.ranks)], axis=2)


def _pull_terms(ranks: Rows) -> Floats:
    """Attention may fall as a power of the rank, or by the same share with each place."""
    return np.stack([np.log1p(ranks), np.minimum(ranks, 50) / 10], axis=-1, dtype=np.float32)
