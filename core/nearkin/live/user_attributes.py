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
from nearkin.data.superseding import current_changes
from nearkin.data.updates import Updates, UserChange
from nearkin.live.attributes import Attributes
from nearkin.query.filters import Filter

_CACHED_FILTERS = 16
# Upserts lie in two dicts, so that a write copies only the recent one. Past this, they merge.
_MOST_RECENT = 4096


class _Upserted(NamedTuple):
    row: int  # in the masks of filters
    attributes: str  # a JSON object


@dataclass(frozen=True, eq=False)
class UserAttributes:
    """An immutable snapshot, which looks up a user's attributes and matches filters on them.

    For filters, each user has a row: first the trained users, then one blank row for unknown users,
    then the table's users, and last those who were only upserted. Users' tables and upserts reuse
    the types of items, so their ids are called `items` and `item`.
    """

    graph: Graph
    deleted: Deletions = field(default_factory=Deletions)  # their rows in the table no longer count
    merges: Merges = field(default_factory=Merges)
    _upserted: ChainMap[str, _Upserted] = field(default_factory=lambda: ChainMap({}, {}))
    _with_upserts: Attributes | None = None  # None until there is an upsert

    @classmethod
    def of(cls, graph: Graph) -> Self:
        return cls(graph)._with_changes(graph.user_table.changes)

    def updated(self, known: Updates, updates: Updates) -> Self:
        """The snapshot as of `updates`. This one is as of `known`, an earlier part of them."""
        attributes = self
        deleted = updates.deleted.since(known.until.entry)
        changes = updates.users.filter(pc.greater(updates.users["entry"], known.until.entry))
        if deleted:
            # A deleted user's upserts are gone from `updates`, unless they were upserted again.
            earlier = known.users["item"]
            are_erased = pc.invert(pc.is_in(earlier, updates.users["item"]))
            erased = earlier.filter(are_erased).to_pylist()
            upserted_again = [user for user in changes["item"].to_pylist() if user in deleted]
            attributes = self._without_upserts_of({*erased, *upserted_again})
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
        """The attributes that these changes would add."""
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

        An upsert overrides the table. Where the user's own row is blank, the rows of the ids that
        were merged into them fill in.
        """
        ids = self.merges.ids_of(user)
        values: dict[str, Any] = {}
        for one in reversed(ids):
            values |= self._table_values(one, names)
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
        rows = np.fromiter(map(self._with_merged_rows._row, users), np.int64)
        return self._matching(filter)[rows]

    @cached_property
    def _matching(self) -> Callable[[Filter], Mask]:
        return lru_cache(_CACHED_FILTERS)(self._with_merged_rows._attributes.matching)

    @cached_property
    def _with_merged_rows(self) -> Self:
        """A copy for filters, in which what an owner takes from merged ids' rows is upserted."""
        merged = self.merges.sources_among(self.user_table.items.ids)
        owners = sorted(set(self.merges.owners(merged)) - set(merged))
        return self._with_values(owners, [json.dumps(self.values(owner)) for owner in owners])

    @cached_property
    def _attributes(self) -> Attributes:
        if self._with_upserts is not None:
            return self._with_upserts
        in_table = self.user_table.items
        of_trained = in_table.rows(self.graph.users)
        blank_and_table = np.arange(-1, len(in_table))
        places = np.append(of_trained, blank_and_table)
        return Attributes(self.user_table, places, subject="user")

    @cached_property
    def _columns(self) -> dict[str, pa.ChunkedArray]:
        attributes = self.user_table.attributes
        return dict(zip(attributes.column_names, attributes.columns, strict=True))

    @property
    def _blank_row(self) -> int:
        return len(self.graph.users)

    def _table_values(self, user: str, names: Iterable[str] | None) -> dict[str, Any]:
        """The cells of the user's row in the table that are not blank, by name."""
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
        """A copy with these upserts, which are rows of `Updates.users`."""
        if not len(changes):
            return self
        changes = current_changes(changes, self.user_table.superseded)
        return self._with_values(changes["item"].to_pylist(), changes["attributes"].to_pylist())

    def _with_values(self, users: list[str], as_json: list[str]) -> Self:
        """A copy in which each of these users has the attributes of their JSON object."""
        # A user who has no row yet gets a new one, which has no place in the table.
        attributes = self._attributes
        rows = np.fromiter(map(self._row, users), np.int64)
        are_new = rows == self._blank_row
        new_count = are_new.sum()
        rows[are_new] = len(attributes.places) + np.arange(new_count)
        places = np.append(attributes.places, np.full(new_count, -1))
        values = zip(rows.tolist(), map(json.loads, as_json), strict=True)
        attributes = replace(attributes, places=places).with_values(values)

        added = zip(users, map(_Upserted, rows.tolist(), as_json), strict=True)
        return replace(self, _upserted=self._upserted_with(added), _with_upserts=attributes)

    def _upserted_with(self, added: Iterable[tuple[str, _Upserted]]) -> ChainMap[str, _Upserted]:
        recent = dict(self._upserted.maps[0])
        earlier = self._upserted.maps[1]
        recent.update(added)
        if len(recent) > _MOST_RECENT:
            return ChainMap({}, {**earlier, **recent})
        return ChainMap(recent, earlier)
