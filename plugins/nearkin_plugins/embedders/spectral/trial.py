"""Judges a filter in milliseconds, by scoring candidates through bands of the spectrum."""

from functools import cache

import numpy as np

from nearkin import Candidates, Floats, Scale
from nearkin_plugins.embedders.spectral.filter import Filter, recent_share
from nearkin_plugins.embedders.spectral.spectrum import Spectrum


def _band_edges(rank: int) -> list[int]:
    """0, 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on, ending with the rank."""
    edges = {step << shift for shift in range(rank.bit_length()) for step in (1, 3)}
    return [0, *sorted(edge for edge in edges if edge < rank), rank]


class Trial:
    """Treats the gain as constant within a band, so that the dot products are taken only once."""

    def __init__(self, spectrum: Spectrum, candidates: Candidates) -> None:
        self.spectrum, self.candidates = spectrum, candidates
        self._edges = _band_edges(len(spectrum.energies))
        self.ranks = self._edges[1:]
        self._merits: dict[Filter, float] = {}
        self._squares = np.add.reduceat(spectrum.vectors**2, self._edges[:-1], axis=1)
        self._recent_share = cache(lambda days: recent_share(spectrum.graph, days))
        self._parts_by_scale: dict[Scale, Floats] = {}

    def merit(self, filter: Filter) -> float:
        if filter not in self._merits:
            self._merits[filter] = self.candidates.merit(self.scores(filter))
        return self._merits[filter]

    def scores(self, filter: Filter) -> Floats:
        """(users, candidates)"""
        gains = np.add.reduceat(filter.gains(self.spectrum.energies), self._edges[:-1])
        gains /= np.diff(self._edges)
        share = self._recent_share(filter.trend_days)
        factor = filter.factor(self.spectrum, self._squares @ gains, share)
        weights = np.array([*gains, filter.sparse_weight, filter.repeat], np.float32)
        scale = filter.history_scale(self.spectrum.graph)
        if scale not in self._parts_by_scale:
            latest = dict(list(self._parts_by_scale.items())[-3:])
            self._parts_by_scale = latest | {scale: self._parts(scale)}
        scores = np.tensordot(weights, self._parts_by_scale[scale], 1)
        return np.asarray(scores * factor[self.candidates.items])

    def _parts(self, scale: Scale) -> Floats:
        """(bands + 2, users, candidates): each band's score, the sparse term, and the history."""
        spectrum, candidates = self.spectrum, self.candidates
        histories = spectrum.graph.scaled(scale, candidates.users)
        histories.data *= spectrum.damping[histories.indices]
        queries = histories @ spectrum.vectors
        parts = np.empty((len(self._edges) + 1, *candidates.items.shape), np.float32)
        bands = np.repeat(np.eye(len(self._edges) - 1, dtype=np.float32), np.diff(self._edges), 1)
        for user, items in enumerate(candidates.items):
            parts[:-2, user] = (bands * queries[user]) @ spectrum.vectors[items].T
        parts[-2] = candidates.pick(histories, spectrum.gram)
        parts[-1] = candidates.pick(histories)
        return parts
