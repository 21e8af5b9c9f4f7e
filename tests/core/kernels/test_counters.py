"""The live counters: against a plain version that keeps every event, and as snapshots."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearkin.activity.counters import Counters
from nearkin.kernels import activity
from stages import stream

ITEMS = min(activity._SUCCESSORS, activity.REMEMBERED) - 5  # so that no row or memory is full
KEYS = np.arange(ITEMS)
CODES = np.array([1, 2, 3])
PAIR_HALF_LIFE = 100
SALE_HALF_LIVES = np.array([30.0, 100.0, 1000.0])
DAY = 86_400


class Tick(NamedTuple):
    item: int
    weight: float
    moment: float  # the weight of all that had been counted by then


class PlainCounters:
    """Lists of all that counted. It takes the clock as given, which has tests of its own."""

    def __init__(self):
        self.counts = []
        self.contexts = []  # of each of `counts`
        self.sales = []
        self.buyers = defaultdict(set)
        self.pairs = defaultdict(list)  # by kind and item; kind 0 is a successor, 1 a companion
        self.histories = defaultdict(list)  # each user's items and times, the latest first
        self.bursts = defaultdict(list)  # the clock at each of a user's events

    def record(self, user, item, time, is_sale, contexts, clock):
        is_new = item not in dict(self.histories[user])
        is_new_sale = is_sale and user not in self.buyers[item]
        if not is_new and not is_new_sale:
            return
        weight = self._weight(user, clock)
        if is_new_sale:
            self.sales.append(Tick(item, weight, latest(self.sales) + weight))
            self.buyers[item].add(user)
        if is_new:
            self.counts.append(Tick(item, weight, latest(self.counts) + weight))
            self.contexts.append(set(contexts))
            self._pair(self.histories[user], self.counts[-1], time)
            self.histories[user].insert(0, (item, time))

    def _weight(self, user, clock):
        self.bursts[user].append(clock)
        burst = sum(0.5 ** ((clock - at) / activity._BURST_HALF_LIFE) for at in self.bursts[user])
        assert burst <= activity._LARGEST_BURST, "A flood has a test of its own."
        return min(1, (activity._USUAL_BURST / burst) ** 2)

    def _pair(self, history, tick, time):
        for back, (earlier, then) in enumerate(history[: activity.PAIRED]):
            self.pairs[1, earlier].append(tick)
            self.pairs[1, tick.item].append(tick._replace(item=earlier))
            if back < activity._PREDECESSORS and time - then <= activity._VISIT_GAP:
                self.pairs[0, earlier].append(tick._replace(weight=tick.weight * 0.5**back))


def latest(ticks):
    return ticks[-1].moment if ticks else 0


def faded(ticks, now, half_life):
    """Each item's sum."""
    sums = np.zeros(ITEMS)
    for item, weight, moment in ticks:
        sums[item] += weight * 0.5 ** ((now - moment) / half_life)
    return sums


def random_events(seed, count=500, users=40, items=ITEMS):
    """With repeats, pauses that end a visit, and one user who does very much."""
    rng = np.random.default_rng(seed)
    who = np.where(rng.random(count) < 0.1, 1, rng.integers(1, users, size=count))
    pairs = np.column_stack([who, rng.integers(items, size=count)])
    events = stream(pairs, rng.exponential(40, count).cumsum(), rng.integers(4, size=(count, 1)))
    return replace(events, are_sales=rng.random(count) < 0.4)


def blank():
    counters = Counters.empty(ITEMS, 40, clock=0, pair_half_life=PAIR_HALF_LIFE)
    return counters.counting_sales(SALE_HALF_LIVES)


def after(counters, *streams, keys=KEYS):
    for events in streams:
        counters, _ = counters.after(events, keys)
    return counters


@pytest.fixture(scope="module", params=range(2))
def both(request):
    events = random_events(request.param)
    counters = blank()
    plain = PlainCounters()
    for one in events.blocks(1):
        counters = after(counters, one)
        columns = one.user_keys, one.items, one.times, one.are_sales, one.contexts
        plain.record(*(column[0].tolist() for column in columns), counters.clock)
    return counters, plain


