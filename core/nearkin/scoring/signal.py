"""The base class of signals: the terms of a method's score, which is their sum."""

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
        """A new array of (people, the items that it was trained on)."""

    @property
    def reads_order(self) -> bool:
        """Whether it needs more of a history than the summed view."""
        return True

    def quantized(self) -> "Signal":
        """Nearly the same, in fewer bytes."""
        return self

    def shares(self, person: QueryBatch, events: Rows, items: Rows) -> Floats:
        """What these entries of one person's summed history add to trained items: (events, items).

        By default, what each would give if it were the only one.
        """
        history = person.histories.summed
        starts = np.append(events, 0)  # the last is a history of nothing
        alone = history.between(starts, np.append(events + 1, 0))
        people = QueryBatch.anonymous(replace(alone, steps=np.arange(len(events))))
        blocks = people.blocks(int(items.max(initial=0)))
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
