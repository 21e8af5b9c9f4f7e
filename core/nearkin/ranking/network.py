"""The small network that makes one number of a candidate's features."""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats
from nearkin.scoring.part import Part


@dataclass(frozen=True, eq=False)
class Network(Part):
    """Layers with ReLUs between them."""

    kind = "network"
    weights: tuple[Floats, ...]  # each (outputs, inputs)
    biases: tuple[Floats, ...]
    limits: Floats | None = None  # (2, inputs): beyond what it was taught, it would only guess

    def __call__(self, features: Floats) -> Floats:
        """A logit for each candidate, from (features, candidates)."""
        values = features
        if self.limits is not None:
            values = np.maximum(values, self.limits[0, :, None])
            np.minimum(values, self.limits[1, :, None], out=values)
        for layer, (weights, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if layer:
                np.maximum(values, 0, out=values)
            values = weights @ values
            values += bias[:, None]
        return np.asarray(values[0])