def test_each_share_starts_from_that_of_the_next_longer_half_life(both):
    counters, plain = both
    found = counters.shares(KEYS, KEYS)
    prior = activity._COUNT_PRIOR
    for rate, half_life in enumerate(activity.HALF_LIVES):
        counts = faded(plain.counts, latest(plain.counts), half_life)
        slower = found[rate + 1] if rate + 1 < len(found) else 0
        assert_allclose(found[rate], (counts + prior * slower) / (counts.sum() + prior), rtol=1e-3)


def test_people_count_by_their_weights_and_ages_by_events(both):
    counters, plain = both
    now = latest(plain.counts)
    for item, found in enumerate(counters.ages(KEYS, KEYS).T):
        own = [tick for tick in plain.counts if tick.item == item]
        assert_allclose(found[0], sum(tick.weight for tick in own), atol=1e-2)
        assert 0 < found[1] <= now - own[0].moment + 1e-2


def test_pairs_fade_and_are_shares_of_their_row(both):
    counters, plain = both
    paired, shares = counters.pairs(KEYS, KEYS)
    for kind, item in np.ndindex(2, ITEMS):
        weights = faded(plain.pairs[kind, item], latest(plain.counts), PAIR_HALF_LIFE)
        found = np.bincount(paired[kind, item], shares[kind, item], ITEMS)
        assert_allclose(found, weights / (weights.sum() + activity._PAIR_PRIOR), atol=1e-5)


def test_a_person_buys_an_item_once(both):
    counters, plain = both
    items, buyers, sales = counters.sales
    assert dict(zip(items, buyers, strict=True)) == {i: len(b) for i, b in plain.buyers.items()}
    expected = [faded(plain.sales, latest(plain.sales), life) for life in SALE_HALF_LIVES]
    assert_allclose(sales, np.array(expected)[:, items], rtol=1e-3)


def test_a_lift_is_the_count_in_a_context_over_the_expected_one(both):
    counters, plain = both
    now = latest(plain.counts)
    overall = faded(plain.counts, now, activity.CONTEXT_HALF_LIFE)
    prior = activity._CONTEXT_PRIOR
    for code, lifts in zip(CODES, counters.context_lifts(KEYS, KEYS, CODES), strict=True):
        ticks = [
            tick for tick, own in zip(plain.counts, plain.contexts, strict=True) if code in own
        ]
        found = faded(ticks, now, activity.CONTEXT_HALF_LIFE)
        expected = overall / overall.sum() * found.sum()
        assert_allclose(lifts, (found + prior) / (expected + prior), rtol=1e-3)
    assert (counters.context_lifts(KEYS, KEYS, np.array([0])) == 1).all()


def readings(counters, keys=KEYS):
    """All that a request can read."""
    items = np.arange(len(keys))
    return [
        counters.clock,
        counters.latest_items,
        counters.shares(items, keys),
        counters.ages(items, keys),
        counters.context_lifts(items, keys, CODES),
        *counters.pairs(items, keys),
        *replace(counters).sales,  # a copy has not cached them
    ]


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs)


MANY = np.arange(3 * len(blank().items.slots))  # items, and as many users


def crowd(seed, count=20_000):
    """So many items and users that both tables evict."""
    return random_events(seed, count, users=len(MANY), items=len(MANY))


@pytest.mark.parametrize("size", [13, 700, 9000])
def test_batches_change_nothing_even_where_entries_are_evicted(size):
    events = crowd(0)
    in_batches = after(blank(), *events.blocks(size), keys=MANY)
    assert_same(readings(in_batches, MANY), readings(after(blank(), events, keys=MANY), MANY))


def test_shrinking_keeps_the_counts_and_the_users():
    first, second = crowd(0).blocks(10_000)
    shrunk = after(after(blank(), first, keys=MANY).shrunk(), second, keys=MANY)
    assert_same(readings(shrunk, MANY), readings(after(blank(), first, second, keys=MANY), MANY))


