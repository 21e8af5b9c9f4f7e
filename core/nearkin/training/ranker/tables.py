"""Packs the ranker's item-to-item tables into little space: merges, quantizes and prunes them.

Signal plugins make the tables. In each, an item's row says how strongly it suggests other items.
They are most of a stored version's size. So `overlaid` gives them one shared sparsity pattern and a
byte for each value, and `pruned` drops the least useful entries of a large result.

An entry's "votes" are its strength over all the tables, from 1 to 255. Serving finds candidates by
the votes, and the ranker reads each table's own value.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nearkin.arrays import Floats, Rows
from nearkin.data.csr import Csr
from nearkin.features.item_item_tables import LARGEST_VALUE, ItemItemTables

_CELLS_AT_ONCE = 1 << 22  # rows times items, in a block that is merged at a time
_LARGEST_CODE = 255  # of a byte
_OCTAVES = 16  # the codes span this many halvings below a table's largest value
# Pruning keeps the largest of these three amounts. They are set to keep a version small.
_ENTRIES_AN_ITEM = 95  # entries for each item, on average
_LEAST_SHARE = 0.4  # of all the entries
_FEW_ENTRIES = 1_700_000  # entries in all, so smaller tables stay whole


def overlaid(tables: Mapping[str, sparse.csr_array], items: int) -> ItemItemTables:
    """Merge (items, items) tables into one, which has an entry wherever any of them has.

    Each entry holds its votes, and for each table a byte that codes the value as a share of that
    table's largest.
    """
    scale = _LogScale.of(list(tables.values()))
    peaks = [np.abs(table.data).max(initial=1e-30) for table in tables.values()]
    step = max(_CELLS_AT_ONCE // items, 256)
    votes = []
    values = []
    for start in range(0, items, step):
        blocks = [table[start : start + step] for table in tables.values()]
        block_votes = _votes_of(blocks)
        codes = np.zeros((block_votes.nnz, len(blocks)), np.uint8)
        cells = _cells(block_votes)
        for column, (block, peak) in enumerate(zip(blocks, peaks, strict=True)):
            given = block.data != 0
            places = cells.searchsorted(_cells(block)[given])
            codes[places, column] = scale.codes(block.data[given] / peak)
        votes.append(block_votes)
        values.append(codes)
    stacked = Csr.of(sparse.vstack(votes, format="csr"))
    return ItemItemTables(tuple(tables), stacked, np.concatenate(values), scale.levels)


def pruned(tables: ItemItemTables, popularity: Floats) -> ItemItemTables:
    """Drop the least useful entries of a large table: the weak ones in unpopular items' rows.

    `popularity` is each item's number of users.
    """
    votes = tables.votes
    entries = len(votes.data)
    most = max(_ENTRIES_AN_ITEM * len(popularity), int(_LEAST_SHARE * entries), _FEW_ENTRIES)
    if entries <= most:
        return tables
    worth = np.sqrt(popularity, dtype=np.float32).repeat(np.diff(votes.indptr))
    worth *= votes.data
    kept = np.flatnonzero(worth >= np.partition(worth, -most)[-most])
    indptr = kept.searchsorted(votes.indptr).astype(votes.indptr.dtype)
    votes = Csr(votes.data[kept], votes.indices[kept], indptr)
    return replace(tables, votes=votes, values=tables.values[kept])


@dataclass(frozen=True)
class _LogScale:
    """A logarithmic byte code: 0 is zero, then come the positive levels, then any negative."""

    count: int  # of the levels of one sign

    @classmethod
    def of(cls, tables: list[sparse.csr_array]) -> Self:
        is_signed = any(table.data.min(initial=0) < 0 for table in tables)
        return cls(_LARGEST_CODE // 2 if is_signed else _LARGEST_CODE)

    @property
    def levels(self) -> Floats:
        """The value that each code stands for."""
        sizes = LARGEST_VALUE * np.exp2(np.linspace(0, -_OCTAVES, self.count))
        return np.concatenate([[0], sizes, -sizes])[: _LARGEST_CODE + 1].astype(np.float32)

    def codes(self, shares: Floats) -> NDArray[np.uint8]:
        """The codes of nonzero values from -1 to 1."""
        octaves = np.minimum(-np.log2(np.abs(shares)), _OCTAVES)
        steps = np.rint(octaves * ((self.count - 1) / _OCTAVES))
        return np.asarray(1 + steps + self.count * (shares < 0), np.uint8)


def _votes_of(tables: list[sparse.csr_array]) -> sparse.csr_array:
    """The mean of the tables' absolute values, each row scaled to a maximum of 1, as 1 to 255."""
    votes = sparse.csr_array(tables[0].shape, dtype=np.float32)
    for table in map(abs, tables):
        largest = table.max(axis=1).toarray() + np.float32(1e-30)
        table.data /= largest.repeat(np.diff(table.indptr))
        votes += table
    votes.sort_indices()
    codes = np.rint(votes.data * (_LARGEST_CODE / len(tables))).clip(1, _LARGEST_CODE)
    return sparse.csr_array((codes.astype(np.uint8), votes.indices, votes.indptr), votes.shape)


def _cells(table: sparse.csr_array) -> Rows:
    """Each entry's index in the flattened table."""
    rows = np.arange(table.shape[0]) * table.shape[1]
    return np.asarray(rows.repeat(np.diff(table.indptr)) + table.indices)
