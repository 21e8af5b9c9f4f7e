"""Context lifts: how much more or less popular each item is in a context than overall.

A context is a value for each of some columns of the log, such as a country or a device. The lifts
here are fitted in training. The live counters also follow the commonest values in recent events,
and know each by a small number, its "live code".

The lifts adapt the list of popular items to a request (`retrievers/popular_in_context.py`), and are
a feature of the ranker (`features/context_lifts.py`).

A "rank" is one process of a distributed training, which holds a share of the users.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from nearkin.arrays import Floats, Mask, Rows
from nearkin.cached import cached
from nearkin.data.context import NO_VALUE, ContextColumn, normalized, with_normalized_names
from nearkin.data.interactions import Interactions
from nearkin.data.vocabulary import Vocabulary
from nearkin.kernels.activity import CONTEXTS
from nearkin.scoring.part import Part
from nearkin.shelves.pairs import distinct_pairs

MOST_VALUES = 1000  # kept per column; a rarer value counts as no value
_RECENT = 100_000  # the values to keep are the commonest in so many of the latest events
_PRIOR = 3  # pseudo-users, who shrink each lift towards 1
_FAVOURITES = 256  # a value's most popular items, which become candidates


@dataclass(frozen=True, eq=False)
class ColumnLifts(Part):
    """Each item's number of users under each common value of one context column."""

    kind = "column-lifts"
    name: str
    values: Vocabulary  # `NO_VALUE` also stands for those that are too rare to keep
    users: sparse.csr_array  # (values, items); a user counts as √(their events)
    live_codes: Mapping[str, int] = field(default_factory=dict)  # for values with live counters

    def row_of(self, value: str) -> int | None:
        return None if value == NO_VALUE else self.values.row(value)

    def codes_of(self, column: ContextColumn) -> Rows:
        """The live code of each event's value, or 0 if it has none."""
        followed = Vocabulary(pa.array(sorted(self.live_codes), pa.large_string()))
        codes = np.array([*(self.live_codes[value] for value in followed), 0])  # row -1 gets the 0
        return np.asarray(codes[followed.rows(column.values)][column.rows])

    def lifts(self, row: int, items: Rows) -> Floats:
        """Each item's share under value `row`, over its overall share, smoothed towards 1."""
        taken, users = self._taken(row)
        if not len(taken):
            return np.ones(len(items))
        places = np.minimum(taken.searchsorted(items.astype(taken.dtype)), len(taken) - 1)
        found = users[places] * (taken[places] == items)
        is_trained = items < len(self._shares)
        overall_shares = self._shares.take(items, mode="clip") * is_trained
        expected = self._totals[row] * overall_shares
        return np.asarray((found + _PRIOR) / (expected + _PRIOR))

    def favourites(self, row: int) -> Rows:
        """The items with the most users under the value of this row."""
        if row not in self._favourites:
            taken, users = self._taken(row)
            self._favourites[row] = taken[np.argsort(-users, kind="stable")[:_FAVOURITES]]
        return self._favourites[row]

    def _taken(self, row: int) -> tuple[Rows, Floats]:
        """The items that were taken under value `row`, sorted, and their numbers of users."""
        entries = slice(self.users.indptr[row], self.users.indptr[row + 1])
        return self.users.indices[entries], self.users.data[entries]

    @cached
    def _favourites(self) -> dict[int, Rows]:
        return {}

    @cached
    def _totals(self) -> Floats:
        return np.asarray(self.users.sum(axis=1))

    @cached
    def _shares(self) -> Floats:
        return np.asarray(self.users.sum(axis=0) / self._totals.sum())


@dataclass(frozen=True, eq=False)
class Context:
    """A request's value for each of a model's columns."""

    columns: tuple[ColumnLifts, ...] = ()
    values: tuple[str, ...] = ()

    @cached
    def known(self) -> list[tuple[int, int]]:
        """For each value that the model knows: the place of its column, and its row there."""
        rows = map(ColumnLifts.row_of, self.columns, self.values)
        return [(place, row) for place, row in enumerate(rows) if row is not None]

    @property
    def live_codes(self) -> Rows:
        """(columns,): 0 for a value that the counters do not follow."""
        pairs = zip(self.columns, self.values, strict=True)
        return np.array([column.live_codes.get(value, 0) for column, value in pairs], np.int64)

    def stored_lifts(self, items: Rows) -> Floats:
        """(columns, items): 1 for an unknown value, and for an item that training never saw."""
        lifts = np.ones((len(self.columns), len(items)), np.float32)
        for place, row in self.known:
            lifts[place] = self.columns[place].lifts(row, items)
        return lifts

    def favourites(self) -> list[Rows]:
        return [self.columns[place].favourites(row) for place, row in self.known]


