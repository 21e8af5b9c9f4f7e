"""A two-layer MLP that scores a query against a key, in NumPy so that serving needs no torch."""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats
from nearkin.scoring.part import checked_array

_KEYS_AT_ONCE = 512  # few enough to stay in the CPU's cache while each query passes over them


@dataclass(frozen=True, eq=False)
class Mlp:
    """`output · leaky_relu(query @ query_weights + key @ key_weights + hidden_bias)`,
    plus `dot` times `query · key`.
    """

    query_weights: Floats  # (dim, hidden)
    key_weights: Floats  # (dim, hidden)
    hidden_bias: Floats  # (hidden,)
    output: Floats  # (hidden,)
    slope: float = 0.0  # of the activation below zero
    dot: float = 0.0

    def __call__(self, queries: Floats, keys: Floats) -> Floats:
        """Every query against every key: (queries, keys)."""
        from_queries = queries @ self.query_weights + self.hidden_bias
        from_keys = keys @ self.key_weights
        # leaky_relu(q + k) = (1 - slope) * max(k, -q) + slope * k + q. Only the first term needs
        # both sides, so each pair costs one pass over the hidden units.
        scores = np.empty((len(queries), len(keys)), np.float32)
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            block = slice(start, start + _KEYS_AT_ONCE)
            for row, negated_query in enumerate(-from_queries):
                scores[row, block] = np.maximum(from_keys[block], negated_query) @ self.output
        scores *= 1 - self.slope
        scores += self.slope * (from_keys @ self.output)
        scores += (from_queries @ self.output)[:, None]
        return scores + self.dot * queries @ keys.T if self.dot else scores

    def pairs(self, queries: Floats, keys: Floats) -> Floats:
        """Each query against the key beside it."""
        hidden = np.vecmat(queries, self.query_weights) + self.hidden_bias + keys @ self.key_weights
        activations = np.where(hidden > 0, hidden, self.slope * hidden)
        scores = np.vecdot(activations, self.output)
        return np.asarray(scores + self.dot * np.vecdot(queries, keys))

    def checked(self, dim: int) -> "Mlp":
        """A copy with every array as contiguous float32. `ContractError` if one is invalid."""
        output = checked_array("an MLP output", self.output, None)
        return Mlp(
            checked_array("MLP query weights", self.query_weights, dim, len(output)),
            checked_array("MLP key weights", self.key_weights, dim, len(output)),
            checked_array("an MLP bias", self.hidden_bias, len(output)),
            output,
            float(self.slope),
            float(checked_array("an MLP's dot", np.array([self.dot]), 1)[0]),
        )
