"""Measures a setting of `spectral` on validation data in milliseconds, for `tuning.py`.

Tuning compares many filters on one SVD (a `Spectrum`). A `Filter` is the options that turn the SVD
into scores. For a user's weighted history `x`, item `i` scores

    factor[i] * (Σ_k gain[k] * (x V)[k] * V[i, k] + sparse_weight * (x S)[i] + repeat * x[i])

`V` holds the singular vectors, and `S` is a sparse item-to-item table. The filter gives each vector
a "gain", or weight, from its "energy", the squared singular value. It gives each item a "factor",
from its popularity, its trend, and how far it predicts itself (its leverage).

Building an embedding for each filter would be slow. So only a fixed set of candidates is scored for
each user, and the sum over `k` is taken beforehand within each "band", a run of adjacent singular
vectors. A filter then only weighs the bands. The result is its "merit", a smoother kind of NDCG.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from scipy import sparse

from nearkin import Candidates, Floats, Graph, Scale
from nearkin_plugins.embedders.spectral.filter import Filter
from nearkin_plugins.embedders.spectral.spectrum import Spectrum

_KEPT_SCALES = 4  # weightings of the history whose terms stay cached


class Trial:
    """Measures filters on one spectrum. It is approximate: a band's vectors share a mean gain."""

    def __init__(self, spectrum: Spectrum, candidates: Candidates, graph: Graph) -> None:
        """`graph` holds the candidates' users."""
        self.spectrum = spectrum
        self.candidates = candidates
        self._graph = graph
        self.ranks = _band_ends(len(spectrum.energies))  # the SVD's rank at each band's end
        widths = np.diff(self.ranks, prepend=0)
        self._bands = np.repeat(np.eye(len(widths), dtype=np.float32), widths, 1)  # (bands, rank)
        self._items, self._places = np.unique(candidates.items, return_inverse=True)
        # (distinct candidates, bands): times the gains, this gives each item's leverage.
        self._squares = spectrum.vectors[self._items] ** 2 @ self._bands.T
        self._merits: dict[Filter, float] = {}
        self._terms: dict[Scale, _Terms] = {}

    def merit(self, filter: Filter) -> float:
        """The filter's merit over all validation users. Higher is better."""
        if filter not in self._merits:
            self._merits[filter] = self.candidates.merit(self.scores(filter))
        return self._merits[filter]

    def merits(self, filter: Filter) -> Floats:
        """(users,): each validation user's merit under this filter."""
        return self.candidates.merits(self.scores(filter))

    def best(self, current: Filter, rivals: Iterable[Filter]) -> Filter:
        """The best of the rivals, if it beats the current filter by more than chance."""
        rival = max([current, *rivals], key=self.merit)
        if rival != current and self.candidates.is_better(self.merits(rival), self.merits(current)):
            return rival
        return current

    def scores(self, filter: Filter) -> Floats:
        """(users, candidates): the scores under this filter."""
        spectrum = self.spectrum
        terms = self._terms_for(filter.history_scale(spectrum.graph_stats))
        gains = self._bands @ filter.gains(spectrum.energies) / self._bands.sum(axis=1)
        factor = filter.factor(spectrum, self._squares @ gains, self._items)
        scores = factor.take(self._places, mode="clip")  # this mode checks no bounds
        scores *= terms.summed(gains, filter.sparse_weight, filter.repeat)
        return scores

    def _terms_for(self, scale: Scale) -> "_Terms":
        """The terms for this weighting of the history, from a least-recently-used cache."""
        terms = self._terms.pop(scale, None)
        if terms is None:
            histories = self._graph.scaled(scale, self.candidates.users)
            terms = _Terms(self.spectrum, self.candidates, self._bands, histories)
        self._terms[scale] = terms
        if len(self._terms) > _KEPT_SCALES:
            del self._terms[next(iter(self._terms))]
        return self._terms[scale]


class _Terms:
    """The three terms of the candidates' scores, for one weighting (`Scale`) of the history.

    `bands` is (bands, users, candidates): each band's part of the sum over the singular vectors.
    """

    def __init__(
        self, spectrum: Spectrum, candidates: Candidates, bands: Floats, histories: sparse.csr_array
    ) -> None:
        self._spectrum = spectrum
        self._candidates = candidates
        self._histories = histories
        self._histories.data *= spectrum.damping[self._histories.indices]
        queries = self._histories @ spectrum.vectors
        self.bands = np.empty((len(bands), *candidates.items.shape), np.float32)
        for user, items in enumerate(candidates.items):
            self.bands[:, user] = (bands * queries[user]) @ spectrum.vectors[items].T
        self._filtered: tuple[bytes, Floats] | None = None
        self._summed: tuple[tuple[bytes, float, float], Floats] | None = None

    def summed(self, gains: Floats, sparse_weight: float, repeat: float) -> Floats:
        """The scores before the items' factors. Cached, as tuning changes one option at a time."""
        if self._filtered is None or self._filtered[0] != gains.tobytes():
            self._filtered = gains.tobytes(), np.tensordot(gains, self.bands, 1)
        key = gains.tobytes(), sparse_weight, repeat
        if self._summed is None or self._summed[0] != key:
            total = self._filtered[1]
            if sparse_weight:
                total = total + sparse_weight * self.neighbours
            if repeat:
                total = total + repeat * self.own
            self._summed = key, total
        return self._summed[1]

    @cached_property
    def neighbours(self) -> Floats:
        """(users, candidates): the item-to-item term, `x S`."""
        return self._candidates.pick(self._histories, self._spectrum.gram)

    @cached_property
    def own(self) -> Floats:
        """(users, candidates): each candidate's weight in the user's own history, `x`."""
        return self._candidates.pick(self._histories)


def _band_ends(rank: int) -> list[int]:
    """1, 2, 3, 4, 6, 8, 12, 16, 24 and so on, ending with the rank."""
    ends = {step << shift for shift in range(rank.bit_length()) for step in (1, 3)}
    return [*sorted(end for end in ends if end < rank), rank]