def test_memory_stays_bounded_and_the_latest_items_are_kept():
    counters = blank()
    for seed in range(40):
        events = crowd(seed, 1000)
        counters, counted = counters.after(replace(events, times=events.times + seed * DAY), MANY)
        for table in counters.items, counters.users:
            assert len(table.records) < 4 * len(table.slots)
    of_usual_users = counted.mask & (events.user_keys != 1)
    people = counters.ages(events.items[of_usual_users][-100:], MANY)[0]
    assert people.all()
    stored = counters.as_stored(counters.clock)
    assert len(stored.items.records) <= 1 + len(stored.items.slots)
    assert_same(readings(stored, MANY), readings(counters, MANY))


def test_a_full_row_keeps_its_strong_pairs():
    strong = [(user, item) for user in range(1, 6) for item in (0, 1)]
    weak = [(user, item) for user in range(10, 110) for item in (0, user)]
    counters = after(Counters.empty(0, 0, clock=0), stream(strong + weak), keys=MANY)
    paired, shares = counters.pairs(np.array([0]), MANY)
    assert [paired[kind, 0, shares[kind, 0].argmax()] for kind in range(2)] == [1, 1]


def test_an_earlier_snapshot_never_changes():
    snapshots = [blank()]
    first_readings = []
    for events in crowd(0).blocks(1500):
        first_readings.append(readings(snapshots[-1], MANY))
        snapshots.append(after(snapshots[-1], events, keys=MANY))
    for snapshot, expected in zip(snapshots, first_readings, strict=False):
        assert_same(readings(snapshot, MANY), expected)


def test_two_branches_of_one_snapshot_do_not_disturb_each_other():
    shared = random_events(0, 100)
    own = [random_events(1), random_events(2)]
    branches = [after(blank(), shared)] * 2
    for blocks in zip(*(events.blocks(50) for events in own), strict=True):
        branches = list(map(after, branches, blocks))
    for branch, events in zip(branches, own, strict=True):
        assert_same(readings(branch), readings(after(blank(), shared, events)))


def test_the_clock_moves_only_with_a_quorum_and_never_back():
    def at(time, users):
        return stream([(user, 0) for user in users], [time] * len(users))

    counters = after(blank(), at(100, range(1, 50)))
    few = list(range(100, 99 + activity.QUORUM))
    assert after(counters, at(1e9, few * 50)).clock == 100
    assert after(counters, at(200, [*few, 7])).clock == 200
    assert after(counters, at(50, range(50, 99))).clock == 100


def test_a_late_event_counts_for_nothing():
    counters = Counters.empty(ITEMS, 40, clock=10 * DAY)
    times = [10 * DAY - activity._LATE - 1, 10 * DAY - activity._LATE + 1]
    _, counted = counters.after(stream([(1, 0), (2, 0)], times), KEYS)
    assert counted.mask.tolist() == [False, True]


def test_a_flood_from_one_user_is_taken_back():
    counters = after(blank(), stream([(1, item) for item in MANY]), keys=MANY)
    assert counters.sales_counted < 3 * activity._USUAL_BURST
    assert not len(counters.sales[0])
    assert not counters.ages(MANY, MANY).any()
    assert not counters.pairs(MANY, MANY)[1].any()


@pytest.mark.parametrize("views_first", [0, 8])
def test_a_floods_sale_is_taken_back_exactly_however_many_views_came_between(views_first):
    """User 1 buys item 0, at once or after viewing it and others. Then user 2 buys it."""

    def views(pairs):
        return replace(stream(pairs), are_sales=np.zeros(len(pairs), bool))

    own_views = [views([(1, item)]) for item in range(views_first)]
    others_views = views([(user, 0) for user in range(10, 110)])
    flood = views([(1, item) for item in range(20, 60)])
    events = *own_views, stream([(1, 0)]), others_views, stream([(2, 0)]), flood
    items, buyers, sales = after(blank(), *events, keys=MANY).sales
    assert (items.tolist(), buyers.tolist()) == ([0], [1])
    assert_allclose(sales, 1, rtol=1e-4)
