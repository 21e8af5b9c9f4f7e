"""Finds the best items that a request allows, asking the index for as few as will do."""

from itertools import pairwise

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.ranking.choice import Choice
from nearkin.ranking.current import Current
from nearkin.ranking.retrieval import SPARE, with_most_lifted
from nearkin.ranking.table import Table
from nearkin.scoring.people import People
from nearkin.scoring.score import picked

_ROUNDING = 1e-5  # the index adds up in another order, so its scores differ by this share
_STRONG_LIFT = 1 / 3  # of a person's largest
_MASKS_A_SCORE = 16  # a block's mask of banned items may have so many times as many cells


def best(current: Current, people: People, choice: Choice, k: int) -> Table:
    """Each one's list. With an exact index it is what scoring every item would give."""
    retrieval, match = current.servable.retrieval, current.score.match
    table, waiting = Table.empty(len(people), k), np.arange(len(people))
    queries = match.queries_of(people)
    depth = choice.depth(retrieval.depth(k))
    while len(waiting):
        found, cells = None, choice.size
        if 4 * depth < len(match.keys):
            found = retrieval.search(match, queries[waiting], depth)
            if not current.score.signals:  # then no one has a score for every item
                cells = depth + choice.size - len(match.keys) + choice.size // _MASKS_A_SCORE
        settled = np.ones(len(waiting), bool)
        for part, some in people.take(waiting).blocks(cells):
            places = waiting[part]
            block = _Block(current, some, queries[places], choice.take(places), k)
            if found is None:
                block.admit_best_of(choice.rows)
            elif retrieval.exact:
                settled[part] = block.admit_found(found[0][part], found[1][part])
            else:
                settled[part] = block.admit_guessed(found[1][part])
            table.put(places, block.table)
        waiting, depth = waiting[~settled], 4 * depth
    return table


class _Block:
    """Some people's best items so far."""

    def __init__(
        self, current: Current, people: People, queries: Floats, choice: Choice, k: int
    ) -> None:
        self._retrieval, self._queries, self._choice = current.servable.retrieval, queries, choice
        self._match, self._ties = current.score.match, current.items.ties
        self._lifts = current.score.lifts(people)
        self.table = Table.empty(len(people), k)

    def admit_best_of(self, rows: Rows) -> None:
        """A matrix product finds them, and they are scored again, to round as they always do."""
        if (k := self.table.items.shape[1] + SPARE) < len(rows):
            scores = self._match.against(self._queries, rows) + picked(self._lifts, rows)
            near = Table.empty(len(scores), k)
            rows = near.with_best(rows, self._choice.open(rows, scores), self._ties).items
        self._admit(np.broadcast_to(rows, (len(self._queries), rows.shape[-1])))

    def admit_found(self, matches: Floats, found: Rows) -> Mask:
        """From an exact index's answer. Gives whose lists no other item could enter."""
        enough = np.isfinite(self._admit(found)).sum(axis=1) >= self.table.items.shape[1]
        # A match that no item that it left out exceeds.
        ceilings = matches[:, -1] + _ROUNDING * np.abs(matches[:, 0])
        self._admit_new()
        if self._lifts is not None:
            self._admit_lifted(self._lifts, found, np.where(enough, ceilings, -np.inf))
        return np.asarray(enough & (self.table.scores[:, -1] > ceilings))

    def admit_guessed(self, found: Rows) -> Mask:
        """From an approximate index's answer, and the most lifted. Gives who had enough of them."""
        choice, lifts, k = self._choice, self._lifts, self.table.items.shape[1]
        out = choice.rules_out(np.arange(len(found))[:, None], found)
        enough = found.shape[1] - out.sum(axis=1) >= k * self._retrieval.surplus
        if lifts is not None:
            trained = choice.banned.items < lifts.shape[1]
            lifts[choice.banned.people[trained], choice.banned.items[trained]] = 0
            if choice.allowed is not None:
                lifts *= choice.allowed[: lifts.shape[1]]
        self._admit(with_most_lifted(np.where(out, -1, found), lifts, self._retrieval.depth(k)))
        self._admit_new()
        return np.asarray(enough)

    def _admit_new(self) -> None:
        if len(self._match.keys) < self._choice.size:
            self.admit_best_of(np.arange(len(self._match.keys), self._choice.size))

    def _admit(self, items: Rows) -> Floats:
        """Gives their scores."""
        scores = self._match.pairs(self._queries, items) + picked(self._lifts, items)
        scores = self._choice.open(items, scores)
        self.table = self.table.with_best(items, scores, self._ties)
        return scores

    def _admit_lifted(self, lifts: Floats, scored: Rows, ceilings: Floats) -> None:
        """The other items whose lift could carry them past the last of a list."""
        everyone = np.arange(len(lifts))
        lifts[everyone[:, None], np.where(scored < 0, scored[:, :1], scored)] = 0
        # The most lifted go first. They raise the bar, and few others are left to score.
        for least in np.maximum(_STRONG_LIFT * lifts.max(axis=1), 0), 0:
            bar = np.maximum(np.maximum(self.table.scores[:, -1], -1e30) - ceilings, least)
            places, items = np.divmod(np.flatnonzero(lifts > bar[:, None]), lifts.shape[1])
            scores = lifts[places, items]
            lifts[places, items] = 0
            qualify = ~self._choice.rules_out(places, items)
            places, items, scores = places[qualify], items[qualify], scores[qualify]
            ends = np.searchsorted(places, everyone, "right").tolist()
            for place, (start, end) in enumerate(pairwise([0, *ends])):
                if start < end:
                    query, run = self._queries[place : place + 1], items[None, start:end]
                    scores[start:end] += self._match.pairs(query, run)[0]
            if len(items):
                self.table = self.table.with_each(places, items, scores, self._ties)
