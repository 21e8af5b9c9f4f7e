"""What the selector does for one wish, done for blocks of trained users in a few array steps.

The lists and scores are the selector's, to the last bit. Only the cost differs: no step is taken
for each user, so threads can share the work.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.ranking.selection import SPARE, ceilings
from nearkin.ranking.servable import Servable

_BLOCK_CELLS = 1 << 21  # users times items; a block should stay in the cache
_FEWEST_IN_A_BLOCK = 8
_GATHERED_CELLS = 1 << 17
_STRONG_LIFT = 1 / 3  # of a user's largest


class Table(NamedTuple):
    """A list in each row, best first. Where a list is short, its items are -1."""

    items: Rows  # (users, k)
    scores: Floats  # (users, k)

    @classmethod
    def empty(cls, users: int, k: int) -> "Table":
        return cls(np.full((users, k), -1), np.full((users, k), -np.inf, np.float32))


@dataclass(frozen=True)
class Bulk:
    servable: Servable
    k: int
    banned: Rows  # for everyone
    include_seen: bool

    @property
    def possible(self) -> bool:
        """It takes an exact index, and the bounds that it gives."""
        items = len(self.servable.graph.items)
        return self.servable.retrieval.exact and _FEWEST_IN_A_BLOCK * items <= _BLOCK_CELLS

    def select(self, users: Rows, threads: int) -> Table:
        """The users' lists. One that would take most of the catalogue to settle is left empty."""
        embedding, table = self.servable.embedding, Table.empty(len(users), self.k)
        size, depth = _BLOCK_CELLS // len(embedding.keys), self.k + SPARE
        waiting = np.arange(len(users))
        with ThreadPoolExecutor(threads) as pool:
            while len(waiting) and 4 * depth < len(embedding.keys):
                queries = embedding.queries[users[waiting]]
                matches, found = self.servable.retrieval.search(embedding, queries, depth)
                cuts = range(size, len(waiting), size)
                blocks = (np.split(a, cuts) for a in (users[waiting], found, ceilings(matches)))
                items, scores = map(np.vstack, zip(*pool.map(self._best, *blocks), strict=True))
                settled = scores[:, -1] > ceilings(matches)
                table.items[waiting[settled]] = items[settled]
                table.scores[waiting[settled]] = scores[settled]
                waiting, depth = waiting[~settled], 4 * depth
        return table

    def _best(self, users: Rows, candidates: Rows, ceiling: Floats) -> Table:
        """Of the candidates, and of the items whose lift could carry them past the last one."""
        block = _Block(self.servable, users, self.k)
        block.rule_out(self.banned, seen=not self.include_seen)
        block.admit(np.arange(len(users)).repeat(candidates.shape[1]), candidates.ravel())
        if self.servable.embedding.neighbours is not None:
            # The most lifted go first. They raise the bar, and few others are left to score.
            for least in _STRONG_LIFT * block.lifts.max(axis=1), 0:
                bar = np.maximum(block.table.scores[:, -1] - ceiling, np.maximum(least, 0))
                lifted = np.flatnonzero(block.lifts > bar[:, None])
                block.admit(*np.divmod(lifted, block.lifts.shape[1]))
        return block.table


class _Block:
    """Some users' best items so far. An item that is ruled out, or scored, has a lift of -inf."""

    def __init__(self, servable: Servable, users: Rows, k: int) -> None:
        self._graph, self._embedding, self._users = servable.graph, servable.embedding, users
        self.table = Table.empty(len(users), k)
        if (neighbours := self._embedding.neighbours) is None:
            self.lifts: Floats = np.zeros((len(users), len(self._graph.items)), np.float32)
        else:
            self.lifts = neighbours.of_users(self._graph, users)

    def rule_out(self, items: Rows, *, seen: bool) -> None:
        self.lifts[:, items] = -np.inf
        if seen:
            self.lifts[self._graph.matrix[self._users].nonzero()] = -np.inf

    def admit(self, place: Rows, item: Rows) -> None:
        """Score each item for the user at its place, and keep the best."""
        embedding, scores = self._embedding, self.lifts[place, item]
        step = max(_GATHERED_CELLS // embedding.keys.shape[1], 1)
        for part in (slice(start, start + step) for start in range(0, len(item), step)):
            queries = embedding.queries[self._users[place[part]]]
            scores[part] += embedding.dot_each(queries, item[part])
        self.lifts[place, item] = -np.inf
        users, k = self.table.items.shape
        contends = (scores >= self.table.scores[place, -1]) & (scores > -np.inf)
        place = np.concatenate([np.arange(users).repeat(k), place[contends]])
        item = np.concatenate([self.table.items.ravel(), item[contends]])
        scores = np.concatenate([self.table.scores.ravel(), scores[contends]])
        order = np.lexsort((item, -scores, place))
        best = order[np.searchsorted(place[order], np.arange(users))[:, None] + np.arange(k)]
        self.table = Table(item[best], scores[best])
