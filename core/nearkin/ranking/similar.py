"""Items like an item."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.ranking.current import Current
from nearkin.ranking.selection import Choice
from nearkin.ranking.table import Table
from nearkin.ranking.variety import unit

_SUPPORT = 5  # users that an item needs for its similarities to count half


def most_like(current: Current, rows: Rows) -> Iterator[Callable[[Choice, int], Table]]:
    """For each item, what selects the k most like it.

    The score is the cosine of the keys times `users / (users + 5)`, which keeps items of which
    little is known from topping lists by chance.
    """
    everything, new, users = np.arange(len(current.items)), current.new_items, current.popularity
    new_lengths = np.linalg.norm(new.keys[:, :-1], axis=1)[new.slots]
    lengths = np.maximum(np.append(current.servable.key_lengths, new_lengths), 1e-30)
    plain = replace(current.score.match, bias=None, mlp=None)
    likeness = plain.against(unit(plain.vectors(rows)[0]), everything)
    likeness *= users / (users + _SUPPORT) / lengths

    def select(scores: Floats, choice: Choice, k: int) -> Table:
        scores = choice.open(everything, scores[None])
        return Table.empty(1, min(k, choice.size)).with_best(everything, scores, current.items.ties)

    return (partial(select, scores) for scores in likeness)
