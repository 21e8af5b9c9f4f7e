"""The training log in memory: a column table with one row for each event.

A source plugin reads it, transforms change it, and `Graph.of` sums it into a user-item matrix. The
rows to train on are the positive events (likes). Dislikes, returns and events without a user travel
with them as logs of their own, in `marks` and `anonymous`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.catalog import Catalog
from nearkin.data.context import ContextColumn, normalized
from nearkin.data.effects import Effect
from nearkin.data.timeline import on_timeline, redate_early_strays
from nearkin.data.vocabulary import Vocabulary
from nearkin.data.weighting import Scale, Weighting
from nearkin.errors import InputError
from nearkin.ranks import ALONE, Ranks

_NUMERIC_COLUMNS = "weight", "time", "order", "basket", "effect"
_TEXT_COLUMNS = "type", "id"


@dataclass(frozen=True, eq=False)
class Interactions:
    """A column table of events. For a plain graph's edges, user is source and item is target.

    A vocabulary may hold ids that no event uses: those are isolated nodes.
    """

    users: Vocabulary
    items: Vocabulary
    user: Rows  # int32 rows of `users`
    item: Rows  # int32 rows of `items`
    weight: Floats  # float32, above zero
    time: Floats | None = None  # float64 seconds since 1970, UTC
    type: pa.Array | None = None  # text
    id: pa.Array | None = None  # text; null where an event has none
    weighting: Weighting = field(default_factory=Weighting)  # already applied to `weight`
    _: KW_ONLY
    order: Floats | None = None  # float64; orders a user's events, and equal ones are one step
    basket: Rows | None = None  # int32, in the order of the baskets' ids; -1 where there is none
    anonymous: "Interactions | None" = None  # the events without a user; baskets are its users
    marks: "Interactions | None" = None  # dislikes, returns and other non-likes, with `effect`
    effect: Rows | None = None  # int8, of `Effect`
    context: Mapping[str, ContextColumn] = field(default_factory=dict)  # such as a country
    user_table: Catalog | None = None  # users' attributes; every rank has all of them
    # A struct for each event, or null: the ids that its item was chosen from, then their values.
    shown: pa.Array | None = None
    ranks: Ranks = ALONE  # among which the log's users are shared out

    @classmethod
    def from_columns(
        cls,
        user: Iterable[str] | pa.Array | pa.ChunkedArray,
        item: Iterable[str] | pa.Array | pa.ChunkedArray,
        weight: ArrayLike | None = None,
        time: ArrayLike | None = None,
    ) -> Self:
        """Make a log from columns of equal length. Without weights, each event counts 1."""
        users, user_rows = Vocabulary.encode(user)
        items, item_rows = Vocabulary.encode(item)
        weights = np.asarray(np.ones(len(user_rows)) if weight is None else weight, np.float32)
        times = None if time is None else np.asarray(time, np.float64)
        lengths = {
            len(column) for column in (user_rows, item_rows, weights, times) if column is not None
        }
        if len(lengths) > 1:
            raise InputError("The columns differ in length. Give one entry for each event.")
        if not np.all(np.isfinite(weights) & (weights > 0)):
            raise InputError("A weight is not a number above zero. Leave such events out.")
        if times is not None and not np.isfinite(times).all():
            raise InputError("A time is not a number. Give seconds since 1970 for every event.")
        return cls(users, items, user_rows, item_rows, weights, times)

    def __len__(self) -> int:
        return len(self.user)

    def __repr__(self) -> str:
        return f"Interactions({len(self)} events, {len(self.users)} users, {len(self.items)} items)"

    @property
    def moments(self) -> list[Floats | Rows]:
        """The sort keys of a user's events: time and order, or else the basket."""
        columns: list[Floats | Rows] = [c for c in (self.time, self.order) if c is not None]
        return columns or ([] if self.basket is None else [self.basket])

    @property
    def effects(self) -> Rows:
        return np.zeros(len(self), np.int8) if self.effect is None else self.effect

    @property
    def is_goal(self) -> Mask:
        """A mask of the events whose type is the prediction target. All, in a log without types."""
        return np.ones(len(self), bool) if self.type is None else self.weighting.are_goal(self.type)

    def select(self, keep: Mask) -> Self:
        """The log with only the events in `keep`, and only the users and items that they name."""
        users, user = self.users.compact(self.user[keep])
        items, item = self.items.compact(self.item[keep])
        numbers = {name: column[keep] for name, column in self._columns(_NUMERIC_COLUMNS).items()}
        texts = {name: column.filter(keep) for name, column in self._columns(_TEXT_COLUMNS).items()}
        shown = None if self.shown is None else self.shown.filter(keep)
        context = {name: column.take(keep) for name, column in self.context.items()}
        columns: dict[str, Any] = numbers | texts | {"context": context, "shown": shown}
        return replace(self, users=users, items=items, user=user, item=item, **columns)

    def plus(self, *others: "Interactions") -> Self:
        """Concatenate this log and `others`, merging their vocabularies.

        The other logs must have this log's numeric columns. If there are any others, the result has
        an `effect` column.
        """
        if not others:
            return self
        logs: list[Interactions] = [self, *others]
        users = Vocabulary.union(*(log.users for log in logs))
        items = Vocabulary.union(*(log.items for log in logs))
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(log, name) for log in logs])
            for name in self._columns(_NUMERIC_COLUMNS)
            if name != "effect"
        }
        text_names = set(self._columns(_TEXT_COLUMNS))
        if any(log.type is not None and log.type.null_count < len(log) for log in others):
            text_names.add("type")  # the type tells what a return takes back
        for name in text_names:
            columns[name] = pa.concat_arrays([log._text_column(name) for log in logs])
        columns["context"] = {
            name: ContextColumn.joined(log._context_column(name) for log in logs)
            for name in self.context
        }
        if self.shown is not None:
            kind = self.shown.type
            lists = [pa.nulls(len(log), kind) if log.shown is None else log.shown for log in logs]
            columns["shown"] = pa.concat_arrays(lists)
        columns["user"] = np.concatenate([users.rows(log.users)[log.user] for log in logs])
        columns["item"] = np.concatenate([items.rows(log.items)[log.item] for log in logs])
        columns["effect"] = np.concatenate([log.effects for log in logs])
        return replace(self, users=users, items=items, **columns)

    def marks_apart(self) -> Self:
        """Move the events whose effect is not `LIKE` into `marks`, and drop the `effect` column."""
        marked = self.effects != Effect.LIKE
        if marked.any():
            return replace(self.select(~marked), marks=self.select(marked), effect=None)
        return replace(self, effect=None)

    def with_context(self, columns: Mapping[str, pa.Array | pa.ChunkedArray]) -> Self:
        """The log with these columns of text, by name, as its events' context."""
        context = {normalized(name): ContextColumn.of(texts) for name, texts in columns.items()}
        return replace(self, context=context)

    def with_items(self, items: Vocabulary) -> Self:
        """Renumber the items by `items`, a vocabulary that must hold all of this log's items."""
        if items == self.items:
            return self
        return replace(self, items=items, item=items.rows(self.items)[self.item])

    def aligned(self) -> Self:
        """Renumber the items by the union of the vocabularies of all ranks (processes)."""
        others = [items for items in self.ranks.gather(self.items) if items != self.items]
        return self.with_items(self.items.union(*others)) if others else self

    @property
    def all_times(self) -> Floats | None:
        """The times of this log's events, followed by the times of the anonymous events."""
        if self.time is None or self.anonymous is None or self.anonymous.time is None:
            return self.time
        return np.append(self.time, self.anonymous.time)

    def on_timeline(self) -> Self:
        """The log with long empty stretches shortened, so that no stray time ages the others."""
        times = self.all_times
        if times is None:
            return self
        log = self.aligned()
        ranks = self.ranks
        moved = on_timeline(times, ranks)
        anonymous = log.anonymous
        if anonymous is None or anonymous.time is None:
            return replace(log, time=redate_early_strays(moved, times, log.item, ranks))
        anonymous_items = log.items.rows(anonymous.items)[anonymous.item]
        items = np.append(log.item, anonymous_items) + 1  # an unknown item, -1, becomes row 0
        moved = redate_early_strays(moved, times, items, ranks)
        of_users, of_anonymous = np.split(moved, [len(log)])
        return replace(log, time=of_users, anonymous=replace(anonymous, time=of_anonymous))

    def rescaled(self, scale: Scale) -> Self:
        """The same events with new weights. The scale is recorded, and serving applies it too."""
        weight = np.maximum(scale(self.weight, self.time), np.finfo(np.float32).tiny)
        weighting = replace(self.weighting, scales=(*self.weighting.scales, scale))
        return replace(self, weight=weight, weighting=weighting)

    def _text_column(self, name: str) -> pa.Array:
        column = getattr(self, name)
        return (pa.nulls(len(self)) if column is None else column).cast(pa.large_string())

    def _context_column(self, name: str) -> ContextColumn:
        return self.context.get(name) or ContextColumn.blank(len(self))

    def _columns(self, names: tuple[str, ...]) -> dict[str, Any]:
        """Those of the named columns that this log has."""
        return {name: column for name in names if (column := getattr(self, name)) is not None}
