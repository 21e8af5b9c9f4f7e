"""A ranker feature from item-to-item tables, which share one sparsity pattern.

Signal plugins make the tables in training, and each says how strongly an item suggests each other
item. The feature is a candidate's mean entry in the rows of the user's latest items, under several
weightings (views) of those items. With one pattern, one read of a row serves all the tables.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats
from nearkin.cached import cached
from nearkin.data.csr import Csr
from nearkin.features.feature import Feature
from nearkin.kernels.tables import HALF_VALUES, table_features
from nearkin.query.candidate_set import CandidateSet

LARGEST_VALUE = 1e4  # each table's values are stored scaled, so that its largest is this


@dataclass(frozen=True, eq=False)
class ItemItemTables(Feature):
    """A table's row for an item says how strongly it suggests each other item."""

    kind = "links"
    relative = True
    names: tuple[str, ...]
    # The shared pattern. Its data, which `ItemItemRetriever` finds candidates by, is the sum of the
    # tables, each row over its largest entry, on any common scale.
    votes: Csr
    values: NDArray[Any]  # (entries of `votes`, tables): places in `levels`, or else float16
    levels: Floats | None = None

    @property
    def codes(self) -> NDArray[Any]:
        """`values`, as indices into `decoded`."""
        return self.values.view(np.uint16) if self.levels is None else self.values

    @cached
    def decoded(self) -> Floats:
        """The value of each code, as a share of its table's largest."""
        levels = HALF_VALUES if self.levels is None else self.levels
        with np.errstate(invalid="ignore"):  # some float16 bit patterns are NaN
            return np.asarray(levels / np.float32(LARGEST_VALUE))

    def compute(self, candidates: CandidateSet) -> Floats:
        """For each table, its mean under each view of the history."""
        return table_features(
            self.votes.indptr,
            self.votes.indices,
            self.codes,
            self.decoded,
            candidates.query.embedding.recent_rows,
            candidates.query.user.recent.views,
            candidates.columns,
            len(candidates),
        )
