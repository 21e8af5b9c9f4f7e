"""A soft low-pass filter on the spectrum of the normalised user-item matrix."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nearkin import Embedder, Embedding, FoldIn, Graph, Run, Scale, hookimpl, option
from nearkin_plugins.linear.svd import right_singular


@dataclass(frozen=True)
class Spectral(Embedder):
    """A low-pass filter that holds EASE (Steck, 2019) and GF-CF (Shen et al., 2021)."""

    name = "spectral"
    bipartite_only = True
    dim: int = option(128, "Length of each vector.", minimum=1)
    cut: int = option(16, "The rank at which the filter falls to a half.", minimum=1)

    def fit(self, graph: Graph, run: Run) -> Embedding:
        ones = graph.scaled(Scale(power=0))
        users, items = ones.sum(axis=1) ** -0.25, graph.popularity**-0.2
        normalised = sparse.diags_array(users) @ ones @ sparse.diags_array(items)
        values, vectors = right_singular(normalised, self.dim, run.rng)
        gain = 1 / (1 + (values[min(self.cut, len(values) - 1)] / values) ** 8)
        vectors = vectors * np.sqrt(gain)
        fold_in = FoldIn(vectors * items[:, None])
        return Embedding(fold_in.of_all(graph), vectors / items[:, None], fold_in=(fold_in,))


@hookimpl
def embedders() -> list[type[Embedder]]:
    return [Spectral]
