"""Trades score for variety within a list."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.terms import unit
from nearkin.ranking.choice import Choice
from nearkin.ranking.current import Current
from nearkin.ranking.filters import OneOf
from nearkin.ranking.request import Request
from nearkin.ranking.table import Table

_FIRST_PICKS = 10
_POOL, _MOST_EXTRA = 5, 1000  # n picks are made from 5 times n items, or n and 1,000 more
_MOST_PRODUCTS = 1 << 27  # the square of the pool, times dim; longer keys are projected to fewer


def pool_size(request: Request) -> int:
    """How many of the best items a list, or the start of a varied one, is picked from."""
    return _POOL * _FIRST_PICKS if request.diversity or request.cap else request.depth


def varied(
    current: Current,
    request: Request,
    pool: tuple[Rows, Floats],
    choice: Choice,
    select: Callable[[Choice, int], Table],
) -> tuple[Rows, Floats]:
    """One person's list, up to the end of the page.

    Each round doubles it, from a pool of the best that are left and that the cap still admits.
    No round depends on the length that was asked for, so pages fit together.
    """
    attributes, size = current.items.attributes, pool_size(request)
    items, scores, counts = pool[0][:0], pool[1][:0], Counter[str | float]()
    while True:
        picks = max(len(items), _FIRST_PICKS)
        in_turn = _in_turn(current, request, *pool, items[-_MOST_EXTRA:], counts)
        places = np.fromiter(islice(in_turn, min(picks, request.depth - len(items))), np.int64)
        items, scores = np.append(items, pool[0][places]), np.append(scores, pool[1][places])
        if len(items) == request.depth or not len(places):
            return items, scores
        allowed = np.ones(choice.size, bool)
        if request.cap is not None:
            full = tuple(value for value, count in counts.items() if count >= request.cap.most)
            allowed = ~attributes.meeting(OneOf(request.cap.attribute, full))
        allowed[items] = False
        size = max(_POOL * len(items), size * (4 if len(places) < picks else 1))
        size = min(size, len(items) + _MOST_EXTRA)
        pool = select(choice.within(allowed), min(size, choice.size)).row(0)


def _in_turn(
    current: Current,
    request: Request,
    items: Rows,
    scores: Floats,
    earlier: Rows,
    counts: Counter[str | float],
) -> Iterator[int]:
    """The places of the items that the cap admits, by score or by maximal marginal relevance.

    In that (Carbonell and Goldstein, 1998), each next item has the best mix of its score, scaled
    to 0..1, and its cosine distance from the nearest item already picked.
    """
    cap, diversity = request.cap, request.diversity if len(items) else 0
    values = current.items.attributes.values(cap.attribute, items) if cap else [()] * len(items)
    if diversity:
        keys = unit(_shortened(current.score.match.vectors(np.append(items, earlier))[0]))
        directions, picked = np.split(keys, [len(items)])
        relevance = (1 - diversity) * (scores - scores.min()) / max(np.ptp(scores), 1e-30)
        merit = relevance - diversity * (directions @ picked.T).max(axis=1, initial=-1)
    for place in range(len(items)):
        if diversity:
            place = int(merit.argmax())
            merit[place] = -np.inf
        if not (cap and any(counts[value] >= cap.most for value in values[place])):
            counts.update(set(values[place]))
            yield place
            if diversity:
                merit = np.minimum(merit, relevance - diversity * (directions @ directions[place]))


def _shortened(keys: Floats) -> Floats:
    """A random projection keeps their cosines nearly as they are."""
    if (dim := _MOST_PRODUCTS // len(keys) ** 2 + 32) >= keys.shape[1]:
        return keys
    return keys @ np.random.default_rng(0).standard_normal((keys.shape[1], dim), np.float32)
