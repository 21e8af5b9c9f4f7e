"""The sparse item-to-item term of the score: each item of a history adds to its neighbours.

A method returns it beside its vectors. `QuantizedNeighbours` is the same table in fewer bytes, for
a version that is stored quantized.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nearkin.arrays import Floats, Rows
from nearkin.data.csr import Csr, dense_block
from nearkin.data.histories import Histories
from nearkin.data.weighting import ONES, Scale
from nearkin.kernels.tables import table_row_sums
from nearkin.scoring.part import ContractError, Sizes, checked_array
from nearkin.scoring.query_batch import QueryBatch
from nearkin.scoring.signal import Signal


@dataclass(frozen=True, eq=False)
class Neighbours(Signal):
    """The sparse term `x @ matrix`, where `x` is the history's weights put through `scale`."""

    kind = "neighbours"
    matrix: sparse.csr_array  # (items, items)
    scale: Scale = ONES

    def checked(self, sizes: Sizes) -> Self:
        return replace(self, matrix=checked_table("neighbours", self.matrix, sizes.items))

    def scores(self, people: QueryBatch) -> Floats:
        pairs = people.histories.summed
        return _summed_rows(self.matrix, pairs, self.scale(pairs.weights, pairs.times))

    @property
    def reads_order(self) -> bool:
        return False

    def shares(self, person: QueryBatch, events: Rows, items: Rows) -> Floats:
        history = person.histories.summed
        x = self.scale(history.weights, history.times)[events, None]
        return np.asarray(x * dense_block(self.matrix, history.items[events], items))

    def quantized(self) -> Signal:
        matrix = self.matrix
        most = np.iinfo(np.int16).max
        steps = (abs(matrix).max(axis=1).toarray() / most).astype(np.float32)
        values = matrix.data / np.maximum(steps, 1e-30).repeat(np.diff(matrix.indptr))
        items = matrix.indices.astype(np.min_scalar_type(matrix.shape[1]))
        codes = np.rint(values).astype(np.int16)
        return QuantizedNeighbours(matrix.indptr, items, codes, steps, self.scale)


@dataclass(frozen=True, eq=False)
class QuantizedNeighbours(Signal):
    """`Neighbours` with int16 entries, each a multiple of its row's entry in `steps`."""

    kind = "narrow-neighbours"
    indptr: Rows
    indices: Rows
    data: NDArray[np.int16]
    steps: Floats  # (items,)
    scale: Scale

    def scores(self, people: QueryBatch) -> Floats:
        pairs = people.histories.summed
        x = self.scale(pairs.weights, pairs.times) * self.steps[pairs.items]
        return _summed_rows(self, pairs, x)

    @property
    def reads_order(self) -> bool:
        return False

    def shares(self, person: QueryBatch, events: Rows, items: Rows) -> Floats:
        history = person.histories.summed
        x = (self.scale(history.weights, history.times) * self.steps[history.items])[events, None]
        table = Csr(self.data, self.indices, self.indptr)
        return np.asarray(x * dense_block(table, history.items[events], items))


def _summed_rows(
    table: sparse.csr_array | QuantizedNeighbours, pairs: Histories, x: Floats
) -> Floats:
    """(people, items): the sum of the table's rows for each person's events, weighted by `x`."""
    arrays = table.indptr, table.indices, table.data
    return table_row_sums(*arrays, len(table.indptr) - 1, pairs.starts, pairs.items, x)


def checked_table(name: str, given: sparse.csr_array, items: int) -> sparse.csr_array:
    table = sparse.csr_array(given, dtype=np.float32)
    if table.shape != (items, items):
        raise ContractError(f"{name} of shape {table.shape}, where {items, items} is needed")
    checked_array(name, table.data, None)
    table.sum_duplicates()
    return table
