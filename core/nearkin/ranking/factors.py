"""Factors on scores: a request's boosts, and what a dislike does to the items like it."""

from collections.abc import Callable, Sequence

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.histories import Histories
from nearkin.data.terms import unit
from nearkin.errors import InputError
from nearkin.ranking.choice import Choice
from nearkin.ranking.current import Askers, Current
from nearkin.ranking.items import Items
from nearkin.ranking.request import Boost
from nearkin.ranking.table import Table

_MOST_FACTORS = 64  # each costs a search
_LARGEST = np.finfo(np.float32).max
_DISLIKES = 100  # of a person's; the others only stay out of their lists
_AVERSION, _AVERSION_OF_CHANCES = 0.7, 2.0  # a ranker's scores lie further apart
_DEEPEST = 1000  # no item rises further than this for others' being lowered


def scaled(scores: Floats, factors: Floats | float) -> Floats:
    """A factor above 1 raises a score, whatever its sign."""
    return np.where(scores < 0, scores / factors, scores * factors)


def boost_factors(items: Items, boosts: Sequence[Boost]) -> tuple[Floats, Floats]:
    """Each item's factor, and the distinct ones."""
    factors = np.ones(len(items))
    for filter, factor in boosts:
        met = items.allowed(filter)
        factors[slice(None) if met is None else met] *= np.clip(factor, 1e-30, 1e30)
        factors = factors.clip(1e-30, 1e30)
    if len(distinct := np.unique(factors)) > _MOST_FACTORS:
        raise InputError(
            f"boosts give the items {len(distinct):,} different factors, and the limit is "
            f"{_MOST_FACTORS}. Use fewer filters that overlap."
        )
    return factors, distinct


def boosted(
    items: Items,
    boosts: Sequence[Boost],
    select: Callable[[Choice, int], Table],
    choice: Choice,
    k: int,
) -> Table:
    """Items with one factor keep their order, so the best k of each such group are enough."""
    if not boosts:
        return select(choice, k)
    factors, distinct = boost_factors(items, boosts)
    tables = [select(choice.within(factors == factor), k) for factor in distinct]
    rows = np.hstack([table.items for table in tables])
    scores = scaled(np.hstack([table.scores for table in tables]), factors[rows])
    best = np.arange(len(rows))[:, None], np.lexsort((items.ties[rows], -scores))[:, :k]
    finite = scores[best].clip(-_LARGEST, _LARGEST).astype(np.float32)
    return Table(rows[best], np.where(rows[best] < 0, -np.inf, finite))


def aversion(current: Current, disliked: Histories, items: Rows) -> Floats:
    """A factor for each person's own row of items, by the cosine to their nearest dislike."""
    nearest, vectors = np.zeros(items.shape, np.float32), current.score.match.vectors
    for place, own in enumerate(np.split(disliked.items, disliked.starts[1:-1])):
        keys, others = unit(vectors(items[place])[0]), unit(vectors(own[-_DISLIKES:])[0])
        nearest[place] = np.vecdot(keys[:, None], others).max(axis=1, initial=0)
    strength = _AVERSION_OF_CHANCES if current.servable.ranker else _AVERSION
    return np.asarray(np.exp(-strength * nearest))


def averse(
    current: Current,
    select: Callable[[Askers, Choice, int], Table],
    askers: Askers,
    choice: Choice,
    k: int,
) -> Table:
    """The lists, with what is like each one's dislikes lowered."""
    if (disliked := askers.disliked) is None:
        return select(askers, choice, k)
    table, waiting = Table.empty(len(disliked), k), np.flatnonzero(disliked.lengths)
    if len(others := np.flatnonzero(disliked.lengths == 0)):
        table.put(others, select(askers.take(others), choice.take(others), k))
    for depth in min(4 * k + 32, k + _DEEPEST), k + _DEEPEST:
        if len(waiting):
            pool = select(askers.take(waiting), choice.take(waiting), min(depth, choice.size))
            scores = scaled(pool.scores, aversion(current, disliked.take(waiting), pool.items))
            lists = Table.empty(len(waiting), k).with_best(pool.items, scores, current.items.ties)
            table.put(waiting, lists)
            waiting = waiting[
                (lists.scores[:, -1] <= pool.scores[:, -1]) & (pool.items[:, -1] >= 0)
            ]
    return table
