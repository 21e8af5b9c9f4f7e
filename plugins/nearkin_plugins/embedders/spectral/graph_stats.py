"""The statistics of the whole user-item graph that `spectral` needs: sizes, popularity and trend.

In distributed training each process, or rank, holds only some users. These figures cover the users
of all ranks, so that every rank makes the same choices.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from nearkin import Floats, Graph, Ranks

DAY = 86_400.0
_TREND_PRIOR = 2  # users' worth of average trend that every item starts with
_BLOCK = 1 << 22  # user-item pairs that are read at a time


@dataclass(frozen=True, eq=False)
class GraphStats:
    graph: Graph  # this rank's
    ranks: Ranks
    users: int
    pairs: int  # distinct user-item pairs
    popularity: Floats  # (items,)
    weighted: bool  # whether any two weights differ
    now: float | None  # the latest time
    days: float  # from the earliest time to the latest
    _shares: dict[float, Floats] = field(default_factory=dict)

    @classmethod
    def of(cls, graph: Graph, ranks: Ranks) -> Self:
        def ends(values: Floats) -> tuple[float, float]:
            lows, highs = zip(*ranks.gather((values.min(), values.max())), strict=True)
            return float(min(lows)), float(max(highs))

        users, pairs = ranks.sum(np.array([len(graph.users), graph.matrix.nnz])).tolist()
        popularity = ranks.sum(graph.popularity.copy())
        lightest, heaviest = ends(graph.matrix.data)
        now = None
        days = 0.0
        if graph.times is not None:
            first, now = ends(graph.times)
            days = (now - first) / DAY
        return cls(graph, ranks, users, pairs, popularity, lightest != heaviest, now, days)

    @property
    def items(self) -> int:
        return len(self.graph.items)

    def recent_share(self, days: float) -> Floats:
        """(items,): each item's time-decayed share of users over its undecayed share, smoothed.

        `days` is the half-life. An item with an average trend gets 1.
        """
        times = self.graph.times
        items = self.graph.matrix.indices
        if times is None or self.now is None:
            return np.ones(self.items, np.float32)
        if days not in self._shares:
            recent = np.zeros(self.items)
            for start in range(0, len(times), _BLOCK):
                block = slice(start, start + _BLOCK)
                recency = np.exp2((times[block] - self.now) / (days * DAY))
                recent += np.bincount(items[block], recency, self.items)
            recent = self.ranks.sum(recent)
            recent *= self.pairs / recent.sum()
            shares = (recent + _TREND_PRIOR) / (self.popularity + _TREND_PRIOR)
            self._shares[days] = shares.astype(np.float32)
        return self._shares[days]
