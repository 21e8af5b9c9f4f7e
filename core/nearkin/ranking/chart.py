"""Lists that are the same for everyone, but for what each may not get."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.ranking.choice import Choice
from nearkin.ranking.table import Table

_EVERY, _LEADERS = 16, 64  # a sample of the items tells the score that about their product reach


@dataclass(frozen=True, eq=False)
class Chart:
    scores: Floats  # (items,)

    def best(self, choice: Choice, k: int, ties: Rows) -> Table:
        rows, needed = self._leaders, k + choice.banned.lengths.max()
        if choice.allowed is not None:
            rows = rows[choice.allowed[rows]]
        rows = choice.rows if len(rows) < needed else rows
        if len(rows) > needed:
            rows = rows[self.scores[rows] >= np.partition(self.scores[rows], -needed)[-needed]]
        table = Table.empty(len(choice.banned), k)
        for places in choice.blocks():
            scores = np.broadcast_to(self.scores[rows], (len(places), len(rows)))
            scores = choice.take(places).open(rows, scores)
            table.put(places, Table.empty(len(places), k).with_best(rows, scores, ties))
        return table

    @cached_property
    def _leaders(self) -> Rows:
        sample = self.scores[::_EVERY]
        place = max(len(sample) - _LEADERS, 0)
        return np.flatnonzero(self.scores >= np.partition(sample, place)[place])
