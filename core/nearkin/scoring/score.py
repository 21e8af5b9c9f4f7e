"""A trained method's whole score of items for users: the sum of its terms.

The main term is the `Match` of a user's vector with an item's. The sum of the other terms
(signals), such as an item-to-item table, is called the lift. Serving, bulk lists, validation and
tuning all use this one class.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.scoring.match import Match
from nearkin.scoring.part import Sizes
from nearkin.scoring.query_batch import QueryBatch
from nearkin.scoring.signal import Signal


@dataclass(frozen=True, eq=False)
class Score(Signal):
    """The match, which the index searches, plus the lift that the other signals give."""

    kind = "sum"
    match: Match
    signals: tuple[Signal, ...] = ()

    def checked(self, sizes: Sizes) -> Self:
        signals = tuple(signal.checked(sizes) for signal in self.signals)
        return replace(self, match=self.match.checked(sizes), signals=signals)

    @property
    def reads_order(self) -> bool:
        return any(signal.reads_order for signal in (self.match, *self.signals))

    def lifts(self, people: QueryBatch) -> Floats | None:
        """The sum of the signals besides the match: (people, trained items). None without any."""
        if not self.signals:
            return None
        lifts = self.signals[0].scores(people).astype(np.float32, copy=False)
        for signal in self.signals[1:]:
            lifts += signal.scores(people)
        return lifts

    def scores(self, people: QueryBatch) -> Floats:
        """The whole score: (people, trained items)."""
        scores = self.match.scores(people)
        lifts = self.lifts(people)
        return scores if lifts is None else np.add(scores, lifts, out=scores)

    def of(self, people: QueryBatch, items: Rows) -> Floats:
        """Each person's scores for their own row of items."""
        scores = self.match.pairs(self.match.queries_of(people), items)
        for places, block in people.blocks(len(self.match.keys)) if self.signals else ():
            scores[places] += picked(self.lifts(block), items[places])
        return scores

    def shares(self, person: QueryBatch, events: Rows, items: Rows) -> Floats:
        """What these entries of one person's summed history add to each item: (events, items)."""
        shares = self.match.shares(person, events, items)
        trained = items < len(self.match.keys)
        for signal in self.signals:
            shares[:, trained] += signal.shares(person, events, items[trained])
        return shares


def picked(lifts: Floats | None, items: Rows) -> Floats | float:
    """Each person's lifts for their own row of items. An item added after training gets 0."""
    if lifts is None:
        return 0.0
    trained = items < lifts.shape[1]
    return np.asarray(lifts[np.arange(len(lifts))[:, None], items * trained] * trained)
