"""The rules that only placements have, each on a few blank items."""

import numpy as np

from nearkin.query.query import Query
from nearkin.query.scored import RankingReader, Scored
from nearkin.rules.fallback import FallbackRule
from nearkin.rules.pin import PinRule
from nearkin.rules.promote import PromotedItems, PromoteRule

SIZE = 40
QUERY = Query.example(size=SIZE)


def ranking(*blocks):
    """Each item scores less than the one before it."""
    for items in blocks:
        items = np.array(items, np.int64)
        yield Scored(items, (100 - items).astype(np.float32))


def listed(rule, *blocks, count=SIZE):
    return RankingReader(rule.apply(QUERY, ranking(*blocks))).take(count)


def promotion(items, share, searches=None):
    def search():
        if searches is not None:
            searches.append(1)
        return ranking(items)

    return PromotedItems(np.isin(np.arange(SIZE), items), share, search)


def test_pins_stand_at_their_places_whatever_the_blocks():
    made = listed(PinRule({0: 30, 2: 31, 3: 32}), [0], [], [1, 2])
    assert made.items.tolist() == [30, 0, 31, 32, 1, 2]
    assert made.scores.tolist() == [100, 100, 99, 99, 99, 98]


def test_pins_beyond_the_end_follow_it():
    assert listed(PinRule({9: 30, 7: 31}), [0, 1]).items.tolist() == [0, 1, 31, 30]
    assert listed(PinRule({3: 30})).items.tolist() == [30]


def test_a_fallback_continues_the_list_below_its_last_score():
    def other_list(without):
        return ranking([item for item in (1, 5, 2) if item not in without])

    made = listed(FallbackRule(other_list), [5, 7])
    assert made.items.tolist() == [5, 7, 1, 2]
    assert made.scores.tolist() == [95, 93, 93, 93]


def test_a_fallback_is_not_made_for_a_list_that_is_long_enough():
    asked = []
    assert len(listed(FallbackRule(asked.append), [5, 7], count=2)) == 2
    assert not asked


def test_a_promotion_gets_its_share_of_every_beginning_of_the_list():
    rule = PromoteRule([promotion([20, 21, 22], 0.25)])
    assert listed(rule, range(30), count=10).items.tolist() == [20, 0, 1, 2, 21, 3, 4, 5, 22, 6]
    assert rule.moved == {20: 0, 21: 0, 22: 0}


def test_a_promotion_moves_nothing_where_the_list_has_its_share():
    rule = PromoteRule([promotion([0, 1, 2, 20], 0.25)])
    assert listed(rule, range(30), count=12).items.tolist() == list(range(12))
    assert not rule.moved


def test_a_promotion_searches_only_when_the_head_has_too_few():
    searches = []
    promotions = [promotion([5, 30], 0.25, searches)]
    assert listed(PromoteRule(promotions), range(10), count=4).items.tolist() == [5, 0, 1, 2]
    assert not searches
    assert listed(PromoteRule(promotions), range(10), count=5).items.tolist() == [5, 0, 1, 2, 30]


def test_a_promotion_goes_ahead_of_a_pin_that_would_take_its_place():
    rule = PromoteRule([promotion([20, 21], 0.25)], pins={4: 39})
    assert listed(rule, range(30), count=4).items.tolist() == [20, 0, 1, 21]


def test_the_earlier_of_two_promotions_goes_first():
    rule = PromoteRule([promotion([20, 21], 0.3), promotion([10, 11], 0.3)])
    assert listed(rule, range(30), count=6).items.tolist() == [20, 10, 0, 21, 11, 1]
