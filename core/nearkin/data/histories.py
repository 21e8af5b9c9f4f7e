"""Users' event sequences: the one form that training data, recorded events and requests share.

The events of all users lie in flat arrays with an offset for each user, like the rows of a CSR
matrix. Items are row numbers, not ids.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats, Mask, Rows
from nearkin.cached import cached
from nearkin.data.interactions import Interactions
from nearkin.data.sorting import sort_with_order, spans, starts_of
from nearkin.data.weighting import TYPES_TOLD_APART
from nearkin.kernels.histories import sum_repeats

NOW = np.inf  # the time of a request's own events
_NO_TIMES = np.empty(0)
COLUMNS = "items", "weights", "times", "steps", "baskets", "types", "effects", "families"


@dataclass(frozen=True, eq=False)
class Histories:
    """The events of several people, in columns. Each person's events lie together, oldest first.

    A step is one moment: a click, or all the items of a basket. Its events have no order.
    The summed view has no steps at all, and one event for each of a person's distinct items.
    """

    starts: Rows  # (people + 1,): where each person's events begin
    items: Rows
    weights: Floats
    times: Floats | None = None  # seconds
    steps: Rows | None = None  # rises by one at each step; None for the summed view
    baskets: Rows | None = None  # -1 where an event has none
    types: Rows | None = None  # of `type_names`; None where there is only one
    effects: Rows | None = None  # of `Effect`; None where all are likes
    type_names: tuple[str, ...] = ()
    families: Rows | None = None  # of `Family`; None where the types tell it

    @classmethod
    def of(cls, log: Interactions) -> "Histories":
        """A history for each user of a log. In a log without order, each history is one step."""
        order = history_order(log)
        starts = starts_of(log.user, len(log.users))
        histories = cls(
            starts=starts,
            items=log.item[order],
            weights=log.weight[order],
            times=None if log.time is None else log.time[order],
            steps=_steps(starts, *(moments[order] for moments in log.moments)),
            baskets=None if log.basket is None else log.basket[order],
            effects=None if log.effect is None else log.effect[order],
        )
        type_names = log.weighting.types[:TYPES_TOLD_APART]
        if log.type is None or len(type_names) < 2:
            return histories
        return replace(
            histories,
            types=log.weighting.codes(log.type)[order],
            type_names=type_names,
            families=log.weighting.families(log.type, log.effects)[order],
        )

    @classmethod
    def of_sessions(cls, sessions: Sequence[Rows]) -> "Histories":
        """A history for each list of items, as if they were used one after the other just now."""
        starts = np.array([0, *accumulate(map(len, sessions))])
        items = np.concatenate(sessions)
        size = len(items)
        return cls(starts, items, np.ones(size, np.float32), np.full(size, NOW), np.arange(size))

    @classmethod
    def stacked(cls, parts: Sequence["Histories"]) -> "Histories":
        """The people of each part, one after another. `counted_from` then renumbers the steps."""
        names = [name for name in COLUMNS if getattr(parts[0], name) is not None]
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in names
        }
        starts = np.concatenate([[0], *(part.lengths for part in parts)]).cumsum()
        return replace(parts[0], starts=starts, **columns)

    def counted_from(self, last: int) -> "Histories":
        """The histories with their steps renumbered, to follow the step number `last`."""
        if self.steps is None:
            return self
        return replace(self, steps=_steps(self.starts, self.steps).astype(np.int64) + last)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached
    def lengths(self) -> Rows:
        """(people,): each person's number of events."""
        return self.starts[1:] - self.starts[:-1]

    @cached
    def people(self) -> Rows:
        """(events,): the person to whom each event belongs."""
        return np.arange(len(self), dtype=np.int32).repeat(self.lengths)

    @property
    def step(self) -> Rows:
        """`steps`, where a summed view counts as one step for each person."""
        return self.people if self.steps is None else self.steps

    def take(self, people: Rows) -> "Histories":
        """The histories of these people. -1 stands for someone without events."""
        starts = self.starts[people]
        return self.between(starts, np.where(people < 0, starts, self.starts[people + 1]))

    def of_one(self, person: int) -> "Histories":
        """As `take` for one person, and several times as fast."""
        if person < 0:
            return self.of_run(0, 0)
        return self.of_run(self.starts.item(person), self.starts.item(person + 1))

    def of_run(self, start: int, end: int) -> "Histories":
        """The events from `start` up to `end`, as one person's history."""
        run = slice(start, end)
        return Histories(
            np.array([0, end - start], np.int64),
            self.items[run].astype(np.int64),
            self.weights[run],
            None if self.times is None else self.times[run],
            None if self.steps is None else self.steps[run],
            None if self.baskets is None else self.baskets[run],
            None if self.types is None else self.types[run],
            None if self.effects is None else self.effects[run],
            self.type_names,
            None if self.families is None else self.families[run],
        )

    def between(self, starts: Rows, ends: Rows) -> "Histories":
        """A history for each run of events."""
        return self._with(np.concatenate([[0], (ends - starts).cumsum()]), spans(starts, ends))

    def where(self, keep: Mask) -> "Histories":
        """The histories with only the events in `keep`."""
        if keep.all():
            return self
        events = np.flatnonzero(keep)
        return self._with(np.searchsorted(events, self.starts), events)

    def with_effect(self, effect: int) -> "Histories":
        return self.where(np.asarray(self.effects == effect))

    def in_order(self) -> "Histories":
        """The histories with steps. A summed view gets them from its times."""
        if self.steps is not None:
            return self
        no_events = self.where(self.items < 0)
        return self.then(no_events)

    def latest(self, count: int) -> "Histories":
        """Each person's latest `count` events."""
        if len(self.items) <= count or self.lengths.max() <= count:
            return self
        ordered = self.in_order()
        ends = ordered.starts[1:]
        return ordered.between(np.maximum(ordered.starts[:-1], ends - count), ends)

    def then(self, later: "Histories") -> "Histories":
        """Continue each person's history with their events in `later`.

        If both have times, the events are merged in the order of time.
        """
        are_later = np.arange(len(self.items) + len(later.items)) >= len(self.items)
        # The sort keys of one person's events, the most significant first.
        moments: list[Any] = [are_later, np.concatenate([self.step, later.step])]
        times = None
        if self.times is not None and later.times is not None:
            times = np.concatenate([self.times, later.times])
            moments.insert(0, times)
        people = [np.concatenate([self.people, later.people])] if len(self) > 1 else []
        order = np.lexsort((*reversed(moments), *people))
        starts = self.starts + later.starts
        names = self.type_names or later.type_names
        types = None
        if names:
            types = np.concatenate([self._types_or_commonest, later._types_or_commonest])[order]
        return Histories(
            starts,
            np.concatenate([self.items, later.items])[order],
            np.concatenate([self.weights, later.weights])[order],
            None if times is None else times[order],
            _steps(starts, *(column[order] for column in moments)),
            types=types,
            type_names=names,
        )

    @property
    def summed(self) -> "Histories":
        """Each person's distinct items, with each one's summed weight and latest time."""
        return self if self.steps is None else self._summed  # to cache `self` would be a cycle

    @cached
    def _summed(self) -> "Histories":
        # One sort key for both, with the person in the high 32 bits and the item in the low.
        keys = self.items if len(self) == 1 else self.people.astype(np.int64) << 32 | self.items
        times = _NO_TIMES if self.times is None else self.times
        order = keys.argsort(kind="stable")
        starts, items, weights, times = sum_repeats(
            self.starts, order, self.items, self.weights, times
        )
        return Histories(starts, items, weights, None if self.times is None else times)

    def matrix(self, values: Floats, items: int) -> sparse.csr_array:
        """(people, items), from a value for each event."""
        index = sparse.get_index_dtype(maxval=max(len(values), items))
        columns = self.items.astype(index, copy=False)
        return sparse.csr_array((values, columns, self.starts.astype(index)), (len(self), items))

    @property
    def _types_or_commonest(self) -> Rows:
        return np.zeros(len(self.items), np.int8) if self.types is None else self.types

    def _with(self, starts: Rows, events: Rows) -> "Histories":
        """The events at these positions, divided among people by `starts`."""
        columns = ((name, getattr(self, name)) for name in COLUMNS)
        taken = {name: column.take(events) for name, column in columns if column is not None}
        return replace(self, starts=starts, **taken)


def history_order(log: Interactions) -> Rows:
    """The log's events by user, then by moment, then by item, as `Histories.of` gives them."""
    order = sort_with_order(log.item.astype(np.int64))
    for moments in reversed(log.moments):
        order = order[np.argsort(moments[order], kind="stable")]
    return np.asarray(order[sort_with_order(log.user[order].astype(np.int64))])


def _steps(starts: Rows, *moments: Any) -> Rows:
    """A new step begins with each person, and wherever a column of moments changes."""
    begins = np.zeros(starts[-1] + 1, bool)
    begins[starts] = True
    for column in moments:
        begins[1:-1] |= column[1:] != column[:-1]
    return begins[:-1].cumsum(dtype=np.int32 if len(begins) < 2**31 else np.int64)
