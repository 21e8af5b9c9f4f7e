"""Context lifts: how much more or less popular each item is in a context than overall.

A context is a value for each of some columns of the log, such as a country or a device.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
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

MOST_VALUES = 1000  # kept per column; a rarer value counts as no value
_RECENT = 100_000  # events, by which the values are chosen
_PRIOR = 3  # users' worth of everyone's taste that each item starts with
_FAVOURITES = 256  # items


@dataclass(frozen=True, eq=False)
class ColumnLifts(Part):
    """Each item's number of users under each common value of one context column."""

    kind = "column-lifts"
    name: str
    values: Vocabulary  # `NO_VALUE` also stands for those that are too rare to keep
    users: sparse.csr_array  # (values, items); each counts as the root of their events
    live_codes: Mapping[str, int] = field(default_factory=dict)  # for values with live counters

    def row_of(self, value: str) -> int | None:
        return None if value == NO_VALUE else self.values.row(value)

    def lifts(self, row: int, items: Rows) -> Floats:
        """Each item's share under value `row`, over its overall share, smoothed towards 1."""
        taken, users = self._taken(row)
        if not len(taken):
            return np.ones(len(items))
        places = np.minimum(taken.searchsorted(items.astype(taken.dtype)), len(taken) - 1)
        found = users[places] * (taken[places] == items)
        shares = self._shares.take(items, mode="clip") * (items < len(self._shares))
        return np.asarray((found + _PRIOR) / (self._totals[row] * shares + _PRIOR))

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
        """Fit the lifts on the events of `sold`, which must have the same items as `log`."""
        if not log.context:
            return cls()
        recent = _are_recent(log)
        columns = []
        ranking = []
        for place, name in enumerate(log.context):
            counts = _commonest(log.context[name], recent, log)
            values, _ = Vocabulary.encode([NO_VALUE, *counts])
            columns.append(ColumnLifts(name, values, _users(sold, name, values)))
            ranking += [(-count, place, value) for value, count in counts.items()]
        codes: list[dict[str, int]] = [{} for _ in columns]
        for code, (_, place, value) in enumerate(sorted(ranking)[: CONTEXTS - 1], start=1):
            codes[place][value] = code
        coded = zip(columns, codes, strict=True)
        return cls(tuple(replace(column, live_codes=own) for column, own in coded))

    def resolve(self, context: Mapping[str, str], segment: str = "") -> Context:
        """A request's context by column. Unknown names are ignored.

        `segment` is a value for the first column.
        """
        if not self.columns:
            return NO_CONTEXT
        given = {self.columns[0].name: segment} | with_normalized_names(context)
        values = (normalized(given.get(column.name, NO_VALUE)) for column in self.columns)
        return Context(self.columns, tuple(values))

    def live_codes(self, context: Mapping[str, ContextColumn], events: int) -> Rows:
        """(events, columns): each value's code in the live counters, or 0 if it has none."""
        codes = np.zeros((events, len(self.columns)), np.int64)
        for place, column in enumerate(self.columns):
            if column.name in context:
                own = context[column.name]
                followed = Vocabulary(pa.array(sorted(column.live_codes), pa.large_string()))
                by_row = np.array([*(column.live_codes[value] for value in followed), 0])
                codes[:, place] = by_row[followed.rows(own.values)][own.rows]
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
    return dict([(value, count) for value, count in counts if value != NO_VALUE][:MOST_VALUES])


def _users(log: Interactions, name: str, values: Vocabulary) -> sparse.csr_array:
    """(values, items): users per value and item, each counted as the root of their events.

    `NO_VALUE` sorts first, so it is row 0.
    """
    column = log.context[name]
    rows = np.maximum(values.rows(column.values), 0)[column.rows]
    members, member = np.unique(rows.astype(np.int64) << 32 | log.user, return_inverse=True)
    had = np.ones(len(log), np.float32), (member, log.item)
    pairs = sparse.csr_array(had, (len(members), len(log.items))).tocoo()
    cells = np.sqrt(pairs.data), (members[pairs.row] >> 32, pairs.col)
    first, *others = log.ranks.gather(sparse.csr_array(cells, (len(values), len(log.items))))
    return sum(others, first).sorted_indices()
