"""The `spectral` method."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from nearkin import Cost, Embedder, Embedding, Graph, Run, hookimpl, option
from nearkin_plugins.embedders.spectral.filter import Filter
from nearkin_plugins.embedders.spectral.spectrum import Normalisation, Spectrum
from nearkin_plugins.embedders.spectral.tuning import SEARCH_RANK, Tuner, given


@dataclass(frozen=True)
class Spectral(Embedder):
    """A self-tuning low-pass filter on the spectrum of the user-item matrix, with exact fold-in.

    EASE (Steck, 2019) and GF-CF (Shen et al., 2021) are special cases.
    """

    name = "spectral"
    default_candidate = True
    bipartite_only = True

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
    neighbours: int = option(300, "Entries of that term kept for each item.", minimum=1)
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
        options, seed = self.settings(), int(run.rng.integers(2**32))

        def spectrum_of(normalisation: Normalisation, rank: int) -> Spectrum:
            rng = np.random.default_rng(seed)  # the same each time, so that rivals compare fairly
            return Spectrum.of(graph, normalisation, rank, self.neighbours, rng)

        if run.validation is None:
            filter = replace(
                given(Filter, options), dim=self.dim or min(Filter.dim, *graph.matrix.shape)
            )
            spectrum = spectrum_of(given(Normalisation, options), filter.dim)
        else:
            tuner = Tuner(options, spectrum_of, run.validation, run.progress)
            spectrum, filter = tuner.tune(self._most_rank(graph), _normalisations_to_try(graph))
        resolved = asdict(spectrum.normalisation) | asdict(filter)
        return replace(filter.embed(spectrum), options=resolved)

    def cost(self, graph: Graph) -> Cost:
        (users, items), pairs, rank = graph.matrix.shape, graph.matrix.nnz, self._most_rank(graph)
        ranks = rank + _normalisations_to_try(graph) * min(rank, SEARCH_RANK)
        return Cost(
            seconds=5e-8 * pairs * ranks,
            memory=4 * rank * (users + 4 * items) + 24 * min(self.neighbours * items, 60 * pairs),
            remedy="Lower the options dim and neighbours, or use --transform min-counts.",
        )

    def _most_rank(self, graph: Graph) -> int:
        """As high as may help, while the vectors stay within about a GiB."""
        fitting = (rank for rank in (1024, 512, 256, 128) if rank * graph.n_nodes <= 2**28)
        return self.dim or min(next(fitting, 64), *graph.matrix.shape)


def _normalisations_to_try(graph: Graph) -> int:
    return int(np.clip(5e6 / graph.matrix.nnz, 3, 10))


@hookimpl
def embedders() -> list[type[Embedder]]:
    return [Spectral]
