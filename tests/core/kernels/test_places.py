import numpy as np
import pytest

from nearkin.kernels.places import best_columns, count_ahead

SCORES = np.random.default_rng(0).integers(0, 30, (6, 40)).astype(np.float32)
SCORES[0, 3:] = -np.inf
SCORES[1] = 7


@pytest.mark.parametrize("count", [1, 5, 40])
def test_the_best_columns_are_distinct_and_hold_the_highest_scores(count):
    best = best_columns(SCORES, count)
    assert [len(set(row)) for row in best] == [count] * len(SCORES)
    found = np.sort(np.take_along_axis(SCORES, best, axis=1))
    np.testing.assert_equal(found, np.sort(SCORES)[:, -count:])


def test_an_equal_score_counts_as_ahead():
    rows = np.array([0, 1, 2, 2])
    columns = np.array([1, 0, 5, 39])
    plain = (SCORES[rows] >= SCORES[rows, columns][:, None]).sum(axis=1) - 1
    assert count_ahead(SCORES, rows, columns).tolist() == plain.tolist()
