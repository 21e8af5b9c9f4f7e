"""Items with scores: what a retriever finds, and what a list is made of."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Mask, Rows


@dataclass(frozen=True, slots=True, eq=False)
class Scored:
    items: Rows  # int64
    scores: Floats

    @classmethod
    def joined(cls, parts: Iterable["Scored"]) -> "Scored":
        """One after another."""
        parts = [part for part in parts if len(part)]
        if len(parts) < 2:
            return parts[0] if parts else NO_ITEMS
        items = np.concatenate([part.items for part in parts])
        return cls(items, np.concatenate([part.scores for part in parts]))

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, places: slice | Rows | Mask) -> "Scored":
        return Scored(self.items[places], self.scores[places])

    def best(self, count: int, ties: Rows) -> "Scored":
        """The highest so many, in order. Of equal scores, the item with the lower tie is first."""
        items = self.items
        scores = self.scores
        if len(items) > 2 * count:
            parted = scores.copy()
            parted.partition(len(items) - count)
            leaders = (scores >= parted[-count]).nonzero()[0]
            items = items[leaders]
            scores = scores[leaders]
        order = (-scores).argsort()
        ordered = scores[order]
        if np.count_nonzero(ordered[1:] == ordered[:-1]):
            order = np.lexsort((ties[items], -scores))
        return Scored(items[order[:count]], ordered[:count])

    def in_order(self, ties: Rows) -> "Scored":
        return self.best(len(self), ties)


NO_ITEMS = Scored(np.empty(0, np.int64), np.empty(0, np.float32))

# A list, best first, in blocks. A block is only made when those before it are used up.
Ranking = Iterator[Scored]


class RankingReader:
    """Takes any number of items at a time from a ranking."""

    def __init__(self, ranking: Ranking) -> None:
        self._ranking = ranking
        self._unread = NO_ITEMS

    def take(self, count: int) -> Scored:
        """The next so many, or as many as are left."""
        parts = [self._unread]
        held = len(self._unread)
        while held < count and (block := next(self._ranking, None)) is not None:
            parts.append(block)
            held += len(block)
        available = Scored.joined(parts)
        self._unread = available[count:]
        return available[:count]
