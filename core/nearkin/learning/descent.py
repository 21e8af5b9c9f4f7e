"""Fits the ranker's network: a softmax over each list's candidates, by AdamW."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

from nearkin.arrays import Floats, Mask, Rows
from nearkin.scoring.network import Network

_WIDTHS = 64, 32, 1
_DECAY = 0.05
_MOMENTA = 0.9, 0.99
_WARM_UP = 0.15  # of a cycle


class Examples(NamedTuple):
    features: NDArray[np.float16]  # (lists, candidates, features)
    offsets: Floats  # (lists, candidates): the log of how many candidates each stands for
    targets: Floats  # (lists, candidates)

    def take(self, lists: Rows | slice) -> "Examples":
        return Examples(self.features[lists], self.offsets[lists], self.targets[lists])


@dataclass
class Learner:
    """Its layers see standardised features. A feature that is hidden has its mean."""

    mean: Floats
    scale: Floats  # 0 for a feature that never varied
    weights: list[Floats]
    biases: list[Floats]

    @classmethod
    def of(cls, examples: Examples, rng: np.random.Generator) -> "Learner":
        some = examples.take(slice(None, None, len(examples.targets) // 2000 + 1))
        sample = some.features[np.isfinite(some.offsets)].astype(np.float32)
        mean, deviation = (
            sample.mean(axis=0, dtype=np.float64),
            sample.std(axis=0, dtype=np.float64),
        )
        scale = np.where(deviation > 1e-6, 1 / np.maximum(deviation, 1e-6), 0)
        weights = [
            rng.uniform(-1, 1, (outputs, inputs)).astype(np.float32) / np.float32(inputs**0.5)
            for inputs, outputs in pairwise((len(mean), *_WIDTHS))
        ]
        biases = [np.zeros(width, np.float32) for width in _WIDTHS]
        return cls(mean.astype(np.float32), scale.astype(np.float32), weights, biases)

    def network(self, shown: Mask | None = None) -> Network:
        """For features as they come, all of them or only some."""
        first = self.weights[0] * self.scale
        columns = slice(None) if shown is None else shown
        bias = self.biases[0] - first[:, columns] @ self.mean[columns]
        first = np.ascontiguousarray(first[:, columns])
        return Network((first, *self.weights[1:]), (bias, *self.biases[1:]))

    def losses(self, examples: Examples, shown: Mask) -> Floats:
        """Each list's, if only these features were shown."""
        features = examples.features[:, :, shown].astype(np.float32).transpose(0, 2, 1)
        logs = log_softmax(self.network(shown)(features) + examples.offsets, axis=1)
        return np.asarray(-np.sum(examples.targets * np.maximum(logs, -1e4), axis=1))

    def descend(
        self, examples: Examples, passes: int, rate: float, rng: np.random.Generator
    ) -> None:
        """One cycle, in which the rate rises to `rate` and falls to nothing."""
        count, parameters = len(examples.targets), [*self.weights, *self.biases]
        order = np.concatenate([rng.permutation(count) for _ in range(passes)])
        batches = np.array_split(order, len(order) // int(np.clip(count // 100, 8, 64)) + 1)
        means, squares = ([np.zeros_like(p) for p in parameters] for _ in range(2))
        for step, batch in enumerate(batches, 1):
            done = step / (len(batches) + 1)
            now = rate * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
            gradients = self.gradients(examples.take(batch))
            for value, gradient, mean, square in zip(
                parameters, gradients, means, squares, strict=True
            ):
                mean += (1 - _MOMENTA[0]) * (gradient - mean)
                square += (1 - _MOMENTA[1]) * (gradient**2 - square)
                spread = np.sqrt(square / (1 - _MOMENTA[1] ** step)) + 1e-8
                value -= now * (mean / (1 - _MOMENTA[0] ** step) / spread + _DECAY * value)

    def gradients(self, batch: Examples) -> list[Floats]:
        """Of the mean loss, for the weights and then the biases."""
        values: Floats = batch.features.reshape(-1, len(self.mean)).astype(np.float32)
        values -= self.mean
        values *= self.scale
        inputs = []
        for layer, (weights, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            inputs.append(np.maximum(values, 0, out=values) if layer else values)
            values = inputs[-1] @ weights.T
            values += bias
        chances = softmax(values.reshape(batch.targets.shape) + batch.offsets, axis=1)
        errors = chances * batch.targets.sum(axis=1, keepdims=True) - batch.targets
        errors = errors.reshape(-1, 1) / np.float32(len(chances))
        of_weights, of_biases = list[Floats](), list[Floats]()
        for layer in reversed(range(len(inputs))):
            of_weights.insert(0, errors.T @ inputs[layer])
            of_biases.insert(0, np.ones(len(errors), np.float32) @ errors)
            if layer:
                errors = errors @ self.weights[layer]
                errors *= inputs[layer] > 0
        return of_weights + of_biases
