"""The "bought together" model: which items complete a basket.

It counts shared baskets, not shared users: substitutes have the same users, but are seldom in one
basket. A user adds at most one basket's weight to a pair, however often they repeat the purchase.

An item's score is a prior, which is the same for every basket, plus its lift beside each item of
the basket. A lift starts from the pair's *surplus*: its co-occurrence above chance.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats, Rows
from nearkin.data.csr import Csr
from nearkin.data.histories import Histories
from nearkin.data.sorting import entries_of
from nearkin.scoring.part import Part
from nearkin.shelves.pairs import distinct_pairs, ones_at

_VISIT_PAUSE = 1800  # seconds; a longer one ends a visit
_LARGEST_BASKET = 200  # items; a larger one is an import or a bot
_LEAST_SHARE_IN_VISITS = 0.1  # of the events; below it, a visit of several items is an accident
_ORDINARY_ACTIVITY = 0.95  # the quantile of people's events above which a person counts less

# A basket of n items adds 1 / √n to each of its pairs.
_MOST_BY_ONE_USER = 2**-0.5  # to one pair: what a basket of two items adds
_NOISE = 0.2  # taken off each pair: what a basket of 25 items adds

# A pair's surplus is divided by these powers of its two items' numbers of buyers.
_ITEM_DAMPING = 0.7
_COMPANION_DAMPING = 0.1
_PRIOR_BUYERS = 5  # added to those numbers, so that a rare item gains little

_PRIOR_WEIGHT = 0.5  # the top prior score, where an item's best companion scores about 1
_HALF_CONFIDENCE = 3  # the surplus that gives confidence 0.5: about five users' baskets
_TINY = 1e-9  # keeps a divisor above 0

# Limits on time and memory.
_MOST_PAIRS = 5e7  # if the baskets hold more item pairs, they are sampled
_PAIRS_AT_ONCE = 4e6
_MOST_ENTRIES = 1e7  # of the table
_FEWEST_COMPANIONS = 20  # entries in a row of the table
_MOST_COMPANIONS = 200


@dataclass(frozen=True, eq=False)
class Together(Part):
    kind = "together"
    companions: Csr  # (items, items): the lift of each column beside each row
    staples: Floats  # (items,): the prior, for what any basket is likely to hold

    @classmethod
    def fit(cls, events: Histories, size: int) -> Self | None:
        """Fit on a log of `size` items. None if hardly any basket has two items."""
        baskets = _Baskets.of(events, size)
        if not len(baskets.owners):
            return None
        in_baskets = baskets.user_weights[baskets.owners] @ baskets.sizes
        share_in_baskets = in_baskets / (baskets.user_weights @ events.lengths)
        if events.baskets is None and share_in_baskets <= _LEAST_SHARE_IN_VISITS:
            return None
        baskets = baskets.sampled()
        lifts = Csr.of(_fit_lifts(baskets))
        return cls(replace(lifts, data=lifts.data.astype(np.float16)), _fit_prior(baskets))

    def scores(self, basket: Rows) -> Floats:
        """(items,), for a basket of distinct trained items."""
        table = self.companions
        entries, _ = entries_of(table.indptr, basket)
        scores = self.staples.astype(np.float32)
        np.add.at(scores, table.indices[entries], table.data[entries].astype(np.float32))
        return scores


@dataclass(frozen=True, eq=False)
class _Baskets:
    contents: sparse.csr_array  # (baskets, items) of ones
    owners: Rows  # (baskets,): the user that each basket belongs to
    user_weights: Floats  # (users,), at most 1

    @classmethod
    def of(cls, events: Histories, size: int) -> "_Baskets":
        """Group the events into baskets, and drop those of one item or of too many."""
        basket_ids = _visits(events) if events.baskets is None else events.baskets
        in_a_basket = basket_ids >= 0
        owner, _, basket = distinct_pairs(events.people[in_a_basket], basket_ids[in_a_basket])
        contents = ones_at(basket, events.items[in_a_basket], (len(owner), size))
        sizes = np.diff(contents.indptr)
        kept = (sizes > 1) & (sizes <= _LARGEST_BASKET)
        return cls(contents[kept].astype(np.float32), owner[kept], _user_weights(events))

    def sampled(self) -> "_Baskets":
        """Every n-th basket, so that there are few enough item pairs to count."""
        pairs = np.square(self.sizes, dtype=float).sum()
        kept = slice(None, None, int(pairs // _MOST_PAIRS) + 1)
        return _Baskets(self.contents[kept], self.owners[kept], self.user_weights)

    @cached_property
    def sizes(self) -> Rows:
        return np.asarray(np.diff(self.contents.indptr))

    @cached_property
    def buyers(self) -> Floats:
        """(items,): the weighted number of users who have had each item in a basket."""
        basket, item = self.contents.tocoo().coords
        shape = (len(self.user_weights), self.contents.shape[1])
        had = ones_at(self.owners[basket], item, shape)
        return np.asarray(had.T @ self.user_weights)

    @cached_property
    def weighted(self) -> sparse.csr_array:
        """`contents` with each row divided by the root of its size, so large baskets count less."""
        return sparse.diags_array(self.sizes.astype(np.float32) ** -0.5) @ self.contents

    @cached_property
    def others_weight(self) -> Floats:
        """(baskets,): the total weight of the other items that share the basket with an item."""
        return np.asarray((self.sizes - 1) / np.sqrt(self.sizes), np.float32)

    @cached_property
    def expected_shares(self) -> Floats:
        """(items,): each item's share of any item's co-occurrences, if baskets were random."""
        totals = self.contents.T @ (self.others_weight * self.user_weights[self.owners])
        return np.asarray(totals / totals.sum())

    def item_blocks(self) -> list[Rows]:
        """Runs of items whose pairs fit in memory together."""
        pairs = self.contents.T @ self.sizes
        block = pairs.cumsum() // _PAIRS_AT_ONCE
        return np.split(np.arange(len(pairs)), np.flatnonzero(np.diff(block)) + 1)


def _visits(events: Histories) -> Rows:
    """Each event's session number, or its step if there are no times. It stands for a basket."""
    if events.times is None:
        return events.step
    after_pause = np.diff(events.times, prepend=0) > _VISIT_PAUSE
    return np.asarray(after_pause.cumsum())


