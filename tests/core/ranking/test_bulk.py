from functools import cache

import numpy as np
import pytest

import nearkin
from logs import log_of, planted, rows_of
from methods import Svd
from nearkin.ranking import bulk
from nearkin.ranking.live import Event, ItemChange
from nearkin.ranking.recommender import Recommender
from nearkin.ranking.request import Request


@cache
def servable(scorer):
    """With a user who has most items, and with twins of some items, whose scores tie."""
    rows = rows_of(planted(users=120, items=900, events=50, timed=True))
    rows += [("glutton", f"i{number}", 2, rows[0][3]) for number in range(850)]
    rows += [(user, f"{item}b", *rest) for user, item, *rest in rows if item.endswith("0")]
    return nearkin.train(log_of(*rows), Svd(scorer=scorer)).servable


def assert_as_one_by_one(recommender, request):
    users = [*recommender.live.users(), "a stranger"]
    items, scores = recommender.recommend_each(users, request, threads=2)
    alone = recommender.recommend([Request(**vars(request) | {"user": user}) for user in users])
    for row, row_scores, answer in zip(items, scores, alone, strict=True):
        assert recommender.live.item_ids(row[row >= 0]) == answer.items
        assert row_scores[row >= 0].tolist() == answer.scores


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
    monkeypatch.setattr(bulk, "_BLOCK_CELLS", 50_000)
    assert_as_one_by_one(Recommender(servable(scorer)), request_)


def test_lists_in_bulk_follow_what_has_happened_since_training():
    recommender = Recommender(servable("neighbours"))
    recommender.live.record([Event("u1", "i5"), Event("newcomer", "i5")])
    recommender.live.upsert(ItemChange(f"i{number}", hidden=True) for number in range(0, 900, 7))
    recommender.live.delete(["u2"])
    assert_as_one_by_one(recommender, Request())
    recommender.live.record([Event(f"u{number}", "novelty") for number in range(6, 120, 6)])
    assert_as_one_by_one(recommender, Request())


@pytest.mark.parametrize("scorer", ["dot", "neighbours"])
def test_nearly_every_list_is_settled_in_bulk_and_equals_brute_force(scorer):
    graph, embedding = servable(scorer).graph, servable(scorer).embedding
    users = np.arange(len(graph.users))
    table = bulk.Bulk(servable(scorer), 10, np.empty(0, int), include_seen=False).select(users, 1)
    truth = np.where(graph.matrix.toarray(), -np.inf, embedding.scores(graph, users))
    settled = table.items[:, 0] >= 0
    assert settled.mean() > 0.95
    np.testing.assert_allclose(table.scores[settled], -np.sort(-truth)[settled, :10], atol=1e-5)
