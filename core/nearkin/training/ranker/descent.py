"""Fits the ranker's network: a softmax over each list's candidates, by AdamW.

The network is a small MLP that gives each candidate a logit. The loss is the cross-entropy with the
items that the user took. The forward and backward passes are plain NumPy, since starting torch
costs more than a small log's whole fit. `ranks` are the processes of a distributed training.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from nearkin.arrays import Floats, Mask, Rows
from nearkin.ranking.network import Network
from nearkin.ranks import ALONE, Ranks

_WIDTHS = 64, 32, 1  # the outputs of each layer
CODES_A_DEVIATION = 512  # int16 steps in one standard deviation of a feature
_LARGEST_CODE = 32767  # of an int16
_LISTS_IN_CACHE = 16  # a layer's numbers for this many lists fit in the CPU's cache
_DECAY = 0.05  # AdamW's weight decay
_MOMENTA = 0.9, 0.99  # Adam's beta 1 and beta 2
_WARM_UP = 0.15  # the share of the steps in which the learning rate rises


class Examples(NamedTuple):
    """Lists of candidates, padded to one width. A very negative offset masks the padding."""

    codes: NDArray[np.int16]  # (lists, candidates, features): from `Scaling.codes`
    offsets: Floats  # (lists, candidates): the log of how many candidates each stands for
    targets: Floats  # (lists, candidates): the weight of each item that was taken, and otherwise 0

    def take(self, lists: Rows | slice) -> "Examples":
        return Examples(self.codes[lists], self.offsets[lists], self.targets[lists])


class Scaling(NamedTuple):
    """Standardises features."""

    mean: Floats
    scale: Floats  # 0 for a feature that never varied
    limits: Floats  # (2, features): the lowest and highest values, to which features are clipped

    @classmethod
    def of(cls, sample: Floats) -> "Scaling":
        mean = sample.mean(0, np.float64)
        deviation = sample.std(0, np.float64)
        scale = np.where(deviation > 1e-6, 1 / np.maximum(deviation, 1e-6), 0)
        limits = np.array([sample.min(0), sample.max(0)], np.float32)
        return cls(mean.astype(np.float32), scale.astype(np.float32), limits)

    def codes(self, features: Floats) -> NDArray[np.int16]:
        """Standardised features as int16: half of float32's memory, and faster than float16."""
        codes = np.minimum(np.maximum(features, self.limits[0]), self.limits[1])
        codes -= self.mean
        codes *= self.scale * CODES_A_DEVIATION
        np.minimum(np.maximum(codes, -_LARGEST_CODE), _LARGEST_CODE, out=codes)
        return np.asarray(np.rint(codes), np.int16)


