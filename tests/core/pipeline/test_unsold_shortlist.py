"""Of very many unsold items, a request scores only a shortlist."""

import numpy as np
import pandas as pd
import pytest

import nearkin
from logs import planted
from nearkin.data.updates import Event, ItemChange
from nearkin.pipeline.preparing import prepare
from nearkin.query.request import Request
from nearkin.retrievers import unsold_shortlist
from nearkin.retrievers.fresh import FreshRetriever
from updates import Following


@pytest.fixture
def live(tmp_path):
    """Each of the six tastes has words of its own."""
    rng = np.random.default_rng(0)
    titles = [
        " ".join([*(f"t{n % 6}w{word}x" for word in rng.choice(12, 3)), f"any{rng.integers(30)}x"])
        for n in range(3000)
    ]
    items = pd.DataFrame({"item": [f"i{n}" for n in range(3000)], "title": titles})
    return Following(nearkin.train(planted(), "als", items=items, dim=8, threads=1), tmp_path)


def fresh(live, **request):
    recommender = live.recommender
    user = recommender.state.user_state("u2")
    query = prepare(recommender.shelves, Request("u2", **request), user).query
    return recommender.items.ids(FreshRetriever().retrieve(query, 20).items)


def test_the_shortlist_has_nearly_all_of_the_best(live, monkeypatch):
    of_all = fresh(live)
    monkeypatch.setattr(unsold_shortlist, "_FEWEST_UNSOLD", 1000)
    monkeypatch.setattr(type(live.recommender.state.space.match), "against_new", None)
    assert len(set(fresh(live)) & set(of_all)) >= 17


def test_upserts_and_narrow_filters_are_not_missed(live, monkeypatch):
    monkeypatch.setattr(unsold_shortlist, "_FEWEST_UNSOLD", 1000)
    best = fresh(live)[0]
    live.log.upsert([ItemChange("twin", {"title": live.recommender.items.title(best)})])
    live.log.upsert([ItemChange(best, hidden=True)])
    assert "twin" in fresh(live)[:3]
    assert best not in fresh(live)
    only = [f"i{n}" for n in range(201, 321, 6)]
    assert sorted(fresh(live, only=only)) == only


@pytest.mark.parametrize("k", [5, 60, 400])
def test_a_list_skips_only_the_unsold_items_that_cannot_enter_it(live, monkeypatch, k):
    recommender = live.recommender
    best = recommender.recommend([Request("u2", k=1)])[0].items[0]
    live.log.upsert([ItemChange("twin", {"title": recommender.items.title(best)})])
    live.log.record([Event(f"u{2 + 6 * n}", "i2999") for n in range(12)])
    requests = [Request(f"u{n}", k=k) for n in range(30)]
    of_all = live.recommender.recommend(requests)
    monkeypatch.setattr(unsold_shortlist, "_FEWEST_UNSOLD", 1000)
    assert live.recommender.recommend(requests) == of_all


def test_no_unsold_item_matches_above_the_ceiling(live):
    match = live.recommender.state.space.match
    for query in np.random.default_rng(0).standard_normal((50, match.keys.shape[1]), np.float32):
        assert match.against_new(query).max() <= match.unsold_ceiling(query) < np.inf
