"""The small network that makes one number of a candidate's features."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearkin.arrays import Floats
from nearkin.scoring.part import Part, Sizes, checked_array


@dataclass(frozen=True, eq=False)
class Network(Part):
    """Layers with ReLUs between them."""

    kind = "network"
    weights: tuple[Floats, ...]  # each (outputs, inputs)
    biases: tuple[Floats, ...]
    limits: Floats | None = None  # (2, inputs): beyond what it was taught, it would only guess

    def checked(self, sizes: Sizes) -> Self:
        weights = tuple(checked_array("a ranker's weights", w, None, None) for w in self.weights)
        return replace(self, weights=weights)

    def __call__(self, features: Floats) -> Floats:
        """(people, items), from (people, features, items).

        Each person has a product of their own, so a score rounds the same way in any company.
        """
        values = features if self.limits is None else features.clip(*self.limits[:, :, None])
        for layer, (weights, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = weights @ (np.maximum(values, 0, out=values) if layer else values)
            values += bias[:, None]
        return values[:, 0]
