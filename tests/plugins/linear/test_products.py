import numpy as np
import pytest
from scipy import sparse

from nearkin_plugins.linear import products

MATRIX = sparse.random_array((90, 70), density=0.1, dtype=np.float32, rng=0).tocsr()


@pytest.mark.parametrize("width", [1, 32, 75])
def test_the_gram_product_is_the_dense_one(width):
    basis = np.random.default_rng(0).standard_normal((70, width), np.float32)
    dense = MATRIX.toarray()
    np.testing.assert_allclose(
        products.gram_times(MATRIX, basis, 2), dense.T @ dense @ basis, atol=1e-4
    )


@pytest.mark.parametrize("count", [1, 5, 100])
@pytest.mark.parametrize("matrix", [MATRIX, MATRIX.sign()], ids=["distinct", "tied"])
def test_each_row_keeps_its_strongest_entries(matrix, count, monkeypatch):
    monkeypatch.setattr(products, "_PRODUCTS_A_JOB", 300)
    dense = (matrix.T @ matrix).toarray() * (1 - np.eye(70))
    kept = products.strongest_of_gram(matrix, count, 2).toarray()
    np.testing.assert_allclose(kept[kept > 0], dense[kept > 0], rtol=1e-5)
    np.testing.assert_allclose(kept.sum(axis=1), np.sort(dense)[:, -count:].sum(axis=1), rtol=1e-5)