def _user_weights(events: Histories) -> Floats:
    """Each user's weight: 1 for most, and less for the very active, to cap their influence."""
    lengths = np.maximum(events.lengths, 1)
    ordinary = np.quantile(events.lengths[events.lengths > 0], _ORDINARY_ACTIVITY, method="lower")
    return np.asarray(np.minimum(1, ordinary / lengths), np.float32)


def _fit_prior(baskets: _Baskets) -> Floats:
    """(items,): the prior. Each user adds the share of their baskets that hold the item."""
    baskets_of_owner = np.bincount(baskets.owners)[baskets.owners]
    shares = baskets.weighted.T @ (baskets.user_weights[baskets.owners] / baskets_of_owner)
    return np.asarray(_PRIOR_WEIGHT * shares / shares.max(), np.float32)


def _fit_lifts(baskets: _Baskets) -> sparse.csr_array:
    """(items, items): the lifts, scaled so that every item of a cart influences the list.

    A best seller's companions have far larger counts than a niche item's, and would fill the list
    alone. So a row with good evidence is raised until its best is nearly 1, and a ceiling that
    falls with the rank holds down a row of many strong companions.
    """
    table = _strongest_surpluses(baskets)
    evidence = table.max(axis=1).toarray()
    confidence = evidence / (evidence + _HALF_CONFIDENCE)

    rows = _rows_of(table)
    buyers = baskets.buyers + _PRIOR_BUYERS
    table.data *= buyers[rows] ** -_ITEM_DAMPING * buyers[table.indices] ** -_COMPANION_DAMPING
    best = table.max(axis=1).toarray() + _TINY
    usual_best = np.average(best, weights=baskets.buyers)
    scales = np.maximum(1 / usual_best, confidence / best)

    ranks = _ranks_in_rows(table)
    ceilings = np.where(ranks == 1, np.inf, ranks**-0.5)  # a row's best has none
    values = np.minimum(table.data * scales[rows], ceilings).astype(np.float32)
    indices = table.indices.astype(np.int32)
    return sparse.csr_array((values, indices, table.indptr.astype(np.int32)), table.shape)


def _strongest_surpluses(baskets: _Baskets) -> sparse.csr_array:
    """(items, items), with only each row's largest entries."""
    size = baskets.contents.shape[1]
    most = np.clip(_MOST_ENTRIES // size, _FEWEST_COMPANIONS, _MOST_COMPANIONS)
    parts = []
    for items in baskets.item_blocks():
        surplus = _surplus(baskets, items)
        surplus.data[_ranks_in_rows(surplus) > most] = 0
        surplus.eliminate_zeros()
        parts.append(surplus.copy())  # frees the larger arrays behind it
    return sparse.vstack(parts, "csr")


def _surplus(baskets: _Baskets, items: Rows) -> sparse.csr_array:
    """(these items, all items): each pair's co-occurrence above chance, where it is positive."""
    # A buyer is one user with one of these items.
    basket, item_place = baskets.contents[:, items].tocoo().coords
    buyer_user, buyer_item, buyer = distinct_pairs(baskets.owners[basket], item_place)
    buyer_count = len(buyer_user)
    ones = np.ones(len(basket), np.float32)
    bought_in = sparse.csr_array((ones, (buyer, basket)), (buyer_count, len(baskets.owners)))

    # Each buyer's co-occurrences, capped at one basket's weight above chance.
    shared = bought_in @ baskets.weighted  # (buyers, all items)
    others_weight = bought_in @ baskets.others_weight  # (buyers,)
    by_chance = others_weight[_rows_of(shared)] * baskets.expected_shares[shared.indices]
    shared.data = np.minimum(shared.data, by_chance + _MOST_BY_ONE_USER)

    # Their sum for each item, less what chance and noise would give.
    cells = (buyer_item, np.arange(buyer_count))
    weights = baskets.user_weights[buyer_user]
    sum_by_item = sparse.csr_array((weights, cells), (len(items), buyer_count))
    surplus = sum_by_item @ shared
    rows = _rows_of(surplus)
    expected = (sum_by_item @ others_weight)[rows] * baskets.expected_shares[surplus.indices]
    surplus.data -= expected + _NOISE
    is_same_item = items[rows] == surplus.indices
    surplus.data[(surplus.data < 0) | is_same_item] = 0
    surplus.eliminate_zeros()
    return surplus


def _rows_of(matrix: sparse.csr_array) -> Rows:
    """The row of each entry."""
    return np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))


def _ranks_in_rows(matrix: sparse.csr_array) -> Rows:
    """For each entry, 1 if it is the largest of its row, 2 if it is the next, and so on."""
    rows = _rows_of(matrix)
    order = np.lexsort((-matrix.data, rows))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - matrix.indptr[rows] + 1
    return ranks
