"""Shortlists the unsold items (in the items table, but not trained on) to score for a user."""

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.kernels.search import best_sums
from nearkin.query.query import Query

_FEWEST_UNSOLD = 20_000  # fewer are all scored
_MOST_RECENT_SHARE = 0.02  # of upserted items beside the unsold; more cost as much as scoring all
_MOST_TERMS = 24
_MOST_ENTRIES = 20_000  # that are read for those terms
_SPARE = 64  # items, since their other terms may reorder them


def shortlist(query: Query, terms: Floats, count: int) -> Rows | None:
    """Eligible new items, among which the best `count` are likely to be. None means all of them.

    The shortlist has the unsold items that best match the `terms` of the user's history, and all
    new items that were upserted or have users. So the cost does not grow with the items table.
    """
    space = query.space
    texts = space.texts
    first = space.trained_size
    if texts is None or texts.width > len(texts.terms):  # a column of vectors has no rare terms
        return None
    end = texts.stored.rows.shape[0]
    changed = space.match.from_users.items
    if texts.changed is not None:
        changed = np.concatenate([changed, texts.changed[texts.changed >= first]])
    unsold = end - first
    if unsold < _FEWEST_UNSOLD or len(changed) + space.size - end > _MOST_RECENT_SHARE * unsold:
        return None

    postings = texts.stored.by_term(first)
    wanted = terms.nonzero()[0]
    gains = _gains(query, wanted, terms[wanted])
    ranges = np.array([postings.indptr[wanted], postings.indptr[wanted + 1]], np.int64)
    chosen = _affordable(gains, ranges[1] - ranges[0])
    found = best_sums(
        postings.indices,
        postings.data,
        np.ascontiguousarray(ranges[:, chosen]),
        gains[chosen],
        query.eligible[first:end],
        space.ties[first:end],
        count + _SPARE,
    )
    if len(found) < count:
        return None
    recent = np.concatenate([changed, np.arange(end, space.size)])
    return np.union1d(found + first, recent[query.eligible[recent]])


def _gains(query: Query, terms: Rows, weights: Floats) -> Floats:
    """Each term's value: its weight in the history, plus its effect on an item's vector match."""
    gains = weights / weights.max(initial=1e-20)
    regression = query.space.match.from_text.regression
    if regression is not None and query.space.match.mlp is None:
        matches = regression.weights[terms, :-1] @ query.embedding.vector[0]
        gains += matches / np.abs(matches).max(initial=1e-20)
    return np.asarray(gains, np.float32)


def _affordable(gains: Floats, lengths: Rows) -> Rows:
    """The indexes of the terms with the highest gains, within the budget of postings to read."""
    order = np.argsort(-gains, kind="stable")
    order = order[(gains[order] > 0) & (lengths[order] <= _MOST_ENTRIES // 2)][:_MOST_TERMS]
    return order[lengths[order].cumsum() <= _MOST_ENTRIES]
