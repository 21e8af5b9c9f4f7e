"""Trades score for variety within a list."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.terms import unit
from nearkin.ranking.current import Current
from nearkin.ranking.filters import OneOf
from nearkin.ranking.request import Request
from nearkin.ranking.selection import Choice
from nearkin.ranking.table import Table

_POOL, _MOST_EXTRA = 5, 1000  # a varied list is picked from 5 times k items, or k and 1,000 more
_MOST_PRODUCTS = 1 << 26  # picks times pool times dim; longer keys are projected to fewer


def pool_size(request: Request) -> int:
    """How many of the best items a list is picked from."""
    varies = request.diversity or request.cap
    return min(_POOL * request.k, request.k + _MOST_EXTRA) if varies else request.k


def varied(
    current: Current,
    request: Request,
    pool: tuple[Rows, Floats],
    choice: Choice,
    select: Callable[[Choice, int], Table],
) -> tuple[Rows, Floats]:
    """One person's list. Where a cap uses up the pool, the next has none of its full values."""
    attributes, size = current.items.attributes, pool_size(request)
    items, scores, counts = pool[0][:0], pool[1][:0], Counter[str | float]()
    while True:
        wanted = min(request.k - len(items), choice.size)
        places = np.fromiter(islice(_in_turn(current, request, *pool, counts), wanted), np.int64)
        items, scores = np.append(items, pool[0][places]), np.append(scores, pool[1][places])
        if request.cap is None or len(places) == wanted or len(pool[0]) < size:
            return items, scores
        full = tuple(value for value, count in counts.items() if count >= request.cap.most)
        allowed = ~attributes.meeting(OneOf(request.cap.attribute, full))
        allowed[items] = False
        if choice.allowed is not None:
            allowed &= choice.allowed
        size = min(4 * size, request.k + _MOST_EXTRA)
        pool = select(replace(choice, allowed=allowed), size).row(0)


def _in_turn(
    current: Current, request: Request, items: Rows, scores: Floats, counts: Counter[str | float]
) -> Iterator[int]:
    """The places of the items that the cap admits, by score or by maximal marginal relevance.

    In that (Carbonell and Goldstein, 1998), each next item has the best mix of its score, scaled
    to 0..1, and its cosine distance from the nearest item already picked.
    """
    cap, diversity = request.cap, request.diversity if len(items) else 0
    values = current.items.attributes.values(cap.attribute, items) if cap else [()] * len(items)
    if diversity:
        directions = unit(_shortened(current.score.match.vectors(items)[0], request.k))
        relevance = (1 - diversity) * (scores - scores.min()) / max(np.ptp(scores), 1e-30)
        merit = relevance + diversity
    for place in range(len(items)):
        if diversity:
            place = int(merit.argmax())
            merit[place] = -np.inf
        if not (cap and any(counts[value] >= cap.most for value in values[place])):
            counts.update(set(values[place]))
            yield place
            if diversity:
                merit = np.minimum(merit, relevance - diversity * (directions @ directions[place]))


def _shortened(keys: Floats, picks: int) -> Floats:
    """A random projection keeps their cosines nearly as they are."""
    if (dim := _MOST_PRODUCTS // (min(picks, len(keys)) * len(keys)) + 32) >= keys.shape[1]:
        return keys
    return keys @ np.random.default_rng(0).standard_normal((keys.shape[1], dim), np.float32)