NO_CONTEXT = Context()


@dataclass(frozen=True, eq=False)
class Contexts(Part):
    """A model's columns of context, in the order in which they were named."""

    kind = "contexts"
    columns: tuple[ColumnLifts, ...] = ()

    @classmethod
    def fit(cls, sold: Interactions, log: Interactions) -> Self:
        """Fit the lifts on `sold`, and choose which values to keep by all the events of `log`.

        `sold` is the part of `log` whose type is to be predicted, such as the purchases, or else
        all of it. The two must have the same items.
        """
        if not log.context:
            return cls()
        recent = _are_recent(log)
        counts = {name: _commonest(column, recent, log) for name, column in log.context.items()}
        live_codes = _live_codes(counts)
        columns = []
        for name in log.context:
            values, _ = Vocabulary.encode([NO_VALUE, *counts[name]])
            users = _count_users(sold, name, values)
            columns.append(ColumnLifts(name, values, users, live_codes[name]))
        return cls(tuple(columns))

    def named_values(self, context: Mapping[str, str], segment: str = "") -> dict[str, str]:
        """A request's context, normalized. `segment` is a value for the first column."""
        given = with_normalized_names(context)
        if segment and self.columns:
            given.setdefault(self.columns[0].name, segment)
        return {name: normalized(value) for name, value in given.items()}

    def resolve(self, context: Mapping[str, str], segment: str = "") -> Context:
        """A request's context by column. Unknown names are ignored."""
        if not self.columns:
            return NO_CONTEXT
        given = self.named_values(context, segment)
        values = (given.get(column.name, NO_VALUE) for column in self.columns)
        return Context(self.columns, tuple(values))

    def live_codes(self, context: Mapping[str, ContextColumn], events: int) -> Rows:
        """(events, columns): each value's code in the live counters, or 0 if it has none."""
        codes = np.zeros((events, len(self.columns)), np.int64)
        for place, column in enumerate(self.columns):
            if column.name in context:
                codes[:, place] = column.codes_of(context[column.name])
        return codes


def _live_codes(counts_by_column: Mapping[str, Mapping[str, int]]) -> dict[str, dict[str, int]]:
    """Number the commonest values of all the columns together, from 1, for the live counters."""
    values = [
        (-count, place, value, name)
        for place, (name, counts) in enumerate(counts_by_column.items())
        for value, count in counts.items()
    ]
    commonest = sorted(values)[: CONTEXTS - 1]
    codes: dict[str, dict[str, int]] = {name: {} for name in counts_by_column}
    for code, (_, _, value, name) in enumerate(commonest, start=1):
        codes[name][value] = code
    return codes


def _are_recent(log: Interactions) -> Mask:
    if log.time is None:
        return np.ones(len(log), bool)
    start = max(len(log) - log.ranks.part(_RECENT), 0)
    return np.asarray(log.time >= log.ranks.min(np.partition(log.time, start)[start]))


def _commonest(column: ContextColumn, recent: Mask, log: Interactions) -> dict[str, int]:
    """The column's values to keep, each with its number of recent events.

    The values with the most recent events are kept, and earlier events decide a tie.
    """
    values = column.values.union(*log.ranks.gather(column.values))
    rows = values.rows(column.values)[column.rows]
    ever = log.ranks.sum(np.bincount(rows, minlength=len(values)))
    lately = log.ranks.sum(np.bincount(rows[recent], minlength=len(values)))
    order = np.lexsort((-ever, -lately))[: MOST_VALUES + 1]
    counts = zip(values.ids.take(order).to_pylist(), lately[order].tolist(), strict=True)
    named = [(value, count) for value, count in counts if value != NO_VALUE]
    return dict(named[:MOST_VALUES])


def _count_users(log: Interactions, name: str, values: Vocabulary) -> sparse.csr_array:
    """(values, items): users per value and item, each counted as the square root of their events.

    `NO_VALUE` sorts first, so it is row 0, which also gets the values that are not kept.
    """
    column = log.context[name]
    value_rows = np.maximum(values.rows(column.values), 0)[column.rows]

    # A group is one user under one value.
    group_value, _, group = distinct_pairs(value_rows, log.user)
    ones = np.ones(len(log), np.float32)
    events = sparse.csr_array((ones, (group, log.item)), (len(group_value), len(log.items))).tocoo()

    cells = group_value[events.row], events.col
    users = sparse.csr_array((np.sqrt(events.data), cells), (len(values), len(log.items)))
    first, *other_ranks = log.ranks.gather(users)
    return sum(other_ranks, first).sorted_indices()
