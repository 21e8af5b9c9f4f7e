"""The items that a served version knows: their ids, rows, attributes and visibility.

The trained items have the first rows. Then come the unsold items, which are in the items table but
had no events in training, and then the items that upserts and events have named since.
"""

import json
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import repeat
from typing import Self

import numpy as np
import pyarrow as pa

from nearkin.arrays import Mask, Rows
from nearkin.cached import cached
from nearkin.data.graph import Graph
from nearkin.data.superseding import current_changes
from nearkin.data.texts import Texts
from nearkin.data.vocabulary import Vocabulary
from nearkin.live.attributes import Attributes
from nearkin.query.filters import Filter
from nearkin.text.index import SearchIndex, StoredIndex
from nearkin.text.reader import IndexReader
from nearkin.text.vectors import ItemVectors

_REMEMBERED_FILTERS = 64  # whose masks a snapshot caches


@dataclass(frozen=True, eq=False)
class Items:
    """An immutable snapshot of the items. Each change makes a new snapshot."""

    trained: Vocabulary
    attributes: Attributes
    shown: Mask  # the items that a list may hold
    named: Mask  # untrained items that exist without any event: unsold or upserted
    ties: Rows  # tie-breakers, lower first; unlike a new item's row, the same in every process
    unsold: Vocabulary
    texts: Texts | None
    search: SearchIndex | None  # a model that is only validated has none
    later_ids: Sequence[str] = ()  # of the items that upserts and events have named, in row order
    later_rows: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, graph: Graph, texts: Texts | None, index: StoredIndex | None) -> Self:
        """The items as training left them. A version of format 1 has no texts or unsold items."""
        trained = graph.items
        catalog = graph.catalog
        unsold = graph.unsold if texts else Vocabulary(trained.ids[:0])
        places = np.append(catalog.items.rows(trained), catalog.items.rows(unsold))
        rows = np.arange(len(places))
        attributes = Attributes(catalog, places)
        shown = np.append(graph.offered, ~catalog.are_withdrawn(places[len(trained) :]))
        search = SearchIndex.of(index) if index else None
        return cls(trained, attributes, shown, rows >= len(trained), rows, unsold, texts, search)

    def __len__(self) -> int:
        return len(self.shown)

    def row(self, item: str) -> int:
        """The item's row, or -1 if the id is unknown."""
        row = self.trained.row(item)
        if row is not None:
            return row
        row = self.unsold.row(item)
        return self.later_rows.get(item, -1) if row is None else len(self.trained) + row

    def rows(self, items: Iterable[str]) -> Rows:
        """The rows of the known ids, in order. Unknown ids are dropped."""
        rows = self.all_rows(items)
        return rows[rows >= 0]

    def all_rows(self, ids: Iterable[str]) -> Rows:
        """A row for every id, with -1 for an unknown id."""
        items = list(ids)
        rows = self.trained.rows_of(items)
        others = np.flatnonzero(rows < 0)
        if len(others):
            names = list(map(items.__getitem__, others.tolist()))
            later = np.fromiter(map(self.later_rows.get, names, repeat(-1)), np.int64)
            unsold = self.unsold.rows_of(names)
            rows[others] = np.where(unsold < 0, later, len(self.trained) + unsold)
        return rows

    def ids(self, rows: Rows) -> list[str]:
        listed = rows.tolist()
        size = len(self.trained)
        if max(listed, default=0) < size:
            return self.trained.ids_at(listed)
        return [self.trained[row] if row < size else self._new_id(row - size) for row in listed]

    def all_ids(self) -> pa.Array:
        later = pa.array(self.later_ids, pa.large_string())
        return pa.concat_arrays([self.trained.ids, self.unsold.ids, later])

    def count_new(self, ids: Iterable[str]) -> int:
        """How many different ids are neither trained, nor in the items table, nor upserted."""
        outside = self.attributes.catalog.items.lacking(self.trained.lacking(ids))
        return sum(row < 0 or not self.named[row] for row in map(self.row, outside))

    def title(self, item: str) -> str:
        """The item's current title, or "" if it has none."""
        titles = self.attributes.values("title", self.rows([item]))
        return ", ".join(str(title) for own in titles for title in own)

    @property
    def text_vectors(self) -> ItemVectors | None:
        """The items' vectors from the version's text encoder, if the version has one."""
        return self.search.vectors if self.search else None

    def reader(self, *, hidden_too: bool = False) -> IndexReader:
        """A reader of the text search index, over the shown items or else over all items."""
        assert self.search is not None
        if hidden_too:
            return IndexReader.of(self.search, np.ones(len(self), bool))
        return self._reader_of_shown

    @cached
    def _reader_of_shown(self) -> IndexReader:
        assert self.search is not None
        return IndexReader.of(self.search, self.shown)

    @cached_property
    def allowed(self) -> Callable[[Filter | None], Mask | None]:
        """A cached function from a filter to the mask of shown items that meet the filter.

        The function returns None if that is every item.
        """
        attributes = self.attributes
        shown = self.shown

        @lru_cache(_REMEMBERED_FILTERS)
        def allowed(filter: Filter | None) -> Mask | None:
            mask = shown if filter is None else shown & attributes.matching(filter)
            return None if mask.all() else mask

        return allowed

    def including(self, ids: Iterable[str]) -> Self:
        """A copy with a new row for each unknown id.

        An id outside the items table is not shown until it is upserted or passed to `offering`.
        """
        new = [item for item in dict.fromkeys(ids) if self.row(item) < 0]
        if not new:
            return self
        catalog = self.attributes.catalog
        places = catalog.items.rows_of(new)
        rows = len(self) + np.arange(len(new))
        ties = [len(self.trained) + len(self.unsold) + zlib.crc32(item.encode()) for item in new]
        return replace(
            self,
            attributes=replace(self.attributes, places=np.append(self.attributes.places, places)),
            shown=np.append(self.shown, places >= 0),
            named=np.pad(self.named, (0, len(new))),
            ties=np.append(self.ties, ties),
            search=self.search and self.search.with_items(catalog, new, rows, places),
            later_ids=[*self.later_ids, *new],
            later_rows={**self.later_rows, **{item: n for n, item in enumerate(new, len(self))}},
        )

    def offering(self, ids: Iterable[str]) -> Self:
        """A copy that shows these new items, which a caller with a key has recorded events on.

        This only applies to a model without an items table.
        """
        if len(self.attributes.catalog.items):
            return self
        rows = self.rows(ids)
        rows = rows[(rows >= len(self.trained)) & ~self.named[rows] & ~self.shown[rows]]
        if not len(rows):
            return self
        shown = self.shown.copy()
        shown[rows] = True
        return replace(self, shown=shown)

    def changed(self, changes: pa.Table) -> Self:
        """A copy with these upserts applied. `changes` holds rows of `Updates.items`."""
        if not len(changes):
            return self
        changes = current_changes(changes, self.attributes.catalog.superseded)
        ids = changes["item"].to_pylist()
        changed = changes["attributes"].to_pylist()
        values = [json.loads(attributes) for attributes in changed]
        items = self.including(ids)
        rows = items.rows(ids)
        catalog = items.attributes.catalog
        places = items.attributes.places[rows]
        admitted = np.fromiter(map(catalog.admits, ids, values), bool)
        shown = items.shown.copy()
        off_offer = np.asarray(changes["hidden"]) | catalog.are_withdrawn(places, changed)
        shown[rows] = ((places >= 0) | admitted) & ~off_offer
        named = items.named.copy()
        named[rows] = True
        texts = items.texts and items.texts.upserted(catalog, rows, places, changed)
        attributes = items.attributes.with_values(zip(rows.tolist(), values, strict=True))
        search = items.search and items.search.with_items(catalog, ids, rows, places, changed)
        return replace(
            items, attributes=attributes, shown=shown, named=named, texts=texts, search=search
        )

    def _new_id(self, place: int) -> str:
        unsold = len(self.unsold)
        return self.unsold[place] if place < unsold else self.later_ids[place - unsold]
