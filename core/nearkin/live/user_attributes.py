"""Users' attributes while serving: a version's users table, overridden by later upserts."""

import json
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Mask
from nearkin.data.catalog import Catalog
from nearkin.data.deletions import Deletions
from nearkin.data.graph import Graph
from nearkin.data.merges import Merges
from nearkin.data.superseding import standing
from nearkin.data.updates import Updates, UserChange
from nearkin.live.attributes import Attributes
from nearkin.query.filters import Filter

_REMEMBERED_FILTERS = 16
# Upserts lie in two dicts, so that a write copies only the recent one. Past this, they merge.
_MOST_RECENT = 4096


class _Upserted(NamedTuple):
    row: int
    attributes: str  # a JSON object


@dataclass(frozen=True, eq=False)
class UserAttributes:
    """An immutable snapshot, which looks up a user's attributes and matches filters on them.

    For filters, each user has a row: first the trained users, then one blank row for unknown users,
    then the table's users, and last those who were only upserted. Users' tables and upserts reuse
    the types of items, so their ids are called `items` and `item`.
    """

    graph: Graph
    deleted: Deletions = field(default_factory=Deletions)  # since training: the table's row is void
    merges: Merges = field(default_factory=Merges)
    _upserted: ChainMap[str, _Upserted] = field(default_factory=lambda: ChainMap({}, {}))
    _changed: Attributes | None = None  # None until there is an upsert

    @classmethod
    def of(cls, graph: Graph) -> Self:
        return cls(graph)._with_changes(graph.user_table.changes)

    def updated(self, known: Updates, updates: Updates) -> Self:
        """The next snapshot. This one has the updates `known`, which `updates` continue."""
        attributes = self
        deleted = updates.deleted.since(known.until.entry)
        changes = updates.users.filter(pc.greater(updates.users["entry"], known.until.entry))
        if deleted:
            earlier = known.users["item"]
            erased = earlier.filter(pc.invert(pc.is_in(earlier, updates.users["item"])))
            returned = [user for user in changes["item"].to_pylist() if user in deleted]
            attributes = self._without_upserts_of({*erased.to_pylist(), *returned})
            attributes = replace(attributes, deleted=updates.deleted)
        if updates.merges and updates.merges is not self.merges:
            attributes = replace(attributes, merges=updates.merges)
        return attributes._with_changes(changes)

    @property
    def user_table(self) -> Catalog:
        return self.graph.user_table

    @property
    def names(self) -> list[str]:
        """The names of the attributes."""
        return self._attributes.names

    def new_names(self, changes: Iterable[UserChange]) -> list[str]:
        return self._attributes.new_names(changes)

    def __contains__(self, user: object) -> bool:
        ids = self.merges.ids_of(user) if isinstance(user, str) else []
        return any(one in self._upserted or self._table_row(one) is not None for one in ids)

    def ids(self) -> Iterator[str]:
        """The users of the table, and then the other upserted ones."""
        yield from (user for user in self.user_table.items if user not in self.deleted)
        yield from sorted(user for user in self._upserted if self._table_row(user) is None)

    def values(self, user: str, names: Iterable[str] | None = None) -> dict[str, Any]:
        """A user's attributes by name, or some of them. Each is text, a number or a list.

        The table's rows of their merged ids fill the gaps of their own.
        """
        ids = self.merges.ids_of(user)
        values: dict[str, Any] = {}
        for one in reversed(ids):
            values |= self._cells(one, names)
        upserted = self._upserted.get(ids[0])
        if upserted is not None:
            values |= json.loads(upserted.attributes)
        wanted = names or values
        return {name: values[name] for name in wanted if values.get(name) is not None}

    def trained_matching(self, filter: Filter) -> Mask:
        """Which trained users meet a filter, by row. The caller leaves out the deleted ones."""
        return self._matching(filter)[: len(self.graph.users)]

    def matching(self, filter: Filter, users: Sequence[str]) -> Mask:
        """Which of these users meet a filter, whether they were trained on or not."""
        return self._matching(filter)[np.fromiter(map(self._row, users), np.int64)]

    @cached_property
    def _matching(self) -> Callable[[Filter], Mask]:
        return lru_cache(_REMEMBERED_FILTERS)(self._attributes.matching)

    @cached_property
    def _attributes(self) -> Attributes:
        if self._changed is not None:
            return self._changed
        described = self.user_table.items
        places = np.append(described.rows(self.graph.users), np.arange(-1, len(described)))
        return Attributes(self.user_table, places, subject="user")

    @cached_property
    def _columns(self) -> dict[str, pa.ChunkedArray]:
        attributes = self.user_table.attributes
        return dict(zip(attributes.column_names, attributes.columns, strict=True))

    @property
    def _blank_row(self) -> int:
        return len(self.graph.users)

    def _cells(self, user: str, names: Iterable[str] | None) -> dict[str, Any]:
        """Those of the user's row in the table that are not blank."""
        place = self._table_row(user)
        if place is None:
            return {}
        columns = self._columns
        cells = {name: columns[name][place] for name in names or columns if name in columns}
        return {name: cell.as_py() for name, cell in cells.items() if cell.is_valid}

    def _table_row(self, user: object) -> int | None:
        """The user's row in the users table. None if it lacks them, or they were deleted."""
        place = self.user_table.items.row(user) if isinstance(user, str) else None
        return None if place is None or user in self.deleted else place

    def _row(self, user: str) -> int:
        """The user's row in the masks of filters."""
        upserted = self._upserted.get(user)
        if upserted is not None:
            return upserted.row
        trained = self.graph.users.row(user)
        if trained is not None and user not in self.deleted:
            return trained
        place = self._table_row(user)
        return self._blank_row if place is None else self._blank_row + 1 + place

    def _without_upserts_of(self, users: set[str]) -> Self:
        if not any(user in self._upserted for user in users):
            return self
        maps = [dict(upserted) for upserted in self._upserted.maps]
        for upserted in maps:
            for user in users:
                upserted.pop(user, None)
        return replace(self, _upserted=ChainMap(*maps))

    def _with_changes(self, changes: pa.Table) -> Self:
        """With these rows of `Updates.users`."""
        if not len(changes):
            return self
        changes = standing(changes, self.user_table.superseded)
        users = changes["item"].to_pylist()
        changed = changes["attributes"].to_pylist()
        attributes = self._attributes
        rows = np.fromiter(map(self._row, users), np.int64)
        are_new = rows == self._blank_row
        rows[are_new] = len(attributes.places) + np.arange(are_new.sum())
        places = np.append(attributes.places, np.full(are_new.sum(), -1))
        values = zip(rows.tolist(), map(json.loads, changed), strict=True)
        attributes = replace(attributes, places=places).with_values(values)

        recent = dict(self._upserted.maps[0])
        earlier = self._upserted.maps[1]
        recent.update(zip(users, map(_Upserted, rows.tolist(), changed), strict=True))
        if len(recent) > _MOST_RECENT:
            return replace(self, _upserted=ChainMap({}, {**earlier, **recent}), _changed=attributes)
        return replace(self, _upserted=ChainMap(recent, earlier), _changed=attributes)
