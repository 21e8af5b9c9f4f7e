"""Items like an item."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.terms import unit
from nearkin.ranking.choice import Choice
from nearkin.ranking.current import Current
from nearkin.ranking.table import Table

_SUPPORT = 5  # users that an item needs for its similarities to count half
_TEXT_WORTH = 0.6  # of a cosine of texts, beside one of keys


def most_like(current: Current, rows: Rows) -> Iterator[Callable[[Choice, int], Table]]:
    """For each item, what selects the k most like it.

    The score is the cosine of the keys times `users / (users + 5)`, which keeps items of which
    little is known from topping lists by chance. What users leave unsaid, the texts say. An item
    with neither is like no other.
    """
    everything, users = np.arange(len(current.items)), current.popularity
    plain, texts = replace(current.score.match, bias=None, mlp=None), current.items.texts
    used, trained = np.flatnonzero(users), len(current.items.trained)
    lengths = np.linalg.norm(plain.vectors(used[used >= trained])[0], axis=1)
    lengths = np.append(current.servable.key_lengths[used[used < trained]], lengths)
    support = users / (users + _SUPPORT)
    likeness: Floats = np.zeros((len(rows), len(users)), np.float32)
    likeness[:, used] = plain.against(unit(plain.vectors(rows)[0]), used) / (lengths + 1e-30)
    likeness *= support
    related = (users[rows, None] > 0) & (users > 0)
    if texts is not None and (own := texts.take(rows)).nnz:
        worded, cosines = (
            np.diff(own.indptr)[:, None] > 0,
            texts.times(own.toarray().T, 0, len(users)).T,
        )
        said = np.where(worded, np.maximum(support[rows, None], 0.5), 1)
        likeness = said * likeness + _TEXT_WORTH * (1 - said * support) * cosines
        related |= (worded & (users > 0)) | (cosines > 0)
    likeness[~related] = -np.inf

    def select(scores: Floats, choice: Choice, k: int) -> Table:
        scores = choice.open(everything, scores[None])
        return Table.empty(1, min(k, choice.size)).with_best(everything, scores, current.items.ties)

    return (partial(select, scores) for scores in likeness)
