"""People go back to what they have just viewed, whether or not training saw that item."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import nearkin
from logs import START
from nearkin.data.updates import Event, ItemChange
from updates import Following

TRAINED = [f"h{number}" for number in range(100, 120)]
NEW = [f"new{number}" for number in range(20)]


@cache
def hotels(has_times):
    """A visit is to two hotels, and goes back to each. Many visits are under way at a time.

    Later visits find later hotels, and every other visitor has been there before.
    """
    rng = np.random.default_rng(0)
    rows = []
    for visit in range(1000):
        visitor = f"regular{visit % 300}" if visit % 2 else f"v{visit}"
        viewed = (visit // 4 + rng.choice(60, 2, replace=False)).repeat(2)
        times = START + 10 * visit + rng.exponential(200, 4).cumsum()
        rows += [(visitor, f"h{hotel}", time) for hotel, time in zip(viewed, times, strict=True)]
    log = pd.DataFrame(rows, columns=["user", "item", "time" if has_times else "order"])
    model = nearkin.train(log, include_seen=True, budget=0, threads=1)
    assert model.trained.ranker.features.is_live == has_times
    return model


@pytest.mark.parametrize("has_times", [True, False])
@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_new_item_comes_first_after_its_view_as_a_trained_one_does(
    has_times, is_recorded, tmp_path
):
    site = Following(hotels(has_times), tmp_path)
    site.log.upsert([ItemChange(hotel) for hotel in NEW])

    def comes_first(hotel):
        if not is_recorded:
            return site.recommend(history=[hotel]).items[0] == hotel
        site.log.record([Event(f"viewer of {hotel}", hotel)])
        return site.recommend(f"viewer of {hotel}").items[0] == hotel

    assert sum(map(comes_first, TRAINED)) >= 18
    assert sum(map(comes_first, NEW)) >= 18
