"""Turns held-out events into the ranker's training examples: candidates, features and labels.

A case is a request, with the items that its user took next. The serving pipeline retrieves the
case's candidates, and a "hit" is a candidate that the user took. A list without a hit teaches
nothing about order, and is left out. "New" items are those without training events.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.evaluation.cases import Case, batches_of
from nearkin.features.feature_set import FeatureValues
from nearkin.query.candidate_set import CandidateSet
from nearkin.training.ranker.descent import Examples, Scaling

# On a news site, 48 and 12 lost 1% of NDCG, and 128 and 96 gained nothing.
_WIDTH = 64  # the most candidates of a list that are kept for training
_LIKELIEST = 24  # this many first candidates and the hits are kept; the others are sampled


class LabelledList(NamedTuple):
    """A case's candidates, of which at least one is a hit."""

    features: FeatureValues
    hits: Mask
    wanted: int  # how many items the case wants, among the candidates or not
    are_new: Mask
    have_users: Mask  # the new ones that have had events
    weight: float = 1.0  # how many lists it stands for

    def among(self, kept: Mask) -> "LabelledList":
        return self._replace(
            features=self.features._replace(values=self.features.values[:, kept]),
            hits=self.hits[kept],
            are_new=self.are_new[kept],
            have_users=self.have_users[kept],
        )


def labelled(cases: Iterable[Case]) -> Iterator[tuple[Case, LabelledList | None]]:
    """Each case that uses the ranker, with its list, or None if no candidate is a hit."""
    ranked = (case for case in cases if case.prepared.pipeline.ranker is not None)
    for batch in batches_of(ranked):
        yield from zip(batch, _labelled_together(batch), strict=True)


def labelled_lists(cases: Iterable[Case]) -> Iterator[LabelledList]:
    return (one for _, one in labelled(cases) if one is not None)


def _labelled_together(cases: list[Case]) -> list[LabelledList | None]:
    pipeline = cases[0].prepared.pipeline
    assert pipeline.ranker is not None
    candidate_sets = pipeline.candidate_sets([case.prepared.query for case in cases])
    hits = list(map(_hits, cases, candidate_sets))
    useful = [place for place, own in enumerate(hits) if np.count_nonzero(own)]
    features = pipeline.ranker.features.compute_each([candidate_sets[place] for place in useful])
    lists: list[LabelledList | None] = [None] * len(cases)
    for place, values in zip(useful, features, strict=True):
        candidates = candidate_sets[place]
        wanted = len(cases[place].answers)
        lists[place] = LabelledList(
            values, hits[place], wanted, candidates.are_new, _have_users(candidates)
        )
    return lists


def _hits(case: Case, candidates: CandidateSet) -> Mask:
    if len(case.answers) == 1:  # the usual case, at a tenth of the cost
        are_answers = candidates.items == case.answers[0]
    else:
        are_answers = (candidates.items[:, None] == case.answers).any(axis=1)
    return np.asarray(are_answers & candidates.query.eligible[candidates.items])


def _have_users(candidates: CandidateSet) -> Mask:
    """Which candidates are new items that have had events since training."""
    return candidates.query.space.match.from_users.find(candidates.items)[0]


class ExampleCollector:
    """Pads lists to one width as `Examples`. With `rng`, longer lists are sampled down to it."""

    def __init__(
        self, scaling: Scaling, rng: np.random.Generator | None, width: int = _WIDTH
    ) -> None:
        self._scaling = scaling
        self._rng = rng
        self._width = width
        self._examples: list[Examples] = []

    def __len__(self) -> int:
        return len(self._examples)

    def add(self, one: LabelledList) -> None:
        kept, weights = self._sample(one.hits)
        example = self._empty(1)
        example.codes[0, : len(kept)] = self._scaling.codes(one.features.values.T[kept])
        example.offsets[0, : len(kept)] = np.log(weights)
        # A list's targets sum to its weight, times the square root of its candidates' recall.
        worth_of_a_hit = one.weight / math.sqrt(np.count_nonzero(one.hits) * one.wanted)
        example.targets[0, : len(kept)] = one.hits[kept] * worth_of_a_hit
        self._examples.append(example)

    def examples(self) -> Examples:
        """Join the examples and empty the collector, freeing each so that none is held twice."""
        joined = self._empty(len(self._examples))
        while self._examples:
            for column, value in zip(joined, self._examples.pop(), strict=True):
                column[len(self._examples)] = value[0]
        return joined

    def _empty(self, count: int) -> Examples:
        shape = count, self._width
        codes = np.zeros((*shape, len(self._scaling.mean)), np.int16)
        return Examples(codes, np.full(shape, -np.inf, np.float32), np.zeros(shape, np.float32))

    def _sample(self, hits: Mask) -> tuple[Rows, Floats]:
        """The places of the candidates to keep, and how many each stands for."""
        if self._rng is None or len(hits) <= self._width:
            return np.arange(len(hits)), np.ones(len(hits))
        sure = hits.copy()
        sure[:_LIKELIEST] = True
        kept = np.argsort(self._rng.random(len(hits)) - sure - hits)[: self._width]
        sure_count = int(np.count_nonzero(sure))
        stands_for = (len(hits) - sure_count) / max(self._width - sure_count, 1)
        return kept, np.where(sure[kept], 1, max(stands_for, 1))
