"""The items of a version and those that came after it, which get the following rows."""

import json
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import pyarrow as pa

from nearkin.arrays import Mask, Rows
from nearkin.data.catalog import Catalog
from nearkin.data.vocabulary import Vocabulary
from nearkin.ranking.attributes import Attributes
from nearkin.ranking.filters import Filter

_REMEMBERED_FILTERS = 64


@dataclass(frozen=True, eq=False)
class Items:
    trained: Vocabulary
    attributes: Attributes
    shown: Mask
    upserted: Mask
    ties: Rows  # of equal scores the lower goes first; unlike a new row, it is the same everywhere
    new_ids: Sequence[str]
    new_rows: Mapping[str, int]

    @classmethod
    def of(cls, trained: Vocabulary, catalog: Catalog) -> Self:
        attributes, size = Attributes(catalog, catalog.items.rows(trained)), len(trained)
        shown, upserted = np.ones(size, bool), np.zeros(size, bool)
        return cls(trained, attributes, shown, upserted, np.arange(size), (), {})

    def __len__(self) -> int:
        return len(self.shown)

    def row(self, item: str) -> int:
        """-1 if it is unknown."""
        row = self.trained.row(item)
        return self.new_rows.get(item, -1) if row is None else row

    def rows(self, items: Iterable[str]) -> Rows:
        """The rows of those that are known."""
        rows = np.fromiter(map(self.row, items), np.int64)
        return rows[rows >= 0]

    def ids(self, rows: Rows) -> list[str]:
        trained, new, size = self.trained, self.new_ids, len(self.trained)
        return [trained[row] if row < size else new[row - size] for row in rows.tolist()]

    @cached_property
    def allowed(self) -> Callable[[Filter | None], Mask | None]:
        """From a filter to the items that are shown and meet it; None if that is all of them."""
        attributes, shown = self.attributes, self.shown

        @lru_cache(_REMEMBERED_FILTERS)
        def allowed(filter: Filter | None) -> Mask | None:
            mask = shown if filter is None else shown & attributes.matching(filter)
            return None if mask.all() else mask

        return allowed

    def including(self, ids: Iterable[str]) -> Self:
        """Where there is an items table, an id outside it is not shown until it is upserted."""
        if not (new := [item for item in dict.fromkeys(ids) if self.row(item) < 0]):
            return self
        described = self.attributes.catalog.items
        places = np.array([-1 if (row := described.row(i)) is None else row for i in new])
        ties = [len(self.trained) + zlib.crc32(item.encode()) for item in new]
        return replace(
            self,
            attributes=replace(self.attributes, places=np.append(self.attributes.places, places)),
            shown=np.append(self.shown, (places >= 0) | (len(described) == 0)),
            upserted=np.pad(self.upserted, (0, len(new))),
            ties=np.append(self.ties, ties),
            new_ids=[*self.new_ids, *new],
            new_rows={**self.new_rows, **{item: row for row, item in enumerate(new, len(self))}},
        )

    def changed(self, changes: pa.Table) -> Self:
        """With these rows of `Updates.items`."""
        if not len(changes):
            return self
        items = self.including(ids := changes["item"].to_pylist())
        rows, shown, upserted = items.rows(ids), items.shown.copy(), items.upserted.copy()
        shown[rows], upserted[rows] = ~np.asarray(changes["hidden"]), True
        values = zip(rows.tolist(), map(json.loads, changes["attributes"].to_pylist()), strict=True)
        attributes = items.attributes.with_values(values)
        return replace(items, attributes=attributes, shown=shown, upserted=upserted)
