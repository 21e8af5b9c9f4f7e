from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import nearkin
from logs import log_of, planted, rows_of
from methods import Svd
from nearkin.data.updates import Event, ItemChange
from nearkin.pipeline import batches
from nearkin.query.request import Request
from updates import Following


@cache
def model(scorer):
    """With a user who has most items, and with twins of some items, whose scores tie."""
    rows = rows_of(planted(users=120, items=900, events=50, timed=True))
    rows += [("glutton", f"i{number}", 2, rows[0][3]) for number in range(850)]
    rows += [(user, f"{item}b", *rest) for user, item, *rest in rows if item.endswith("0")]
    return nearkin.train(log_of(*rows), Svd(scorer=scorer))


def assert_as_one_by_one(recommender, request):
    users = [*recommender.state.user_ids(), "a stranger"]
    pages = recommender.recommend_each(users, request)
    for user, page in zip(users, pages, strict=True):
        [alone] = recommender.recommend([replace(request, user=user)])
        assert recommender.items.ids(page.items) == alone.items
        assert page.scores.tolist() == alone.scores


@pytest.mark.parametrize("scorer", ["dot", "neighbours", "mlp"])
@pytest.mark.parametrize(
    "request_",
    [
        Request(k=1),
        Request(k=20, exclude=["i1", "i2", "i3"]),
        Request(include_seen=True),
        Request(k=10**9, only=["i1", "i2"]),
    ],
    ids=["one", "exclude", "seen", "only"],
)
def test_lists_in_bulk_equal_lists_one_by_one_to_the_last_bit(scorer, request_, monkeypatch):
    monkeypatch.setattr(batches, "_MOST_CELLS", 50_000)
    assert_as_one_by_one(model(scorer).recommender, request_)


def test_lists_in_bulk_follow_what_has_happened_since_training(tmp_path):
    live = Following(model("neighbours"), tmp_path)
    live.log.record([Event("u1", "i5"), Event("newcomer", "i5")])
    live.log.upsert([ItemChange(f"i{number}", hidden=True) for number in range(0, 900, 7)])
    live.log.delete_user("u2")
    assert_as_one_by_one(live.recommender, Request())
    live.log.record([Event(f"u{number}", "novelty") for number in range(6, 120, 6)])
    assert_as_one_by_one(live.recommender, Request())


@pytest.mark.parametrize("scorer", ["dot", "neighbours"])
def test_lists_in_bulk_equal_brute_force(scorer):
    trained = model(scorer).trained
    graph, users = trained.graph, np.arange(len(trained.graph.users))
    pages = model(scorer).recommender.recommend_each(list(graph.users), Request())
    truth = np.where(graph.matrix.toarray(), -np.inf, trained.scores(users))
    # Some of the glutton's events only count as seen.
    for user, state in enumerate(map(model(scorer).recommender.state.user_state, graph.users)):
        truth[user, state.passed[state.passed < truth.shape[1]]] = -np.inf
    np.testing.assert_allclose([page.scores for page in pages], -np.sort(-truth)[:, :10], atol=1e-5)
