"""Tunes `spectral` by coordinate descent on validation data.

The method takes a truncated SVD (a spectrum) of the degree-normalised user-item matrix. A filter
then weighs the singular vectors, and adds a sparse item-to-item term. The outer loop tries
normalisations, which each cost an SVD. The inner loop tries filters, which are cheap.

The objective, "merit", is a smoother kind of NDCG. A `Trial` measures it for any filter of one
spectrum, on a fixed set of candidates for each validation user. "Rank" is the SVD's.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

from nearkin import Candidates, Validation
from nearkin_plugins.embedders.spectral.filter import Filter
from nearkin_plugins.embedders.spectral.graph_stats import GraphStats
from nearkin_plugins.embedders.spectral.spectrum import Normalisation, Spectra, Spectrum
from nearkin_plugins.embedders.spectral.trial import Trial

T = TypeVar("T", Filter, Normalisation)
Grid = Mapping[str, Sequence[Any]]

SEARCH_RANK = 256  # normalisations are compared at this rank at most
_NEGLIGIBLE = 0.002  # a share of the merit that is not worth a larger model
_TOO_FEW_TO_MATTER = 1 << 17  # floats in the keys: serving fewer is no quicker
_STILL_RISING = 0.99  # if half the rank has under this share of the merit, try a higher rank
_GENTLE_SHARPNESS = 0.5
_NORMALISATIONS: Grid = {
    "item_damping": (0.0, 0.1, 0.2, 0.3, 0.4, 0.5),
    "user_damping": (0.0, 0.2, 0.4, 0.6, 0.8),
    "weight_power": (0.0, 0.5, 1.0),
}
_FILTERS: Grid = {
    "sharpness": (0.0, 0.5, 1.0, 2.0, 4.0, 8.0),
    "sparse_weight": (0.0, 0.1, 0.3, 0.6, 1.0, 2.0, 3.0, 5.0, 10.0, 20.0),
    "leverage": (0.0, 0.5, 1.0, 2.0),
    "popularity": tuple(step / 20 for step in range(-10, 11)),
    "repeat": (0.0, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0),
    "trend": (0.0, 0.15, 0.3, 0.5, 0.75, 1.0, 1.5),
}
_HISTORY_POWERS = (0.0, 0.25, 0.5, 0.75, 1.0)


def given(kind: type[T], options: Mapping[str, Any]) -> T:
    """A `Filter` or `Normalisation` from the options that are set, with defaults for the rest."""
    return kind(**{f.name: options[f.name] for f in fields(kind) if options[f.name] is not None})


@dataclass(frozen=True)
class Tuner:
    """Finds values for the options that are None."""

    options: Mapping[str, Any]
    spectra: Spectra
    validation: Validation

    @property
    def graph_stats(self) -> GraphStats:
        return self.spectra.graph_stats

    def tune(self, rank: int, normalisations: int) -> tuple[Spectrum, Filter]:
        """The best of up to `normalisations` spectra, at up to `rank`, and its best filter."""
        search_rank = min(rank, SEARCH_RANK)
        self.spectra.run.progress("tuning spectral", 0, normalisations)
        trial, filter = self._first(search_rank)
        trial, filter = self._best_normalisation(trial, filter, normalisations)
        filter = self._best_filter(trial, filter)
        if rank > search_rank and (self.options["dim"] or _gains_by_rank(trial, filter)):
            self.spectra.run.progress(f"tuning spectral at rank {rank}")
            trial = self._rival(trial, trial.spectrum.normalisation, rank)
            filter = self._carried_over(trial, replace(filter, dim=rank))
        return trial.spectrum, self._leanest(trial, self._tilted(trial, filter))

    def _first(self, rank: int) -> tuple[Trial, Filter]:
        """A trial of the starting normalisation, and its best filter. This fixes the candidates."""
        spectrum = self.spectra.of(given(Normalisation, self.options), rank)
        filter = replace(given(Filter, self.options), dim=rank)
        graph = self.validation.graph
        for _ in range(2):  # the second time, the candidates come from a sensible filter
            candidates = Candidates.of(self.validation, filter.embed(spectrum, graph))
            trial = Trial(spectrum, candidates, graph)
            filter = self._best_filter(trial, filter)
        return trial, filter

    def _rival(self, trial: Trial, normalisation: Normalisation, rank: int) -> Trial:
        """A trial of another SVD, on the same candidates as `trial`."""
        return Trial(self.spectra.of(normalisation, rank), trial.candidates, self.validation.graph)

    def _best_normalisation(self, best: Trial, filter: Filter, most: int) -> tuple[Trial, Filter]:
        """Hill-climb over the grid of normalisations, trying at most `most` of them."""
        grid = self._open(_NORMALISATIONS)
        tried = {best.spectrum.normalisation}
        while len(tried) < most:
            untried = [n for n in _neighbours(best.spectrum.normalisation, grid) if n not in tried]
            if not untried:
                break
            normalisation = untried[0]
            self.spectra.run.progress("tuning spectral", len(tried), most)
            tried.add(normalisation)
            rival = self._rival(best, normalisation, filter.dim)
            rival_filter = self._carried_over(rival, filter)
            if best.candidates.is_better(rival.merits(rival_filter), best.merits(filter)):
                best = rival
                filter = rival_filter
            del rival
        return best, filter

    def _best_filter(self, trial: Trial, filter: Filter) -> Filter:
        """Tune the filter. History options need new dot products, so they move step by step."""
        grid = self._filter_grid(trial)
        days = _half_lives(self.graph_stats)
        scales = self._open({"history_power": _HISTORY_POWERS, "history_days": [0.0, *days]})
        while True:
            start = _descend(filter, grid, trial)
            filter = start
            step = trial.best(filter, _neighbours(filter, scales))
            while step != filter:
                filter = step
                step = trial.best(filter, _neighbours(filter, scales))
            if filter == start:
                return filter

    def _carried_over(self, trial: Trial, filter: Filter) -> Filter:
        """Retune the cheap options of another spectrum's filter. A zero sparse term stays 0."""
        grid = dict(self._filter_grid(trial))
        if not filter.sparse_weight:
            grid.pop("sparse_weight", None)
        return _descend(filter, grid, trial)

    def _tilted(self, trial: Trial, filter: Filter) -> Filter:
        """Try a gentle slope: a flat filter ignores `cut`, so coordinate descent can get stuck."""
        if filter.sharpness or self.options["sharpness"] is not None:
            return filter
        tilted = self._carried_over(trial, replace(filter, sharpness=_GENTLE_SHARPNESS))
        return trial.best(filter, [tilted])

    def _leanest(self, trial: Trial, filter: Filter) -> Filter:
        """Drop the sparse term and the last dimensions, where they add almost nothing."""
        enough = trial.merit(filter) * (1 - _NEGLIGIBLE)
        # Cutting what seems useless on validation data loses a little on average, so a model
        # that is already small keeps its dimensions.
        dims = [dim for dim in trial.ranks if dim * self.graph_stats.items >= _TOO_FEW_TO_MATTER]
        for name, values in self._open({"sparse_weight": [0.0], "dim": dims}).items():
            leaner = (replace(filter, **{name: value}) for value in values)
            filter = next((lean for lean in leaner if trial.merit(lean) >= enough), filter)
        return filter

    def _filter_grid(self, trial: Trial) -> Grid:
        days = _half_lives(self.graph_stats)
        return self._open({"cut": trial.ranks, **_FILTERS, "trend_days": days})

    def _open(self, grid: Grid) -> Grid:
        """The grid without the options that the user set, or that mean nothing for this data."""
        idle = set()
        if not self.graph_stats.weighted:
            idle |= {"weight_power", "history_power"}
        if not self.graph_stats.days:
            idle.add("trend")
        if not self.validation.include_seen:
            idle.add("repeat")
        return {n: v for n, v in grid.items() if self.options[n] is None and n not in idle}


def _gains_by_rank(trial: Trial, filter: Filter) -> bool:
    """Whether the merit still rises with the rank, so that a higher one is worth a try."""
    halved = replace(filter, dim=-(-filter.dim // 2))
    return trial.merit(halved) < _STILL_RISING * trial.merit(filter)


def _half_lives(graph_stats: GraphStats) -> list[float]:
    """In days, as falling shares of the log's span."""
    return [
        float(f"{graph_stats.days / 2.5**step:.2g}") for step in range(1, 8) if graph_stats.days
    ]


def _neighbours(point: T, grid: Grid) -> Iterator[T]:
    """The points one step away on the grid."""
    for step in (-1, 1):
        for name, values in grid.items():
            place = values.index(getattr(point, name)) + step
            if 0 <= place < len(values):
                yield replace(point, **{name: values[place]})


def _descend(best: Filter, grid: Grid, trial: Trial) -> Filter:
    """Improve one option at a time until none can be."""
    while True:
        start = best
        for name, values in grid.items():
            best = trial.best(best, [replace(best, **{name: value}) for value in values])
        if best == start:
            return best
