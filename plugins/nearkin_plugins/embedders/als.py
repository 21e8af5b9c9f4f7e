"""The method `als`: weighted matrix factorisation of the user-item matrix.

Every user-item pair is fitted: a pair with an event to 1, with extra confidence, and any other to
0. `kernels/least_squares.py` solves for one side's vectors at a time. If `confidence` or
`regularisation` is unset, it is tuned on validation data.
"""

from dataclasses import dataclass, replace

import numpy as np

from nearkin import (
    Cost,
    Embedder,
    Embedding,
    Floats,
    Graph,
    Run,
    Scale,
    Validation,
    hookimpl,
    option,
)

_TUNED = ("regularisation", "confidence")  # options, in the order in which they are tuned
_TRIAL_EPOCHS = 3  # a trial of other options starts from the best fit so far
_SETTLED = 0.1  # a warm start stops once an epoch changes the scores by less than this share
_SAMPLE = 300  # the most users, and items, whose scores measure that change


@dataclass(frozen=True)
class Als(Embedder):
    """Alternating least squares for implicit feedback (Hu, Koren and Volinsky, 2008)."""

    name = "als"
    default_candidate = True
    bipartite_only = True

    dim: int | None = option(
        None, "Length of each vector; by default, by the data's size.", minimum=1, search=(16, 256)
    )
    epochs: int = option(8, "Passes over users and items.", minimum=1)
    confidence: float | None = option(
        None, "How much more a pair counts than a gap.", minimum=0, maximum=1e6
    )
    regularisation: float | None = option(
        None, "Penalty on the vectors; at 1, about the level of noise.", minimum=0.001, maximum=1000
    )

    def fit(self, graph: Graph, run: Run) -> Embedding:
        density = graph.matrix.nnz / len(graph.users) / len(graph.items)
        # Fill in the unset options. The sparser the matrix, the more its few pairs count.
        best = replace(
            self,
            dim=self._dim(graph),
            confidence=round(0.5 / density**0.5, 1) if self.confidence is None else self.confidence,
            regularisation=self.regularisation or 1.0,
        )
        embedding = best._factorise(graph, run, best._warm_start(run), until_settled=True)
        if run.validation is None:
            return embedding
        unset = [name for name in _TUNED if getattr(self, name) is None]
        return best._tuned(embedding, unset, run.validation, run)

    def _tuned(
        self, embedding: Embedding, names: list[str], validation: Validation, run: Run
    ) -> Embedding:
        """Tune these options, one at a time, by doubling or halving. `embedding` is the start."""
        best = self
        quality = validation(embedding)
        fits_left = _fit_budget(validation.graph) - 1
        for name in names:
            for factor in (2.0, 0.5):  # go on in the first direction that helps
                start = best
                while fits_left:
                    trial = replace(best, **{name: factor * getattr(best, name)})
                    brief = replace(trial, epochs=min(self.epochs, _TRIAL_EPOCHS))
                    trial_embedding = brief._factorise(validation.graph, run, embedding.keys)
                    fits_left -= 1
                    trial_quality = validation(trial_embedding)
                    if trial_quality <= quality:
                        break
                    best = trial
                    embedding = trial_embedding
                    quality = trial_quality
                if best is not start:
                    break
        return replace(embedding, options=best.settings())

    def cost(self, graph: Graph) -> Cost:
        """Time grows with pairs × dim × epochs, for each of the fits that tuning may make."""
        work = self._dim(graph) * self.epochs * graph.matrix.nnz
        # 12 bytes for each number of the vectors and 24 for each pair; 8 ns for a unit of `work`.
        memory = 12 * self._dim(graph) * graph.n_nodes + 24 * graph.matrix.nnz
        return Cost(seconds=8e-9 * work * _fit_budget(graph), memory=memory)

    def _dim(self, graph: Graph) -> int:
        """The option `dim`, or else a length that suits the number of user-item pairs."""
        return self.dim or (32 if graph.matrix.nnz < 200_000 else 128)

    def _factorise(
        self, graph: Graph, run: Run, start: Floats | None, *, until_settled: bool = False
    ) -> Embedding:
        """Run the epochs of ALS, from the item vectors `start` or else from noise.

        With both `start` and `until_settled`, stop early once the scores hardly change.
        """
        from nearkin_plugins.kernels.least_squares import solve_rows

        assert self.confidence is not None
        assert self.regularisation is not None
        by_user = graph.scaled(Scale(log=True))
        by_user.data *= self.confidence / by_user.data.mean()
        by_item = by_user.T.tocsr()
        # A random matrix with this many entries has singular values of about `noise`.
        noise = (graph.matrix.nnz**2 / len(graph.users) / len(graph.items)) ** 0.25
        penalty = self.regularisation * (1 + self.confidence) * noise
        users = 0.1 * run.rng.standard_normal((len(graph.users), self._dim(graph)), np.float32)
        items = np.zeros((len(graph.items), self._dim(graph)), np.float32)
        if start is not None:
            users, items = solve_rows(by_user, np.zeros_like(users), start, penalty, run.threads)
        for epoch in range(self.epochs):
            run.progress("fitting als", epoch, self.epochs)
            before = _sample_scores(users, items)
            items, users = solve_rows(by_item, items, users, penalty, run.threads)
            users, items = solve_rows(by_user, users, items, penalty, run.threads)
            moved = np.linalg.norm(_sample_scores(users, items) - before)
            if until_settled and start is not None and moved < _SETTLED * np.linalg.norm(before):
                break  # further epochs would only drift away from the earlier vectors
        return Embedding(users, items, options=self.settings())

    def _warm_start(self, run: Run) -> Floats | None:
        """The earlier fit's item vectors, if they have this length and cover most of the items."""
        if run.earlier is None or run.earlier.options.get("dim") != self.dim:
            return None
        keys = run.earlier.keys()
        return keys if keys.any(axis=1).mean() > 0.5 else None


def _sample_scores(users: Floats, items: Floats) -> Floats:
    """The scores of evenly spaced users against evenly spaced items."""
    return np.asarray(users[:: len(users) // _SAMPLE + 1] @ items[:: len(items) // _SAMPLE + 1].T)


def _fit_budget(graph: Graph) -> int:
    """How many settings to try: as many as add up to two million pairs, from 2 to 7."""
    return int(np.clip(2e6 / graph.matrix.nnz, 2, 7))


@hookimpl
def embedders() -> list[type[Embedder]]:
    return [Als]
