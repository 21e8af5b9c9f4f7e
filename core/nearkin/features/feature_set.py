"""The features that one ranker reads, and how their values are stacked into its input.

A "relative" feature, such as a method's raw score, has a scale that differs between users. So the
network gets it twice: as a signed square root, and as a share of the largest among the candidates.
A "plain" feature is passed on as it is.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats
from nearkin.cached import cached
from nearkin.features.feature import Feature
from nearkin.kernels.features import to_roots_and_shares
from nearkin.query.candidate_set import CandidateSet
from nearkin.scoring.part import Part


class FeatureValues(NamedTuple):
    values: Floats  # (numbers, candidates)
    relative: dict[str, Floats]  # as each feature gave them, by its name
    plain: dict[str, Floats]

    @property
    def blocks(self) -> list[tuple[str, int]]:
        """The layout of the rows of `values`: each block's feature name and row count, in order."""
        groups = self.relative, self.relative, self.plain
        return [(name, len(rows)) for group in groups for name, rows in group.items()]


@dataclass(frozen=True, eq=False)
class FeatureSet(Part):
    kind = "feature-set"
    features: Mapping[str, Feature]

    @cached
    def is_live(self) -> bool:
        return any(feature.is_live for feature in self.features.values())

    def compute(self, candidates: CandidateSet) -> FeatureValues:
        return self.compute_each([candidates])[0]

    def compute_each(self, candidate_sets: Sequence[CandidateSet]) -> list[FeatureValues]:
        """The values for several requests, computed feature by feature across all of them."""
        relative: list[dict[str, Floats]] = [{} for _ in candidate_sets]
        plain: list[dict[str, Floats]] = [{} for _ in candidate_sets]
        for name, feature in self.features.items():
            groups = relative if feature.relative else plain
            for candidates, group in zip(candidate_sets, groups, strict=True):
                group[name] = feature.compute(candidates)
        return list(map(_stacked, relative, plain))


def _stacked(relative: dict[str, Floats], plain: dict[str, Floats]) -> FeatureValues:
    """Stack the values. A relative feature comes twice: as a signed root, and over its maximum."""
    values = np.concatenate(
        [*relative.values(), *relative.values(), *plain.values()], dtype=np.float32
    )
    if relative:
        to_roots_and_shares(values, sum(map(len, relative.values())))
    return FeatureValues(values, relative, plain)
