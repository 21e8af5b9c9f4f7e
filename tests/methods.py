"""Methods that fit at once, for tests of all that surrounds a fit."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from nearkin import Embedder, Embedding, Mlp, Neighbours, Scale, WarmStart, option


@dataclass(frozen=True)
class Svd(Embedder):
    """A truncated SVD in a basis that depends on the seed, with any of the three scorers."""

    name = "svd"
    dim: int = option(6, "Length of each vector.")
    scorer: str = option("dot", "How it scores.", choices=("dot", "neighbours", "mlp"))

    def fit(self, graph, run):
        dense, rng, dim = graph.matrix.toarray(), run.rng, self.dim
        basis = np.linalg.qr(rng.normal(size=(dim, dim)))[0]
        keys = np.linalg.svd(dense, full_matrices=False)[2][:dim].T @ basis
        queries = dense @ keys
        warm = WarmStart(np.vstack([queries, keys]), {"../basis": basis})
        embedding = Embedding(queries, keys, bias=1e-4 * graph.popularity, warm=warm)
        if self.scorer == "neighbours":
            together = sparse.csr_array(dense.T @ dense / (20 * graph.popularity))
            scale = Scale(power=0.5, half_life=3e6, now=1.708e9)
            return replace(embedding, neighbours=Neighbours(together, scale))
        if self.scorer == "mlp":
            shapes = (dim, 5), (dim, 5), 5, 5
            return replace(embedding, mlp=Mlp(*(rng.normal(size=s) for s in shapes), slope=0.1))
        return embedding
