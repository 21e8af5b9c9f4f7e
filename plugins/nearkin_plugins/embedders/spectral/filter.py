"""The cheap part of the method: what is done with a spectrum.

For a history `x`, damped by item, the scores are `(x V f Vᵀ + x S) · factor`: `f` is the gain of
each singular vector, `S` the sparse term, and `factor` each item's own multiplier.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nearkin import Embedding, Floats, FoldIn, Graph, Neighbours, Scale
from nearkin_plugins.embedders.spectral.spectrum import Spectrum

DAY = 86_400.0
_MOST_LEVERAGE = 0.95
_OLD_EVENT = 0.05  # the least that an event counts for in a history, however old
_TREND_PRIOR = 2  # users' worth of average trend that every item starts with


@dataclass(frozen=True)
class Filter:
    """The fields are the method's options of the same names; the defaults serve untuned."""

    dim: int = 128
    cut: int = 16
    sharpness: float = 2.0
    sparse_weight: float = 0.3
    leverage: float = 0.5
    popularity: float = 0.0
    repeat: float = 0.0
    history_power: float = 0.0
    history_days: float = 0.0
    trend: float = 0.0
    trend_days: float = 14.0

    def gains(self, energies: Floats) -> Floats:
        """(rank,): near 1 before `cut`, a half there, and 0 from `dim` on."""
        at_cut = energies[min(self.cut, self.dim, len(energies)) - 1]
        gains = 1 / (1 + (at_cut / energies.astype(np.float64)) ** self.sharpness)
        gains[self.dim :] = 0
        return np.asarray(gains, np.float32)

    def factor(self, spectrum: Spectrum, leverage: Floats, recent_share: Floats) -> Floats:
        """(items,), from each item's leverage `V² f` and its `recent_share`."""
        undamped = spectrum.degrees ** (spectrum.normalisation.item_damping + self.popularity)
        unleveraged = (1 - np.minimum(leverage, _MOST_LEVERAGE)) ** -self.leverage
        return np.asarray(undamped * unleveraged * recent_share**self.trend, np.float32)

    def history_scale(self, graph: Graph) -> Scale:
        if graph.times is None or not self.history_days:
            return Scale(self.history_power)
        half_life, now = self.history_days * DAY, float(graph.times.max())
        return Scale(self.history_power, half_life=half_life, floor=_OLD_EVENT, now=now)

    def embed(self, spectrum: Spectrum) -> Embedding:
        graph, scale = spectrum.graph, self.history_scale(spectrum.graph)
        vectors = (spectrum.vectors * np.sqrt(self.gains(spectrum.energies)))[:, : self.dim]
        leverage = np.einsum("ij,ij->i", vectors, vectors)
        factor = self.factor(spectrum, leverage, recent_share(graph, self.trend_days))
        vectors = np.pad(vectors, ((0, 0), (0, self.dim - vectors.shape[1])))
        fold_in = FoldIn(vectors * spectrum.damping[:, None], scale)
        return Embedding(
            queries=fold_in.of_all(graph),
            keys=vectors * factor[:, None],
            neighbours=self._sparse_term(spectrum, factor, scale),
            fold_in=(fold_in,),
        )

    def _sparse_term(self, spectrum: Spectrum, factor: Floats, scale: Scale) -> Neighbours | None:
        if not self.sparse_weight and not self.repeat:
            return None
        term = self.repeat * sparse.eye_array(len(factor), dtype=np.float32, format="csr")
        if self.sparse_weight:
            term = term + self.sparse_weight * spectrum.gram
        rows = np.repeat(spectrum.damping, np.diff(term.indptr))
        term.data *= rows * factor[term.indices]
        return Neighbours(term, scale)


def recent_share(graph: Graph, days: float) -> Floats:
    """(items,): how recent each item's users are, by a half-life, where the average is 1."""
    if graph.times is None:
        return np.ones(len(graph.items), np.float32)
    recency = np.exp2((graph.times - graph.times.max()) / (days * DAY))
    recent = np.bincount(graph.matrix.indices, recency / recency.mean(), len(graph.items))
    return np.asarray((recent + _TREND_PRIOR) / (graph.popularity + _TREND_PRIOR), np.float32)
