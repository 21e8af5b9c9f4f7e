"""The `spectral` method: recommends by a truncated SVD of the user-item matrix, and tunes itself.

`spectrum.py` normalises the matrix and takes the SVD, which is the costly part. `filter.py` weighs
the singular vectors and adds a sparse item-to-item term, which gives the scores. `tuning.py`
searches the options that the user left unset, and `trial.py` measures each setting for it.

A "lean" fit is tuned only briefly, because a ranker will reorder its results.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from nearkin import (
    Candidates,
    Cost,
    Embedder,
    Embedding,
    Floats,
    Graph,
    Run,
    Spread,
    Validation,
    hookimpl,
    option,
)
from nearkin_plugins.embedders.spectral.filter import Filter
from nearkin_plugins.embedders.spectral.graph_stats import GraphStats
from nearkin_plugins.embedders.spectral.spectrum import Normalisation, Spectra, Spectrum
from nearkin_plugins.embedders.spectral.tuning import SEARCH_RANK, Tuner, given

_FEWEST_NORMALISATIONS = 3  # that tuning may try; each costs an SVD
_USERS_OF_A_LEAN_FIT = 3000  # the most validation users that a lean fit is tuned on
_MANY_PAIRS = 4_000_000  # user-item pairs; with more, an SVD and a sparse term each take seconds


@dataclass(frozen=True)
class Spectral(Embedder):
    """A self-tuning low-pass filter on the spectrum of the user-item matrix, with exact fold-in.

    EASE (Steck, 2019) and GF-CF (Shen et al., 2021) are special cases.
    """

    name = "spectral"
    default_candidate = True
    preference = 1
    bipartite_only = True
    spread = Spread.USERS

    dim: int | None = option(None, "Length of each vector: the rank of the SVD.", minimum=1)
    user_damping: float | None = option(
        None, "Power by which busy users count less.", minimum=0, maximum=1
    )
    item_damping: float | None = option(
        None, "Power by which popular items count less.", minimum=0, maximum=1
    )
    weight_power: float | None = option(
        None, "Power of the weights in the SVD; 0 ignores them.", minimum=0, maximum=1
    )
    cut: int | None = option(None, "The rank at which the filter falls to a half.", minimum=1)
    sharpness: float | None = option(None, "How steeply it falls.", minimum=0, maximum=16)
    sparse_weight: float | None = option(
        None, "Weight of the item-to-item term.", minimum=0, maximum=1000
    )
    neighbours: int | None = option(
        None, "Entries of that term kept for each item; 300, or fewer of many items.", minimum=1
    )
    leverage: float | None = option(
        None, "Corrects for an item explaining itself, as EASE does at 1.", minimum=0, maximum=4
    )
    popularity: float | None = option(
        None, "Power of an item's popularity in its score.", minimum=-1, maximum=1
    )
    repeat: float | None = option(
        None,
        "Weight of a user's own items, where they may be offered again.",
        minimum=0,
        maximum=1000,
    )
    history_power: float | None = option(
        None, "Power of the weights in a history; 0 ignores them.", minimum=0, maximum=1
    )
    history_days: float | None = option(
        None, "Half-life of an event in a history; 0 for none.", minimum=0
    )
    trend: float | None = option(
        None, "Power of an item's recent share in its score.", minimum=0, maximum=4
    )
    trend_days: float | None = option(None, "Half-life of that share.", minimum=1e-9)

    def fit(self, graph: Graph, run: Run) -> Embedding:
        graph_stats = GraphStats.of(graph, run.ranks)
        neighbours = self._neighbours(graph_stats.items)
        spectra = Spectra(graph_stats, neighbours, int(run.rng.integers(2**32)), run)
        saved = run.checkpoint and run.checkpoint.load()
        if saved:
            run.progress("resuming spectral after its tuning")
            spectrum, filter = _as_given(json.loads(saved["options"].item()), spectra)
        elif run.validation is None:
            spectrum, filter = _as_given(self.settings(), spectra)
        else:
            spectrum, filter = self._tuned(spectra, run.validation)

        resolved = asdict(spectrum.normalisation) | asdict(filter) | {"neighbours": neighbours}
        if run.checkpoint and run.validation:
            run.checkpoint.save({"options": np.array(json.dumps(resolved))})
        return replace(filter.embed(spectrum, graph), options=resolved)

    def _tuned(self, spectra: Spectra, validation: Validation) -> tuple[Spectrum, Filter]:
        graph_stats = spectra.graph_stats
        options = self.settings()
        normalisations = _normalisations_to_try(graph_stats.pairs)
        users = validation.ranks.total(len(validation.users))
        if spectra.run.is_lean and users > _USERS_OF_A_LEAN_FIT:
            validation = replace(validation, users=validation.first(_USERS_OF_A_LEAN_FIT))
            normalisations = _FEWEST_NORMALISATIONS
        if spectra.run.is_lean and graph_stats.pairs > _MANY_PAIRS:
            normalisations = 1
            options["sparse_weight"] = self.sparse_weight or 0.0  # the ranker has such a table
        tuner = Tuner(options, spectra, Candidates.narrowed(validation))
        return tuner.tune(self._most_rank(graph_stats.users, graph_stats.items), normalisations)

    def cost(self, graph: Graph) -> Cost:
        users, items = graph.matrix.shape
        pairs = graph.matrix.nnz
        rank = self._most_rank(users, items)
        tries = _normalisations_to_try(pairs)
        ranks = [min(rank, SEARCH_RANK)] * tries + [rank] * (rank > SEARCH_RANK)
        # Each SVD takes time for its sparse products, by pairs, and for its dense ones, by rank
        # squared. The bytes are those of the float32 vectors, the matrix and the sparse term.
        return Cost(
            seconds=sum(
                pairs * (1e-8 * r + 4e-7) + 6e-10 * min(users, items) * r**2 for r in ranks
            ),
            memory=4 * rank * (users + 5 * items)
            + 24 * pairs
            + 24 * min(self._neighbours(items) * items, 60 * pairs),
            remedy="Lower the options dim and neighbours, or use --transform min-counts.",
        )

    def _most_rank(self, users: int, items: int) -> int:
        """The highest rank to try: `dim`, or up to 1024 while the vectors fit in half a GiB."""
        fitting = (rank for rank in (1024, 512, 256) if rank * (users + items) <= 2**27)
        return self.dim or min(next(fitting, 128), users, items)

    def _neighbours(self, items: int) -> int:
        """Entries for each item in the sparse term: by default 20 to 300, for about 5e7 in all."""
        return self.neighbours or int(np.clip(5e7 // items, 20, 300))


def _as_given(options: Mapping[str, Any], spectra: Spectra) -> tuple[Spectrum, Filter]:
    """Without tuning: an option that is not set gets its default."""
    graph_stats = spectra.graph_stats
    dim = options["dim"] or min(Filter.dim, graph_stats.users, graph_stats.items)
    normalisation = given(Normalisation, options)
    spectrum = spectra.of(normalisation, dim, _start(normalisation, dim, spectra.run))
    return spectrum, replace(given(Filter, options), dim=dim)


def _start(normalisation: Normalisation, dim: int, run: Run) -> Floats | None:
    """A warm start for the SVD: the earlier fit's vectors, if normalisation and `dim` match."""
    earlier = run.earlier
    shape = asdict(normalisation) | {"dim": dim}
    start = None
    if earlier is not None and shape.items() <= earlier.options.items():
        start = earlier.fold_in_vectors()
    return run.ranks.agreed(start)


def _normalisations_to_try(pairs: int) -> int:
    """Up to 10, and fewer for a matrix of many user-item pairs, whose SVDs take longer."""
    return int(np.clip(5e6 / pairs, _FEWEST_NORMALISATIONS, 10))


@hookimpl
def embedders() -> list[type[Embedder]]:
    return [Spectral]
