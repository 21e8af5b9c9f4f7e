"""Fits the ranker's network: a softmax over each list's candidates, by AdamW."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

from nearkin.arrays import Floats, Mask, Rows
from nearkin.ranking.network import Network
from nearkin.ranks import ALONE, Ranks

_WIDTHS = 64, 32, 1
CODES_A_DEVIATION = 512  # int16 steps in one standard deviation of a feature
_DECAY = 0.05
_MOMENTA = 0.9, 0.99
_WARM_UP = 0.15  # the share of the steps in which the learning rate rises


class Examples(NamedTuple):
    codes: NDArray[np.int16]  # (lists, candidates, features)
    offsets: Floats  # (lists, candidates): the log of how many candidates each stands for
    targets: Floats  # (lists, candidates)

    def take(self, lists: Rows | slice) -> "Examples":
        return Examples(self.codes[lists], self.offsets[lists], self.targets[lists])


class Scaling(NamedTuple):
    """Standardises features."""

    mean: Floats
    scale: Floats  # 0 for a feature that never varied
    limits: Floats  # (2, features)

    @classmethod
    def of(cls, sample: Floats) -> "Scaling":
        mean = sample.mean(0, np.float64)
        deviation = sample.std(0, np.float64)
        scale = np.where(deviation > 1e-6, 1 / np.maximum(deviation, 1e-6), 0)
        limits = np.array([sample.min(0), sample.max(0)], np.float32)
        return cls(mean.astype(np.float32), scale.astype(np.float32), limits)

    def codes(self, features: Floats) -> NDArray[np.int16]:
        """Standardised features as int16: half of float32's memory, and faster than float16."""
        codes = (features.clip(*self.limits) - self.mean) * (self.scale * CODES_A_DEVIATION)
        return np.asarray(np.rint(codes.clip(-32767, 32767)), np.int16)


@dataclass
class Learner:
    """An MLP in training, on standardised features. One that is not `shown` is at its mean."""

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
        parts = np.array_split(examples.codes, len(examples.codes) // 32 + 1)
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
        count = ranks.total(len(examples.targets))
        parameters = [*self.weights, *self.biases]
        order = np.concatenate([rng.permutation(len(examples.targets)) for _ in range(passes)])
        batches = np.array_split(order, passes * count // int(np.clip(count // 100, 8, 64)) + 1)
        means, squares = ([np.zeros_like(p) for p in parameters] for _ in range(2))
        for step, batch in enumerate(batches, 1):
            done = step / (len(batches) + 1)
            now = rate * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
            gradients = _averaged(self.gradients(examples.take(batch)), ranks)
            for value, gradient, mean, square in zip(
                parameters, gradients, means, squares, strict=True
            ):
                mean += (1 - _MOMENTA[0]) * (gradient - mean)
                square += (1 - _MOMENTA[1]) * (gradient**2 - square)
                spread = np.sqrt(square / (1 - _MOMENTA[1] ** step)) + 1e-8
                value -= now * (mean / (1 - _MOMENTA[0] ** step) / spread + _DECAY * value)

    def gradients(self, batch: Examples) -> list[Floats]:
        """The gradients of the batch's mean loss, for the weights and then the biases."""
        *inputs, values = self._layers(batch.codes, self.shown)
        chances = softmax(values.reshape(batch.targets.shape) + batch.offsets, axis=1)
        errors = chances * batch.targets.sum(axis=1, keepdims=True) - batch.targets
        errors = errors.reshape(-1, 1) / np.float32(len(chances))
        of_weights = list[Floats]()
        of_biases = list[Floats]()
        for layer in reversed(range(len(inputs))):
            of_weights.insert(0, errors.T @ inputs[layer])
            of_biases.insert(0, np.ones(len(errors), np.float32) @ errors)
            if layer:
                errors = errors @ self.weights[layer]
                errors *= inputs[layer] > 0
        of_weights[0] *= self.shown / np.float32(CODES_A_DEVIATION)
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


def _averaged(gradients: list[Floats], ranks: Ranks) -> list[Floats]:
    if ranks.size == 1:
        return gradients
    means = ranks.sum(np.concatenate(gradients, axis=None)) / np.float32(ranks.size)
    parts = np.split(means, np.cumsum([gradient.size for gradient in gradients[:-1]]))
    return [part.reshape(own.shape) for part, own in zip(parts, gradients, strict=True)]