@dataclass
class Learner:
    """An MLP in training, on standardised features. A feature not `shown` is held at its mean."""

    scaling: Scaling
    shown: Mask
    weights: list[Floats]
    biases: list[Floats]

    @classmethod
    def of(cls, scaling: Scaling, rng: np.random.Generator, *, linear: bool = False) -> "Learner":
        widths = (1,) if linear else _WIDTHS
        weights = [
            rng.uniform(-1, 1, (outputs, inputs)).astype(np.float32) / np.float32(inputs**0.5)
            for inputs, outputs in pairwise((len(scaling.mean), *widths))
        ]
        biases = [np.zeros(width, np.float32) for width in widths]
        return cls(scaling, np.ones(len(scaling.mean), bool), weights, biases)

    def network(self, shown: Mask | None = None) -> Network:
        """The serving network, with the scaling folded in. It takes all raw features or `shown`."""
        columns = slice(None) if shown is None else shown
        first = np.ascontiguousarray((self.weights[0] * self.scaling.scale)[:, columns])
        bias = self.biases[0] - first @ self.scaling.mean[columns]
        limits = np.ascontiguousarray(self.scaling.limits[:, columns])
        return Network((first, *self.weights[1:]), (bias, *self.biases[1:]), limits)

    def logits(self, examples: Examples, shown: Mask) -> Floats:
        """(lists, candidates), without their offsets, if only these features were shown."""
        parts = np.array_split(examples.codes, len(examples.codes) // 4 + 1)
        logits = np.concatenate([self._layers(codes, shown)[-1] for codes in parts])
        return logits.reshape(examples.offsets.shape)

    def losses(self, examples: Examples, shown: Mask) -> Floats:
        """(lists,): each list's cross-entropy, using only the `shown` features."""
        logs = log_softmax(self.logits(examples, shown) + examples.offsets, axis=1)
        return np.asarray(-np.sum(examples.targets * np.maximum(logs, -1e4), axis=1))

    def descend(
        self,
        examples: Examples,
        passes: int,
        rate: float,
        rng: np.random.Generator,
        ranks: Ranks = ALONE,
    ) -> None:
        """Run AdamW for one cycle, in which the learning rate rises to `rate` and falls to zero.

        Each rank contributes its own examples to every batch.
        """
        self.weights, self.biases = ranks.agreed((self.weights, self.biases))
        batches = _batches(len(examples.targets), passes, rng, ranks)
        optimiser = _AdamW([*self.weights, *self.biases])
        for step, lists in enumerate(batches, 1):
            done = step / (len(batches) + 1)
            share_of_rate = min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
            gradients = _averaged(self.gradients(examples.take(lists)), ranks)
            optimiser.step(gradients, rate * share_of_rate)

    def gradients(self, batch: Examples) -> list[Floats]:
        """The gradients of the batch's mean loss, for the weights and then the biases."""
        count = len(batch.targets)
        totals = [np.zeros_like(parameter) for parameter in (*self.weights, *self.biases)]
        for start in range(0, count, _LISTS_IN_CACHE):
            part = batch.take(slice(start, start + _LISTS_IN_CACHE))
            for total, gradient in zip(totals, self._summed_gradients(part), strict=True):
                total += gradient
        totals[0] *= self.shown / np.float32(CODES_A_DEVIATION)
        return [total / np.float32(max(count, 1)) for total in totals]

    def _summed_gradients(self, lists: Examples) -> list[Floats]:
        """Backpropagation. The first weights' gradient is by the codes, not the features."""
        *inputs, logits = self._layers(lists.codes, self.shown)
        probabilities = _softmax(logits.reshape(lists.targets.shape) + lists.offsets)
        errors = probabilities * lists.targets.sum(axis=1, keepdims=True) - lists.targets
        errors = errors.reshape(-1, 1)
        ones = np.ones(len(errors), np.float32)
        of_weights = list[Floats]()
        of_biases = list[Floats]()
        for layer in reversed(range(len(inputs))):
            of_weights.insert(0, errors.T @ inputs[layer])
            of_biases.insert(0, ones @ errors)
            if layer:
                errors = np.dot(errors, self.weights[layer])  # `@` is slow for one column
                errors *= inputs[layer] > 0
        return of_weights + of_biases

    def _layers(self, codes: NDArray[np.int16], shown: Mask) -> list[Floats]:
        """The forward pass: each layer's input, and then the last layer's output."""
        layers: list[Floats] = [codes.reshape(-1, len(shown)).astype(np.float32)]
        first = self.weights[0] * (shown / np.float32(CODES_A_DEVIATION))
        for weights, bias in zip([first, *self.weights[1:]], self.biases, strict=True):
            if len(layers) > 1:
                np.maximum(layers[-1], 0, out=layers[-1])
            layers.append(layers[-1] @ weights.T)
            layers[-1] += bias
        return layers


class _AdamW:
    """Adam with decoupled weight decay. It updates its parameters in place."""

    def __init__(self, parameters: list[Floats]) -> None:
        self._parameters = parameters
        self._means = [np.zeros_like(parameter) for parameter in parameters]
        self._squares = [np.zeros_like(parameter) for parameter in parameters]
        self._steps = 0

    def step(self, gradients: list[Floats], rate: float) -> None:
        self._steps += 1
        mean_fade, square_fade = _MOMENTA
        each = zip(self._parameters, gradients, self._means, self._squares, strict=True)
        for parameter, gradient, mean, square in each:
            mean += (1 - mean_fade) * (gradient - mean)
            square += (1 - square_fade) * (gradient**2 - square)
            spread = np.sqrt(square / (1 - square_fade**self._steps)) + 1e-8
            direction = mean / (1 - mean_fade**self._steps) / spread
            parameter -= rate * (direction + _DECAY * parameter)


def _batches(lists: int, passes: int, rng: np.random.Generator, ranks: Ranks) -> list[Rows]:
    """This rank's lists for each step. All ranks take as many steps."""
    total = ranks.total(lists)
    batch_size = int(np.clip(total // 100, 8, 64))
    order = np.concatenate([rng.permutation(lists) for _ in range(passes)])
    return np.array_split(order, passes * total // batch_size + 1)


def _softmax(logits: Floats) -> Floats:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


def _averaged(gradients: list[Floats], ranks: Ranks) -> list[Floats]:
    if ranks.size == 1:
        return gradients
    means = ranks.sum(np.concatenate(gradients, axis=None)) / np.float32(ranks.size)
    parts = np.split(means, np.cumsum([gradient.size for gradient in gradients[:-1]]))
    return [part.reshape(own.shape) for part, own in zip(parts, gradients, strict=True)]
