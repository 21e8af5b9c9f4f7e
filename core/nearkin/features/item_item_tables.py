"""Item-to-item tables, laid over each other so that one read of an item's row serves them all."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nearkin.arrays import Floats
from nearkin.features.feature import Feature
from nearkin.kernels.tables import HALF_VALUES, table_features
from nearkin.query.candidate_set import CandidateSet

LARGEST_VALUE = 1e4  # of each table, so that float16 holds its entries


@dataclass(frozen=True, eq=False)
class ItemItemTables(Feature):
    """A table's row for an item says how strongly it suggests each other item."""

    kind = "links"
    relative = True
    names: tuple[str, ...]
    votes: sparse.csr_array  # the sum of the tables, each row over its largest entry
    values: NDArray[np.float16]  # (entries of `votes`, tables)

    def compute(self, candidates: CandidateSet) -> Floats:
        """For each table, its mean under each view of the history."""
        recent = candidates.query.user.recent
        rows = candidates.query.embedding.trained_rows
        features = table_features(
            self.votes.indptr,
            self.votes.indices,
            self.values.view(np.uint16),
            HALF_VALUES,
            rows[len(rows) - len(recent.items) :],
            recent.views,
            candidates.columns,
            len(candidates),
        )
        return features.reshape(-1, len(candidates)) * np.float32(1 / LARGEST_VALUE)
