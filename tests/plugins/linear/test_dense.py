import numpy as np
import pytest

from nearkin_plugins.linear.dense import inner_products, multiply_by_triangle, times

RNG = np.random.default_rng(0)
TALL = RNG.standard_normal((4200, 200), np.float32)
UPPER = np.triu(RNG.standard_normal((200, 200), np.float32))


@pytest.mark.parametrize("threads", [1, 2])
def test_the_products_by_blocks_are_the_plain_ones(threads):
    np.testing.assert_allclose(
        inner_products(TALL, 2 * TALL, threads), 2 * TALL.T @ TALL, atol=0.02
    )
    np.testing.assert_allclose(
        times(TALL, UPPER[:, ::-3], threads), TALL @ UPPER[:, ::-3], atol=1e-3
    )
    in_place = TALL.copy()
    multiply_by_triangle(in_place, UPPER, threads)
    np.testing.assert_allclose(in_place, TALL @ UPPER, atol=1e-3)
