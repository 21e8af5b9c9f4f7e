"""What has happened since a model was trained: events, changed items and deleted users."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from nearkin.arrays import Mask, Rows
from nearkin.ranking.attributes import Attributes, Value
from nearkin.ranking.filters import Filter
from nearkin.ranking.servable import Servable
from nearkin.scoring.history import NO_HISTORY, History

_REMEMBERED_FILTERS = 64


@dataclass(frozen=True)
class Event:
    user: str
    item: str
    weight: float = 1.0
    type: str | None = None
    time: float | None = None  # seconds since 1970; None is now
    id: str | None = None  # the event log stores an id once


@dataclass(frozen=True)
class ItemChange:
    """Adds an item or changes it. Attributes not named stay as they are; None clears one."""

    item: str
    attributes: Mapping[str, Value] = field(default_factory=dict)
    hidden: bool | None = None


class Live:
    """An overlay on a servable, in memory. New items get the rows after the trained ones."""

    def __init__(self, servable: Servable) -> None:
        self._servable = servable
        self._items = servable.graph.items
        self.attributes = Attributes(servable.catalog, self._items)
        self._events: dict[str, dict[int, tuple[float, float]]] = {}  # weight and latest time
        self._deleted: set[str] = set()
        self._hidden: set[int] = set()
        self._new_ids: list[str] = []
        self._new_rows: dict[str, int] = {}
        self._new_users: list[set[str]] = []  # of each new item
        self._allowed: dict[Filter | None, Mask] = {}
        self._stale: set[int] = set()  # new items whose users changed since `take_stale`

    def record(self, events: Iterable[Event]) -> None:
        """Count events that training did not see, weighed as training would have."""
        for event in events:
            weight = self._servable.weighting.weigh(event.weight, event.type, event.time)
            if weight <= 0:
                continue
            row = self._add_item(event.item)
            pairs = self._events.setdefault(event.user, {})
            total, latest = pairs.get(row, (0.0, -np.inf))
            pairs[row] = total + weight, max(latest, np.inf if event.time is None else event.time)
            if row >= len(self._items):
                self._new_users[row - len(self._items)].add(event.user)
                self._stale.add(row)

    def upsert(self, changes: Iterable[ItemChange]) -> None:
        for change in changes:
            row = self._add_item(change.item)
            self.attributes.set(row, change.attributes)
            if change.hidden is not None:
                (self._hidden.add if change.hidden else self._hidden.discard)(row)
            self._allowed.clear()

    def delete(self, users: Iterable[str]) -> None:
        """Forget all that is known of these users. Events recorded later start them afresh."""
        for user in users:
            self._deleted.add(user)
            for row in self._events.pop(user, {}):
                if row >= len(self._items):
                    self._new_users[row - len(self._items)].discard(user)
                    self._stale.add(row)

    @property
    def n_items(self) -> int:
        return len(self._items) + len(self._new_ids)

    def users(self) -> list[str]:
        """Everyone of whom something is known: the trained users, then the new ones."""
        trained = (user for user in self._servable.graph.users if user not in self._deleted)
        return list(dict.fromkeys([*trained, *self._events]))

    def user_row(self, user: str | None) -> int | None:
        """The user's trained row, unless they are unknown or deleted."""
        if user is None or user in self._deleted:
            return None
        return self._servable.graph.users.row(user)

    def item_row(self, item: str) -> int | None:
        row = self._items.row(item)
        return self._new_rows.get(item) if row is None else row

    def item_rows(self, items: Iterable[str]) -> Rows:
        """The rows of those that are known."""
        return np.array([row for row in map(self.item_row, items) if row is not None], np.int64)

    def item_ids(self, rows: Rows) -> list[str]:
        trained, new = self._items, self._new_ids
        size = len(trained)
        return [trained[row] if row < size else new[row - size] for row in rows.tolist()]

    def recent(self, user: str | None) -> History:
        """The user's events since training."""
        pairs = self._events.get(user) if user else None
        if not pairs:
            return NO_HISTORY
        weights, times = np.array(list(pairs.values())).T
        return History(np.fromiter(pairs, np.int64), weights.astype(np.float32), times)

    def allowed(self, filter: Filter | None) -> Mask | None:
        """The items that are not hidden and meet the filter; None if that is all of them."""
        if filter is None and not self._hidden:
            return None
        if filter not in self._allowed:
            if len(self._allowed) >= _REMEMBERED_FILTERS:
                del self._allowed[next(iter(self._allowed))]
            mask = np.ones(self.n_items, bool)
            if filter is not None:
                mask = self.attributes.matching(filter, self.n_items)
            mask[list(self._hidden)] = False
            self._allowed[filter] = mask
        return self._allowed[filter]

    def take_stale(self) -> dict[int, set[str]]:
        """The users of each new item that was added or changed since the last call."""
        stale, self._stale = self._stale, set()
        return {row: self._new_users[row - len(self._items)] for row in stale}

    def _add_item(self, item: str) -> int:
        row = self.item_row(item)
        if row is None:
            row = self._new_rows[item] = self.n_items
            self._new_ids.append(item)
            self._new_users.append(set())
            self._stale.add(row)
            self.attributes.adopt(row, item)
            self._allowed.clear()
        return row
