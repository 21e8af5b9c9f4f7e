"""Items with scores: what a retriever finds, and what a list is made of.

`Scored` is a pair of arrays. A `Ranking` is a lazy sequence of them, so that a request computes
only as much of its list as its page needs.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.kernels.selection import best_scored, leading_items


@dataclass(frozen=True, slots=True, eq=False)
class Scored:
    items: Rows  # int64
    scores: Floats

    @classmethod
    def joined(cls, parts: Iterable["Scored"]) -> "Scored":
        """Concatenate the parts, without sorting or removing duplicates."""
        parts = [part for part in parts if len(part.items)]
        if len(parts) < 2:
            return parts[0] if parts else NO_ITEMS
        items = np.concatenate([part.items for part in parts])
        return cls(items, np.concatenate([part.scores for part in parts]))

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, places: slice | Rows | Mask) -> "Scored":
        return Scored(self.items[places], self.scores[places])

    def best(self, count: int, ties: Rows) -> "Scored":
        """The best `count` items, best first. Of equal scores, the lower `ties` value wins."""
        items = np.ascontiguousarray(self.items, np.int64)
        return Scored(*best_scored(items, np.ascontiguousarray(self.scores), ties, int(count)))

    def in_order(self, ties: Rows) -> "Scored":
        return self.best(len(self), ties)


NO_ITEMS = Scored(np.empty(0, np.int64), np.empty(0, np.float32))


def best_eligible(scores: Floats, eligible: Mask, count: int, floor: float = -np.inf) -> Rows:
    """The `count` eligible items that score best above `floor`, and perhaps a few more, unordered.

    `scores` has one for each item.
    """
    items = leading_items(np.ascontiguousarray(scores, np.float32), eligible, count, floor)
    if len(items) <= 2 * count:
        return items
    return items[scores[items].argpartition(-count)[-count:]]  # ties left too many


# A list, best first, in blocks. A block is only made when those before it are used up.
Ranking = Iterator[Scored]


class RankingReader:
    """Takes any number of items at a time from a ranking."""

    def __init__(self, ranking: Ranking) -> None:
        self._ranking = ranking
        self._unread = NO_ITEMS

    def take(self, count: int) -> Scored:
        """The next `count` items, or as many as are left."""
        available = self._unread
        if len(available.items) < count:
            available = Scored.joined(self._blocks_with(count))
        self._unread = available[count:]
        return available[:count]

    def _blocks_with(self, count: int) -> list[Scored]:
        blocks = [self._unread]
        held = len(self._unread.items)
        for block in self._ranking:
            blocks.append(block)
            held += len(block.items)
            if held >= count:
                break
        return blocks
