"""Finds the sampled negatives that a user has had already, for SASRec's loss to leave out.

This applies to a log in which nobody takes an item twice. Such items cannot come next, and are
never offered. Left out of the softmax, they are not pushed away from the users who like them, and
the network need not learn to avoid them. A "step" is all of one user's events at one moment.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from nearkin import Graph, Histories, Mask, Rows

_FEW_REPEATS = 1.01  # the most events per distinct user-item pair, for a log without repeats


@dataclass(frozen=True, eq=False)
class Seen:
    histories: Histories
    steps_left: Rows  # for each event, 1 + how many steps follow it in the whole log
    by_pair: sparse.csr_array  # (users, items): `steps_left` of the pair's first event

    @classmethod
    def of(cls, graph: Graph) -> Self | None:
        """None if users do repeat items, since the network then has to learn when."""
        histories = graph.histories
        if len(histories.items) > _FEW_REPEATS * graph.matrix.nnz:
            return None
        steps_left = (histories.step[-1] + 1 - histories.step).astype(np.int32)
        pairs = histories.people.astype(np.int64) * len(graph.items) + histories.items
        _, firsts = np.unique(pairs, return_index=True)
        cells = histories.people[firsts], histories.items[firsts]
        by_pair = sparse.csr_array((steps_left[firsts], cells), graph.matrix.shape)
        return cls(histories, steps_left, by_pair)

    def among(self, targets: Rows, items: Rows) -> Mask:
        """(targets, items): whether the event's user had the item in that step or before it."""
        users, places = np.unique(self.histories.people[targets], return_inverse=True)
        had = self.by_pair[users][:, items].toarray()
        return np.asarray(had[places] >= self.steps_left[targets, None])
