"""An SVD that starts from the vectors of a matrix much like its own."""

import numpy as np
import pytest
from scipy import sparse

from nearkin import Run
from nearkin_plugins.linear.svd import right_singular

RANK = 16


def noise(shape, density, seed):
    return sparse.random_array(shape, density=density, rng=seed, dtype=np.float32).tocsr()


def true_values(matrix):
    return np.linalg.svd(matrix.toarray(), compute_uv=False)[:RANK]


@pytest.mark.parametrize("shape", [(900, 600), (600, 900)])
def test_it_keeps_the_directions_where_the_spectrum_is_flat(shape):
    before = noise(shape, 0.05, seed=0)
    after = before + noise(shape, 0.0005, seed=1)
    _, start = right_singular(before, RANK, Run())
    values, vectors = right_singular(after, RANK, Run(np.random.default_rng(1)), 3 * start)
    assert np.linalg.svd(start.T @ vectors, compute_uv=False).min() > 0.97
    np.testing.assert_allclose(values, true_values(after), rtol=0.03)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(RANK), atol=1e-3)


def test_it_finds_a_strong_direction_that_the_start_lacks():
    before = noise((900, 600), 0.05, seed=0)
    _, start = right_singular(before, RANK, Run())
    after = sparse.block_diag([before, np.ones((10, 20), np.float32)], format="csr")
    values, _ = right_singular(
        sparse.csr_array(after), RANK, Run(), np.pad(start, ((0, 20), (0, 0)))
    )
    np.testing.assert_allclose(values, true_values(after), rtol=0.03)


def test_a_start_from_another_matrix_does_no_harm():
    _, start = right_singular(noise((900, 600), 0.05, seed=0), RANK, Run())
    other = noise((900, 600), 0.05, seed=1)
    values, _ = right_singular(other, RANK, Run(), start)
    np.testing.assert_allclose(values, true_values(other), rtol=0.03)
