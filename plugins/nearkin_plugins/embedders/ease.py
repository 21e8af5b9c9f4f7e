"""The `ease` method: the closed-form item-to-item regression, as vectors plus a remainder.

The vector index needs embeddings, which EASE does not have. So its item-to-item matrix is split:
the leading directions become user and item vectors, and the rest is a second term of the score.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from nearkin import (
    Candidates,
    Cost,
    Embedder,
    Embedding,
    Factored,
    Floats,
    FoldIn,
    Graph,
    Run,
    Validation,
    hookimpl,
    option,
)

_DIM = 64  # leading directions that become the vectors
_BLOCK = 1024  # items whose leverage is computed at a time
_SMALL_SIDE = 2048  # if the users or the items are at most so many, `auto` skips the method
_USUAL_PENALTY = 4.0  # where tuning starts, and the value without tuning
_TUNING_USERS = 2000  # validation users on whom the settings are compared
_POPULARITIES = tuple(step / 20 for step in range(-6, 7))  # the powers that tuning tries


@dataclass(frozen=True)
class Ease(Embedder):
    """A ridge regression of each item on all the others (Steck, 2019), of full rank.

    It inverts a matrix as wide as the users or the items, whichever are fewer, and keeps it.
    """

    name = "ease"
    default_candidate = True
    bipartite_only = True

    penalty: float | None = option(
        None, "The ridge, as a multiple of the mean eigenvalue.", minimum=0.01, maximum=1e6
    )
    popularity: float | None = option(
        None, "Power of an item's popularity in its score.", minimum=-1, maximum=1
    )
    user_damping: float = option(
        0.25, "Power by which busy users count less.", minimum=0, maximum=1
    )
    item_damping: float = option(
        0.15, "Power by which popular items count less.", minimum=0, maximum=1
    )

    def fit(self, graph: Graph, run: Run) -> Embedding:
        penalty = self.penalty or _USUAL_PENALTY
        hat = self._hat(graph, penalty, run)
        popularity = self.popularity or 0.0
        if run.validation is not None and None in (self.penalty, self.popularity):
            hat, popularity = self._tuned(hat, run.validation, run)
        options = {"penalty": hat.penalty, "popularity": popularity}
        return replace(self._embed(graph, hat, popularity), options=options)

    def cost(self, graph: Graph) -> Cost | None:
        """The time of all the fits, and the memory of the dense Gram matrix and the rest.

        The bytes are 24 for each cell of that matrix, 64 for each user-item pair, and 12 for each
        number of the vectors.
        """
        if (side := min(graph.matrix.shape)) <= _SMALL_SIDE:
            return None  # `auto` skips it: at so low a rank, `spectral` does nearly as well
        return Cost(
            seconds=_seconds_a_fit(graph) * (_fits(graph) + 3),  # + 3 for scoring its lists
            memory=24 * side**2 + 64 * graph.matrix.nnz + 12 * _DIM * graph.n_nodes,
            remedy="Use --transform min-counts, or the method spectral.",
        )

    def _tuned(self, best: "_Hat", validation: Validation, run: Run) -> tuple["_Hat", float]:
        """Tune the penalty by doubling or halving it while that helps, and the popularity power.

        The popularity power only rescales the scores, so it needs no new fit.
        """
        graph = validation.graph
        validation = replace(validation, users=validation.first(_TUNING_USERS))
        pool = Candidates.of(validation, self._embed(graph, best, 0))
        degrees = np.maximum(graph.popularity, 1)[pool.items]
        powers = _POPULARITIES if self.popularity is None else [self.popularity]

        def judged(scores: Floats) -> tuple[float, float]:
            return max((pool.merit(scores * degrees**power), power) for power in powers)

        merit, power = judged(pool.own_scores)
        step = 2.0
        for tried in range(1, _fits(graph) if self.penalty is None else 0):
            run.progress("tuning ease", tried, _fits(graph))
            rival = self._hat(graph, step * best.penalty, run)
            rival_scores = pool.scores(self._embed(graph, rival, 0), validation)
            rival_merit, rival_power = judged(rival_scores)
            if rival_merit > merit:
                best = rival
                merit = rival_merit
                power = rival_power
            elif tried == 1:
                step = 1 / step
            else:
                break
        return best, power

    def _hat(self, graph: Graph, penalty: float, run: Run) -> "_Hat":
        """Solve the regression, on a binary matrix with busy users and popular items damped."""
        users = np.maximum(np.diff(graph.matrix.indptr), 1) ** -self.user_damping
        items = np.maximum(graph.popularity, 1) ** -self.item_damping
        damped = graph.matrix.astype(bool) * users[:, None] * items
        return _Hat.of(sparse.csr_array(damped, dtype=np.float32), penalty, run.rng)

    def _embed(self, graph: Graph, hat: "_Hat", popularity: float) -> Embedding:
        """Turn the hat matrix into vectors and the remainder term, with popularity weighed in.

        Dividing by `1 - leverage` gives what a regression that leaves the item out would, which is
        EASE's zero diagonal.
        """
        degrees = np.maximum(graph.popularity, 1)[:, None]
        before = degrees**-self.item_damping
        after = degrees ** (self.item_damping + popularity) / (1 - hat.leverage[:, None])
        fold_in = FoldIn(before * hat.vectors)
        rest = Factored((hat.outer * before).tocsr(), hat.inner, (hat.outer * after).tocsr())
        queries = fold_in.of_all(graph)
        keys = after * hat.vectors
        return Embedding(queries, keys, fold_in=(fold_in,), signals=(rest,))


def _seconds_a_fit(graph: Graph) -> float:
    """The estimated time for the Gram matrix, its inverse, and the tuning users' lists."""
    (users, items) = graph.matrix.shape
    pairs = graph.matrix.nnz
    side = min(users, items)
    degrees = np.diff(graph.matrix.indptr)
    products = np.square(graph.popularity if users < items else degrees, dtype=float).sum()
    rows_read = min(side, (products if users < items else pairs) / users)
    lists = _TUNING_USERS * (side * rows_read + pairs)
    # Seconds for each multiplication of the sparse Gram product, of the inverse, and of the lists.
    return float(3e-9 * products + 3e-11 * side**3 + 3e-10 * lists)


