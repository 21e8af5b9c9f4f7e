"""The cheap part of `spectral`: the filter that turns an SVD (a `Spectrum`) into an `Embedding`.

For a user's history `x`, in which popular items are damped, the items' scores are

    (x V f Vᵀ + x S) · factor

`V` holds the right singular vectors. `f` is the "gain", or weight, of each: it falls with the
vector's "energy", its squared singular value. `S` is a sparse item-to-item term. `factor` is each
item's own multiplier, from its popularity, its trend and its "leverage": the diagonal of `V f Vᵀ`,
which is how far the item predicts itself.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nearkin import Embedding, Floats, FoldIn, Graph, Neighbours, Rows, Scale
from nearkin_plugins.embedders.spectral.graph_stats import DAY, GraphStats
from nearkin_plugins.embedders.spectral.spectrum import Spectrum

_MOST_LEVERAGE = 0.95  # a cap, since `factor` divides by a power of 1 - leverage
_NEAR_FULL = 4  # the rank counts as full once this multiple of it reaches the item count
_OLD_EVENT = 0.05  # the least that an event counts for in a history, however old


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

    def factor(
        self, spectrum: Spectrum, leverage: Floats, items: Rows | slice = slice(None)
    ) -> Floats:
        """The multiplier of each of these items, from its leverage `V² f`."""
        factor = spectrum.degrees[items] ** (spectrum.normalisation.item_damping + self.popularity)
        factor *= (1 - np.minimum(leverage, _MOST_LEVERAGE)) ** -self.leverage
        if self.trend:
            factor *= spectrum.graph_stats.recent_share(self.trend_days)[items] ** self.trend
        return np.asarray(factor, np.float32)

    def history_scale(self, graph_stats: GraphStats) -> Scale:
        """How a history's items are weighted: by a power of their weight, and by their age."""
        if graph_stats.now is None or not self.history_days:
            return Scale(self.history_power)
        half_life = self.history_days * DAY
        return Scale(self.history_power, half_life=half_life, floor=_OLD_EVENT, now=graph_stats.now)

    def embed(self, spectrum: Spectrum, graph: Graph) -> Embedding:
        """The filtered embedding, with folded-in queries for the users of `graph`."""
        scale = self.history_scale(spectrum.graph_stats)
        rank = min(self.dim, len(spectrum.energies))
        vectors = np.zeros((len(spectrum.vectors), self.dim), np.float32)
        roots = np.sqrt(self.gains(spectrum.energies))[:rank]
        np.multiply(spectrum.vectors[:, :rank], roots, out=vectors[:, :rank])
        factor = self.factor(spectrum, np.einsum("ij,ij->i", vectors, vectors))
        slope = self._slope(spectrum)
        fold_in = FoldIn(vectors * spectrum.damping[:, None] / slope, scale)
        vectors *= factor[:, None]
        vectors *= slope
        neighbours = self._sparse_term(spectrum, factor, scale)
        return Embedding(fold_in.of_all(graph), vectors, neighbours=neighbours, fold_in=(fold_in,))

    def _slope(self, spectrum: Spectrum) -> Floats:
        """(dim,): what the keys are multiplied by and the queries divided by, so no score changes.

        Near full rank, under a flat filter, the keys would be orthogonal, and no item like another.
        There they are weighed by the energies instead, and a cosine is one of shared users.
        """
        energies = spectrum.energies[: self.dim]
        slope = np.ones(self.dim, np.float32)
        gains = np.maximum(self.gains(spectrum.energies)[: self.dim], 1e-12)
        fullness = min(1.0, _NEAR_FULL * float(gains.sum()) / len(spectrum.vectors)) ** 2
        slope[: len(gains)] = np.maximum(energies / energies[0] / gains, 1e-12) ** (fullness / 2)
        return slope

    def _sparse_term(self, spectrum: Spectrum, factor: Floats, scale: Scale) -> Neighbours | None:
        """`S`, with the damping and `factor` folded in. Its diagonal scores a user's own items."""
        if not self.sparse_weight and not self.repeat:
            return None
        term = self.repeat * sparse.eye_array(len(factor), dtype=np.float32, format="csr")
        if self.sparse_weight:
            term = term + self.sparse_weight * spectrum.gram
        term.data *= np.repeat(spectrum.damping, np.diff(term.indptr))
        term.data *= factor[term.indices]
        return Neighbours(term, scale)
