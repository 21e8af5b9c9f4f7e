"""Which groups of boosted items get a search of their own, beside a ranker's candidates."""

import numpy as np

from nearkin.query.query import Query
from nearkin.retrievers.boosted import BoostedRetriever
from nearkin.retrievers.retriever import Scorer

SIZE = 1000
ROWS = np.arange(SIZE)
CHOSEN = ROWS[:200]


class Counting(Scorer):
    """Lower rows are better."""

    name = "counting"
    searches = 0

    def scores(self, query, items):
        self.searches += 1
        return (SIZE - items).astype(np.float32)


def additions(factors):
    """The items that are added, and the searches that this took. `factors` has each item's."""
    inner = Counting()
    groups = {float(factor): factors == factor for factor in np.unique(factors)}
    found = BoostedRetriever(inner, groups).additions(Query.example(size=SIZE), CHOSEN, room=0)
    return found.tolist(), inner.searches


def test_a_strong_boost_brings_its_best_items():
    assert additions(np.where(ROWS >= 900, 4, 1)) == (list(range(900, 924)), 1)


def test_weak_boosts_and_buries_cost_no_search():
    factors = np.select([ROWS >= 900, ROWS >= 800, ROWS % 5 == 0], [2, 0.5, 0.1], 1)
    assert additions(factors) == ([], 0)


def test_a_bury_of_most_candidates_brings_others():
    assert additions(np.where(ROWS % 500 < 60, 1, 1e-6)) == (list(range(500, 540)), 1)


def test_like_factors_share_a_search_and_a_far_higher_one_has_its_own():
    items, searches = additions(np.select([ROWS >= 990, ROWS >= 600, ROWS >= 590], [100, 4, 3], 1))
    assert searches == 2
    assert {590, 600, 990} <= set(items)
