"""Shortlists the unsold items (in the items table, but not trained on) to score for a user.

The vector index lacks these items, and a large table may have too many to score for each request.
`shortlist` picks some by the words that they share with the user's history, and `able_to_reach`
rules them all out by a bound on their scores. A "key" is an item's vector.
"""

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.kernels.search import best_sums
from nearkin.query.query import Query

_FEWEST_UNSOLD = 20_000  # with fewer unsold items, all are scored
_MOST_CHANGED_SHARE = 0.02  # changed items per unsold item; more cost as much as scoring all
_MOST_TERMS = 24  # of the history's texts, that are looked up in the inverted index
_MOST_ENTRIES = 20_000  # postings that are read for those terms
_SPARE = 64  # extra items in a shortlist, since their other terms may reorder them


def shortlist(query: Query, terms: Floats, count: int) -> Rows | None:
    """Eligible new items, among which the best `count` are likely to be. None means all of them.

    The shortlist has the unsold items that best match the `terms` of the user's history, and all
    new items that were upserted or have users. So the cost does not grow with the items table.
    """
    space = query.space
    texts = space.texts
    if texts is None or texts.width > len(texts.terms):  # a column of vectors has no rare terms
        return None
    changed = _changed_items(query)
    if changed is None:
        return None

    postings = texts.stored.by_term
    wanted = terms.nonzero()[0]
    gains = _gains(query, wanted, terms[wanted])
    starts = texts.stored.term_starts(space.trained_size)[wanted]
    ends = postings.indptr[wanted + 1]
    chosen = _affordable(gains, ends - starts)
    found = best_sums(
        postings.indices,
        postings.data,
        np.array([starts[chosen], ends[chosen]], np.int64),
        gains[chosen],
        query.eligible,
        space.ties,
        count + _SPARE,
    )
    if len(found) < count:
        return None
    return np.union1d(found, changed) if len(changed) else found


def able_to_reach(query: Query, score: float) -> Rows | None:
    """The eligible new items whose match may reach this score. None means all of them.

    An unsold item's key is about as long as an average item's, and a list's items have longer ones.
    So most often only the items that have changed since training need to be scored.
    """
    changed = _changed_items(query)
    if changed is None or query.space.match.unsold_ceiling(query.embedding.vector[0]) >= score:
        return None
    return np.unique(changed)


def _changed_items(query: Query) -> Rows | None:
    """The eligible new items that were added, upserted or taken since training, perhaps twice.

    None if to score all new items costs little more: the unsold are few, or these are many.
    """
    space = query.space
    texts = space.texts
    first = space.trained_size
    end = first if texts is None else texts.stored.rows.shape[0]
    unsold = end - first
    if texts is None or unsold < _FEWEST_UNSOLD:
        return None
    parts = [space.match.from_users.items, np.arange(end, space.size)]
    if texts.changed is not None:
        parts.append(texts.changed[texts.changed >= first])
    changed = np.concatenate(parts)
    if len(changed) > _MOST_CHANGED_SHARE * unsold:
        return None
    return np.asarray(changed[query.eligible[changed]])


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
