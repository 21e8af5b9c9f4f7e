"""A square CSR matrix whose arrays may have any dtype, to save memory.

SciPy's own indices take 32 bits or more.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nearkin.arrays import Rows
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

    def __getitem__(self, rows: Rows) -> sparse.csr_array:
        entries, starts = entries_of(self.indptr, rows)
        arrays = self.data[entries], self.indices[entries], starts
        return sparse.csr_array(arrays, (len(rows), self.shape[1]))
