from dataclasses import dataclass

import numpy as np

from nearkin import Embedder, Embedding, Graph, Run, hookimpl, option


@dataclass(frozen=True)
class Svd(Embedder):
    """A truncated SVD of the user-item matrix."""

    name = "svd"
    dim: int = option(16, "Length of each vector.", minimum=1, search=(4, 128))

    def fit(self, graph: Graph, run: Run) -> Embedding:
        from sklearn.utils.extmath import randomized_svd  # slow imports go here

        seed = int(run.rng.integers(2**32))
        ones = graph.matrix.sign()  # (users, items)
        found = randomized_svd(ones, self.dim, random_state=seed)[2].T
        keys = np.pad(found, ((0, 0), (0, self.dim - found.shape[1])))  # a tiny graph has fewer
        return Embedding(queries=ones @ keys, keys=keys)


@hookimpl
def embedders() -> list[type[Embedder]]:
    return [Svd]
