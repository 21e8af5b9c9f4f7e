"""Item-to-item tables, laid over each other so that one read of an item's row serves them all."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats
from nearkin.data.csr import Csr
from nearkin.features.feature import Feature
from nearkin.kernels.tables import HALF_VALUES, table_features
from nearkin.query.candidate_set import CandidateSet

LARGEST_VALUE = 1e4  # of each table


@dataclass(frozen=True, eq=False)
class ItemItemTables(Feature):
    """A table's row for an item says how strongly it suggests each other item."""

    kind = "links"
    relative = True
    names: tuple[str, ...]
    votes: Csr  # the sum of the tables, each row over its largest entry, on any common scale
    values: NDArray[Any]  # (entries of `votes`, tables): places in `levels`, or else float16
    levels: Floats | None = None

    @property
    def codes(self) -> NDArray[Any]:
        """`values`, as places in `decoded`."""
        return self.values.view(np.uint16) if self.levels is None else self.values

    @property
    def decoded(self) -> Floats:
        return HALF_VALUES if self.levels is None else self.levels

    def compute(self, candidates: CandidateSet) -> Floats:
        """For each table, its mean under each view of the history."""
        recent = candidates.query.user.recent
        rows = candidates.query.embedding.trained_rows
        features = table_features(
            self.votes.indptr,
            self.votes.indices,
            self.codes,
            self.decoded,
            rows[len(rows) - len(recent.items) :],
            recent.views,
            candidates.columns,
            len(candidates),
        )
        return features.reshape(-1, len(candidates)) * np.float32(1 / LARGEST_VALUE)
