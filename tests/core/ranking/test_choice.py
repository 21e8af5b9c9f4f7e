import numpy as np
import pytest

from nearkin.data.histories import Histories
from nearkin.ranking.choice import Choice


@pytest.mark.parametrize("size", [50, 1_000_000])
def test_each_one_is_refused_their_own_items_in_a_catalogue_of_any_size(size):
    own = [[size - 1, 3, 3], [], [0, 7, size - 1]]
    choice = Choice(size, Histories.of_sessions([np.array(items, int) for items in own]))
    asked = np.array([-1, 0, 3, 7, 8, size - 1])
    expected = [[item < 0 or item in items for item in asked] for items in own]
    assert choice.rules_out(np.arange(3)[:, None], asked).tolist() == expected
    assert choice.rules_out(np.array([2, 1]), np.array([7, 7])).tolist() == [True, False]
