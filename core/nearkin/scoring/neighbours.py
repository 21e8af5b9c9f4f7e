"""The sparse item-to-item term."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats, Rows
from nearkin.data.histories import Histories
from nearkin.data.sorting import entries_of
from nearkin.data.weighting import ONES, Scale
from nearkin.scoring.part import BreachError, Sizes, checked_array
from nearkin.scoring.people import People
from nearkin.scoring.signal import Signal


@dataclass(frozen=True, eq=False)
class Neighbours(Signal):
    """The sparse term `x @ matrix`, where `x` is the history's weights put through `scale`."""

    kind = "neighbours"
    matrix: sparse.csr_array  # (items, items)
    scale: Scale = ONES

    def checked(self, sizes: Sizes) -> Self:
        return replace(self, matrix=checked_table("neighbours", self.matrix, sizes.items))

    def scores(self, people: People) -> Floats:
        pairs = people.histories.summed
        return summed_rows(self.matrix, pairs, self.scale(pairs.weights, pairs.times))

    @property
    def reads_order(self) -> bool:
        return False

    def shares(self, person: People, events: Rows, items: Rows) -> Floats:
        history = person.histories.summed
        x = self.scale(history.weights, history.times)[events, None]
        return np.asarray(x * self.matrix[history.items[events]][:, items].toarray())


def summed_rows(table: sparse.csr_array, histories: Histories, x: Floats) -> Floats:
    """(people, items): the sum of the table's rows for each one's events, weighed by `x`."""
    entries, starts = entries_of(table.indptr, histories.items)
    sums, counts = np.zeros((len(histories), table.shape[1]), np.float32), np.diff(starts)
    cells = (histories.people * np.int64(table.shape[1])).repeat(counts) + table.indices[entries]
    np.add.at(sums.ravel(), cells, table.data[entries] * x.repeat(counts))
    return sums


def checked_table(name: str, given: sparse.csr_array, items: int) -> sparse.csr_array:
    table = sparse.csr_array(given, dtype=np.float32)
    if table.shape != (items, items):
        raise BreachError(f"{name} of shape {table.shape}, where {items, items} is needed")
    checked_array(name, table.data, None)
    table.sum_duplicates()
    return table
