"""The base class of signals: the terms of a method's score, which is their sum.

A method is an embedding algorithm, such as ALS. Its terms are a user's vector against an item's
(`Match`), and perhaps item-to-item terms (`Neighbours`, `Factored`).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.scoring.part import Part, Sizes
from nearkin.scoring.query_batch import QueryBatch


class Signal(Part, ABC):
    """A term of the score. It needs only `checked` and `scores`; the rest follows from them."""

    @abstractmethod
    def scores(self, people: QueryBatch) -> Floats:
        """(users, trained items), as a new array that the caller may change."""

    @property
    def reads_order(self) -> bool:
        """False if it needs only `Histories.summed`: each user's distinct items, in no order."""
        return True

    def quantized(self) -> "Signal":
        """A signal with nearly the same scores in fewer bytes, where there is one."""
        return self

    def shares(self, person: QueryBatch, events: Rows, items: Rows) -> Floats:
        """(events, items): what some of one user's items add to trained items' scores.

        It explains a list. `events` are indexes into the user's summed history. By default, an
        event's share is the score of a history of that event alone, less that of an empty history.
        """
        history = person.histories.summed
        starts = np.append(events, 0)
        ends = np.append(events + 1, 0)
        each_alone_then_empty = history.between(starts, ends)
        histories = replace(each_alone_then_empty, steps=np.arange(len(events)))
        blocks = QueryBatch.anonymous(histories).blocks(int(items.max(initial=0)))
        scores = np.vstack([self.scores(block)[:, items] for _, block in blocks])
        return np.asarray(scores[:-1] - scores[-1])


@dataclass(frozen=True, eq=False)
class Weighted(Signal):
    """Another signal multiplied by a constant, as in a blend of methods."""

    kind = "weighted"
    signal: Signal
    weight: float

    def checked(self, sizes: Sizes) -> Self:
        return replace(self, signal=self.signal.checked(sizes), weight=float(self.weight))

    def scores(self, people: QueryBatch) -> Floats:
        scores = self.signal.scores(people)
        scores *= self.weight
        return scores

    @property
    def reads_order(self) -> bool:
        return self.signal.reads_order

    def quantized(self) -> Signal:
        return replace(self, signal=self.signal.quantized())

    def shares(self, person: QueryBatch, events: Rows, items: Rows) -> Floats:
        return self.weight * self.signal.shares(person, events, items)
