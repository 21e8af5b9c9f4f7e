import numpy as np
import pytest

from logs import log_of, rows_of
from nearkin import InputError
from nearkin_plugins.transforms.selection import MinCounts, Window
from nearkin_plugins.transforms.weights import Decay, Rescale

DAY = 86_400
TIMED = log_of(("a", "x", 4, 0), ("a", "y", 4, 10 * DAY), ("b", "y", 9, 20 * DAY))


def test_min_counts_repeats_until_all_that_remain_have_enough_distinct_partners():
    core = [("a", "x"), ("a", "y"), ("b", "x"), ("b", "y")]
    tail = [("c", "y"), ("c", "z"), ("d", "z"), ("d", "w"), ("d", "w")]
    kept = MinCounts().apply(log_of(*core, *tail))
    assert [row[:2] for row in rows_of(kept)] == core
    assert list(kept.users) == ["a", "b"]


def test_a_window_counts_back_from_the_last_event():
    assert [row[:2] for row in rows_of(Window(days=10).apply(TIMED))] == [("a", "y"), ("b", "y")]


@pytest.mark.parametrize(
    ("transform", "weights"),
    [
        (Decay(days=10), [1, 2, 9]),
        (Rescale("sqrt"), [2, 2, 3]),
        (Rescale("ones"), [1, 1, 1]),
        (Rescale(), np.log([5, 5, 10])),
    ],
)
def test_new_weights_follow_their_formula_in_training_and_in_serving(transform, weights):
    log = transform.apply(TIMED)
    served = [log.weighting.weigh(weight, None, time) for *_, weight, time in rows_of(TIMED)]
    np.testing.assert_allclose([log.weight, served], [weights, weights], rtol=1e-5)


@pytest.mark.parametrize("transform", [Window(), Decay()])
def test_a_transform_by_time_refuses_a_log_without_times(transform):
    with pytest.raises(InputError, match="--time"):
        transform.apply(log_of(("a", "x")))
