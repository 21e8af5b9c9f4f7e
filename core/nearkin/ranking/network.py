"""The ranker's small multilayer perceptron, which turns a candidate's features into a logit."""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats
from nearkin.kernels.network import add_bias_and_rectify, clipped
from nearkin.scoring.part import Part


@dataclass(frozen=True, eq=False)
class Network(Part):
    """Layers with ReLUs between them."""

    kind = "network"
    weights: tuple[Floats, ...]  # each (outputs, inputs)
    biases: tuple[Floats, ...]
    limits: Floats | None = None  # (2, inputs): inputs are clipped, to avoid extrapolation

    def __call__(self, features: Floats) -> Floats:
        """A logit for each candidate, from (features, candidates)."""
        values = features if self.limits is None else clipped(features, self.limits)
        for weights, bias in zip(self.weights[:-1], self.biases, strict=False):
            values = weights.dot(values)
            add_bias_and_rectify(values, bias)
        return np.asarray(self.weights[-1][0].dot(values) + self.biases[-1])
