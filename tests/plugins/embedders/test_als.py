import numpy as np
from scipy import sparse

import nearkin
from logs import planted
from nearkin_plugins.kernels.least_squares import solve_rows


def test_half_steps_converge_on_the_weighted_least_squares_solution():
    rng = np.random.default_rng(0)
    extra = 5 * sparse.random_array((30, 50), density=0.2, rng=rng, dtype=np.float32).tocsr()
    users, items = np.zeros((30, 6), np.float32), rng.standard_normal((50, 6), np.float32)
    expected = [
        items
        @ np.linalg.solve(
            items.T * (1 + row) @ items + 2 * np.eye(6), items.T @ ((1 + row) * (row > 0))
        )
        for row in extra.toarray()
    ]
    for _ in range(4):
        users, items = solve_rows(extra, users, items, penalty=2, threads=2)
    np.testing.assert_allclose(users @ items.T, expected, atol=1e-3)


def test_it_finds_planted_tastes():
    quality = nearkin.train(planted(), "als", threads=1).manifest.metrics
    assert quality.model["ndcg@20"] > 3 * quality.popularity["ndcg@20"]
