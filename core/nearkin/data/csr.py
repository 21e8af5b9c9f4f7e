"""A square CSR matrix whose arrays may have any dtype, to save memory in item-to-item tables.

SciPy's own indices take 32 bits or more.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nearkin.arrays import Floats, Rows
from nearkin.data.sorting import entries_of


@dataclass(frozen=True, eq=False)
class Csr:
    data: NDArray[Any]
    indices: Rows
    indptr: Rows

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> Self:
        """Convert a SciPy matrix, narrowing its indices to 16 bits where they fit."""
        fits = matrix.shape[1] <= 1 << 16
        indices = matrix.indices.astype(np.uint16) if fits else matrix.indices
        return cls(matrix.data, indices, matrix.indptr)

    @property
    def shape(self) -> tuple[int, int]:
        size = len(self.indptr) - 1
        return size, size


def dense_block(table: Csr | sparse.csr_array, rows: Rows, columns: Rows) -> Floats:
    """`table[rows][:, columns]` of a square table, several times as fast as SciPy's indexing.

    The columns must be distinct. The row -1, and a column beyond the table, are all zeros.
    """
    size = len(table.indptr) - 1
    within = (columns < size).nonzero()[0]
    place_of_column = np.zeros(size, np.int32)  # counted from 1, so that 0 is "not asked for"
    place_of_column[columns[within]] = within + 1

    entries, starts = entries_of(table.indptr, rows)
    places = place_of_column.take(table.indices.take(entries))
    hits = places.nonzero()[0]
    owners = starts.searchsorted(hits, "right") - 1
    block = np.zeros((len(rows), len(columns)), np.float32)
    block[owners, places[hits] - 1] = table.data[entries[hits]]
    return block
