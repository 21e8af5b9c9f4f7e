"""A dense item-to-item term of the score, stored as the factors of its matrix.

The method `ease` uses it for the part of its item-to-item matrix that its vectors leave out.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats
from nearkin.data.weighting import ONES
from nearkin.scoring.part import ContractError, Sizes, checked_array
from nearkin.scoring.query_batch import QueryBatch
from nearkin.scoring.signal import Signal


@dataclass(frozen=True, eq=False)
class Factored(Signal):
    """The term `x @ left @ inner @ right.T`, where `x` is 1 for each item of the history."""

    kind = "factored"
    left: sparse.csr_array  # (items, n)
    inner: Floats  # (n, n)
    right: sparse.csr_array  # (items, n)

    def checked(self, sizes: Sizes) -> Self:
        width = len(self.inner)
        left = _checked_side(self.left, shape=(sizes.items, width))
        right = _checked_side(self.right, shape=(sizes.items, width))
        inner = checked_array("a factor", self.inner, width, width)
        return replace(self, left=left, inner=inner, right=right)

    def scores(self, people: QueryBatch) -> Floats:
        pairs = people.histories.summed
        x = pairs.matrix(ONES(pairs.weights, pairs.times), self.left.shape[0])
        queries = (x @ self.left).tocsc() @ self.inner  # by columns, `inner` is read only once
        return np.ascontiguousarray((self.right @ queries.T).T)

    @property
    def reads_order(self) -> bool:
        return False


def _checked_side(given: sparse.csr_array, shape: tuple[int, int]) -> sparse.csr_array:
    side = sparse.csr_array(given, dtype=np.float32)
    if side.shape != shape:
        raise ContractError(f"a factor of shape {side.shape}, where {shape} is needed")
    checked_array("a factor", side.data, None)
    return side
