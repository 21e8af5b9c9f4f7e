"""The mapping between ids and row numbers."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Rows


class Vocabulary:
    """Distinct string ids in sorted order, so that the order of a file's rows changes nothing."""

    def __init__(self, ids: pa.Array) -> None:
        """Wrap ids that are already distinct and sorted. `encode` takes any."""
        self.ids: pa.Array = ids.cast(pa.large_string())

    @classmethod
    def encode(cls, ids: Iterable[str] | pa.Array | pa.ChunkedArray) -> tuple[Self, Rows]:
        """The vocabulary of a column of ids, and the row of each entry."""
        if not isinstance(ids, pa.Array | pa.ChunkedArray):
            ids = pa.array(ids, pa.large_string())
        coded = pc.dictionary_encode(ids)
        if isinstance(coded, pa.ChunkedArray):
            coded = coded.combine_chunks()
        order = pc.sort_indices(coded.dictionary).to_numpy()
        rank = np.empty(len(order), np.int32)
        rank[order] = np.arange(len(order))
        return cls(coded.dictionary.take(order)), rank[coded.indices.to_numpy()]

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, row: int) -> str:
        return self._listed[row]

    def __iter__(self) -> Iterator[str]:
        return iter(self._listed)

    def __contains__(self, name: object) -> bool:
        return name in self._rows

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and bool(self.ids.equals(other.ids))

    def __repr__(self) -> str:
        return f"Vocabulary({len(self)} ids)"

    def row(self, name: str) -> int | None:
        """The row of one id, or None if it is unknown."""
        return self._rows.get(name)

    def rows(self, ids: "Vocabulary | pa.Array | pa.ChunkedArray") -> Rows:
        """The rows of a whole column of ids, with -1 for unknown ones."""
        column = ids.ids if isinstance(ids, Vocabulary) else ids.cast(pa.large_string())
        return np.asarray(pc.index_in(column, value_set=self.ids).fill_null(-1))

    def union(self, other: "Vocabulary") -> "Vocabulary":
        """The ids of both."""
        return Vocabulary.encode(pa.concat_arrays([self.ids, other.ids]))[0]

    def compact(self, rows: Rows) -> tuple["Vocabulary", Rows]:
        """The vocabulary of only the ids that `rows` uses, and those rows renumbered."""
        used = np.zeros(len(self), bool)
        used[rows] = True
        if used.all():
            return self, rows
        return Vocabulary(self.ids.filter(used)), (np.cumsum(used, dtype=np.int32) - 1)[rows]

    @cached_property
    def _listed(self) -> list[str]:
        return list(self.ids.to_pylist())

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self._listed)}
