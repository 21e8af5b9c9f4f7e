"""Lays item-to-item tables over each other."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nearkin.arrays import Rows
from nearkin.features.item_item_tables import LARGEST_VALUE, ItemItemTables

_ITEMS_AT_ONCE = 4096


def overlaid(tables: Mapping[str, sparse.csr_array], items: int) -> ItemItemTables:
    scales = [LARGEST_VALUE / np.abs(table.data).max(initial=1e-30) for table in tables.values()]
    votes = []
    values = []
    for start in range(0, items, _ITEMS_AT_ONCE):
        end = min(start + _ITEMS_AT_ONCE, items)
        blocks = [table[start:end] for table in tables.values()]
        votes.append(_votes(blocks, (end - start, items)))
        values.append(_values(blocks, scales, votes[-1]))
    return ItemItemTables(tuple(tables), sparse.vstack(votes, format="csr"), np.concatenate(values))


def _votes(tables: list[sparse.csr_array], shape: tuple[int, int]) -> sparse.csr_array:
    """The sum of the tables, each row over its largest entry."""
    votes = sparse.csr_array(shape, dtype=np.float32)
    for table in map(abs, tables):
        largest = table.max(axis=1).toarray() + np.float32(1e-30)
        table.data /= largest.repeat(np.diff(table.indptr))
        votes += table
    votes.sort_indices()
    return votes


def _values(
    tables: list[sparse.csr_array], scales: list[float], votes: sparse.csr_array
) -> NDArray[np.float16]:
    """(entries of `votes`, tables)"""
    cells = _cells(votes)
    values = np.zeros((votes.nnz, len(tables)), np.float16)
    for column, (table, scale) in enumerate(zip(tables, scales, strict=True)):
        given = table.data != 0
        values[cells.searchsorted(_cells(table)[given]), column] = scale * table.data[given]
    return values


def _cells(table: sparse.csr_array) -> Rows:
    rows = np.arange(table.shape[0]) * table.shape[1]
    return np.asarray(rows.repeat(np.diff(table.indptr)) + table.indices)
