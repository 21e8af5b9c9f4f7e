"""Chooses a vector index and its search depth, by cost and by recall on a sample of users.

An index finds the item vectors (keys) that score highest for a user's vector (query). An
approximate index is used only if it finds nearly all of the exact top 10, for less work than a scan
of every key. Its depth is how many items it fetches for exact scoring, and is raised until the
recall is good enough.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.histories import Histories
from nearkin.kernels.places import best_columns
from nearkin.pipeline.pipeline import HEAD, SHORT_HEAD
from nearkin.plugin.roles import Index, Searcher
from nearkin.plugin.run import Run
from nearkin.retrievers.lifted_search import most_lifted
from nearkin.scoring.match import Match
from nearkin.scoring.quantized import lengths_of
from nearkin.scoring.query_batch import QueryBatch
from nearkin.scoring.score import Score
from nearkin.trained.shortlist import Shortlist, fit_shortlist
from nearkin.trained.vector_index import VectorIndex

FAIR_RECALL = 0.985  # the least share of the exact top 10 that makes an index acceptable
QUICK_SCAN = 1 << 20  # vector entries; with fewer, an approximate index is not worth its cost
_GOOD_RECALL = 0.998  # the search is deepened until it finds this share
_DEEP = 500  # candidates; from here on, a fair recall will do
_SURPLUSES = 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64  # `VectorIndex.surplus` values to try
_SCANS_A_CANDIDATE = 12  # keys that a scan reads in the time that finding and scoring one takes
_PROBES = 300  # users in the sample
_SESSION = 3  # events that an anonymous user of the sample has
_K = 10
_BLOCK_CELLS = 1 << 23  # user-item scores that are computed at once
_FEWEST_AT_ONCE = 32  # people; each block reads all the keys


@dataclass(frozen=True, eq=False)
class Probes:
    """A sample of users and their exact top 10, against which an index's recall is measured."""

    score: Score
    people: QueryBatch

    @classmethod
    def of(cls, score: Score, histories: Histories) -> Self:
        """Sample the users. Every third is made anonymous, with only their last few events."""
        users = np.random.default_rng(0).permutation(len(histories))[:_PROBES]
        places = np.arange(len(users))
        is_known = places % 3 < 2
        sessions = histories.take(np.where(is_known, -1, users)).latest(_SESSION)
        users = np.where(is_known, users, -1)
        return cls(score, QueryBatch.as_trained(users, histories.take(users).then(sessions)))

    @cached_property
    def queries(self) -> Floats:
        return self.score.match.queries_of(self.people)

    @cached_property
    def best(self) -> Rows:
        """(people, 10 or fewer): each user's best unseen items, by exact scores."""
        size = len(self.score.match.keys)
        at_once = max(_BLOCK_CELLS // size, _FEWEST_AT_ONCE)
        found = []
        for start in range(0, len(self.people), at_once):
            places = np.arange(start, min(start + at_once, len(self.people)))
            some = self.people.take(places)
            scores = self.score.scores(some)
            scores[some.histories.people, some.histories.items] = -np.inf
            found.append(best_columns(np.ascontiguousarray(scores), min(_K, size)))
        return np.vstack(found)

    def recall(self, items: Rows) -> float:
        """The share of the exact top 10 that is in each user's row of `items`. Ties count."""
        scores = self.score.of(self.people, np.hstack([self.best, items]))
        best, scores = np.split(scores, [self.best.shape[1]], axis=1)
        bar = best.min(axis=1, keepdims=True)
        hits = (scores >= bar - 1e-5 * np.abs(bar)) & (items >= 0) & ~self._seen(items)
        wanted = np.count_nonzero(~self._seen(self.best), axis=1)
        return float(np.minimum(hits.sum(axis=1), wanted).sum() / max(wanted.sum(), 1))

    def candidates(self, index: VectorIndex) -> Rows:
        """The distinct candidates that a request would get from this index, padded with -1."""
        size = len(self.score.match.keys)
        depth = min(index.depth(SHORT_HEAD), size)
        queries = index.index_queries(self.score.match, self.queries)
        items = np.full((len(self.people), 3 * depth), -1)
        for places, some in self.people.blocks(size):
            lifts = self.score.lifts(some)
            for person, place in enumerate(places):
                unseen = np.ones(size, bool)
                unseen[some.histories.of_one(person).items] = False
                found = index.searcher.search_among(queries[[place]], depth, unseen)
                if lifts is not None:
                    unseen[found] = False
                    found = np.concatenate([found, most_lifted(lifts[person], unseen, depth)])
                items[place, : len(found)] = found
        return np.asarray(items[:, (items >= 0).any(axis=0)])

    def _seen(self, items: Rows) -> Mask:
        events = self.people.histories
        everyone = np.arange(len(items))[:, None]
        return np.isin(everyone << 32 | items, events.people.astype(np.int64) << 32 | events.items)


def build_index(probes: Probes, choices: Sequence[Index], run: Run) -> VectorIndex:
    """Build the first choice that is cheaper than a scan at a fair recall, or else the last."""
    *optional, last = choices
    match = probes.score.match
    shortlist = None
    vectors = match.keys[:]
    if match.mlp is not None:
        shortlist, vectors = fit_shortlist(match, run.rng)
    elif match.bias is not None:
        vectors = np.column_stack([vectors, match.bias])
    approximate = _approximate(probes, optional, vectors, run, shortlist)
    if approximate is not None:
        return approximate
    index = VectorIndex(last, _built(last, vectors, run), shortlist)
    return index if index.exact else _calibrated(index, probes, np.inf)


def build_similar(
    keys: Floats, weights: Floats, choices: Sequence[Index], run: Run
) -> VectorIndex | None:
    """An index of the cosines between items, each times the found item's weight.

    None for a large catalogue that no approximate index suits: an exact one would only be a copy.
    """
    approximate = [index for index in choices if not index.exact]
    is_small = keys.size < QUICK_SCAN
    if not is_small and not approximate:
        return None
    vectors = keys * (weights / (lengths_of(keys) + 1e-30))[:, None]
    if is_small:
        exact = next((index for index in choices if index.exact), None)
        return None if exact is None else VectorIndex(exact, exact.build(vectors, run))
    items = run.rng.permutation(len(keys))[:_PROBES]
    themselves = Histories.of_sessions(list(items[:, None]))
    people = QueryBatch.as_trained(np.arange(len(items)), themselves)
    probes = Probes(Score(Match(keys[items], vectors)), people)
    return _approximate(probes, approximate, vectors, run)


def _approximate(
    probes: Probes,
    indexes: Sequence[Index],
    vectors: Floats,
    run: Run,
    shortlist: Shortlist | None = None,
) -> VectorIndex | None:
    """The first of the indexes that has a fair recall for less work than a full scan, if any."""
    for index in indexes if vectors.size >= QUICK_SCAN else ():
        tried = VectorIndex(index, _built(index, vectors, run), shortlist)
        tried = _calibrated(tried, probes, len(vectors) / _SCANS_A_CANDIDATE)
        if tried.recall >= FAIR_RECALL:
            return tried
    return None


def _built(index: Index, vectors: Floats, run: Run) -> Searcher:
    run.progress(f"building the {index.name} index")
    return index.build(vectors, run)


def _calibrated(index: VectorIndex, probes: Probes, deepest: float) -> VectorIndex:
    """The index with the smallest `surplus` (over-fetch) that gives a good recall, measured."""
    index = replace(index, recall=0.0)
    for surplus in _SURPLUSES:
        deeper = replace(index, surplus=surplus)
        if deeper.depth(HEAD) > deepest:
            break
        depth = deeper.depth(SHORT_HEAD)
        index = replace(deeper, recall=probes.recall(probes.candidates(deeper)))
        if index.recall >= (_GOOD_RECALL if depth < _DEEP else FAIR_RECALL):
            break
    return index