def _fits(graph: Graph) -> int:
    """How many penalties to try: as many as fit in an estimated 12 seconds, from 1 to 5."""
    return int(np.clip(12 / _seconds_a_fit(graph), 1, 5))


@dataclass(frozen=True, eq=False)
class _Hat:
    """The hat matrix `XᵀX (XᵀX + λ)⁻¹`, as `vectors @ vectors.T + outer @ inner @ outer.T`.

    The vectors are its leading directions, which serve the index, similar items and new items.
    """

    penalty: float
    vectors: Floats  # (items, dim)
    outer: sparse.csr_array  # (items, the smaller side)
    inner: Floats
    leverage: Floats  # (items,): its diagonal

    @classmethod
    def of(cls, x: sparse.csr_array, penalty: float, rng: np.random.Generator) -> "_Hat":
        by_users = x.shape[0] < x.shape[1]
        items = x.shape[1]
        gram = (x @ x.T if by_users else x.T @ x).toarray(order="C")
        ridge = np.float32(penalty * gram.diagonal().mean())
        energies, directions = _leading(gram, rng)
        inner = _inverse(gram, ridge)
        if by_users:  # the same matrix is Xᵀ (X Xᵀ + λ)⁻¹ X
            outer = x.T.tocsr()
            gains = 1 / (energies + ridge)
        else:  # and I − λ (XᵀX + λ)⁻¹
            outer = sparse.eye_array(items, dtype=np.float32, format="csr")
            gains = energies / (energies + ridge)
            inner *= -ridge
            inner[np.diag_indices(items)] += 1
        blocks = (outer[top : top + _BLOCK] for top in range(0, items, _BLOCK))
        leverage = np.concatenate([(block * (block @ inner)).sum(axis=1) for block in blocks])
        directions *= np.sqrt(gains)
        inner -= directions @ directions.T
        return cls(penalty, outer @ directions, outer, inner, leverage)


def _leading(gram: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Approximate top eigenvalues and eigenvectors. Their error does not affect any score."""
    basis = rng.standard_normal((len(gram), min(_DIM, len(gram))), np.float32)
    for _ in range(4):
        basis = np.linalg.qr(gram @ basis)[0]
    energies, rotation = np.linalg.eigh(basis.T @ gram @ basis)
    return np.maximum(energies, 0), basis @ rotation


def _inverse(gram: Floats, ridge: np.float32) -> Floats:
    """The inverse of `gram + ridge * I`, by Cholesky. It overwrites `gram`."""
    from scipy.linalg import lapack

    gram[np.diag_indices_from(gram)] += ridge
    upper = lapack.spotri(lapack.spotrf(gram.T, overwrite_a=True)[0], overwrite_c=True)[0]
    upper += np.tril(upper.T, -1)
    return np.asarray(upper.T)


@hookimpl
def embedders() -> list[type[Embedder]]:
    return [Ease]
