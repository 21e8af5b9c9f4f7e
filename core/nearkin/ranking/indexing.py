"""Chooses an index, and how deep to search it, by what that costs and finds for some users."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.histories import Histories
from nearkin.plugin.roles import Index, Searcher
from nearkin.plugin.run import Run
from nearkin.ranking.retrieval import Retrieval, with_most_lifted
from nearkin.ranking.shortlist import Shortlist, fit_shortlist
from nearkin.scoring.match import Match
from nearkin.scoring.narrow import lengths_of
from nearkin.scoring.people import People
from nearkin.scoring.score import Score

FAIR_RECALL = 0.985
QUICK_SCAN = 1 << 20  # numbers; an approximate search would save less than it costs
_GOOD_RECALL = 0.998
_DEEP = 500  # candidates; from here on, a fair recall will do
_SURPLUSES = 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64
_SCANS_A_CANDIDATE = 12  # keys that a scan reads in the time that finding and scoring one takes
_PROBES, _SESSION, _K = 300, 3, 10


@dataclass(frozen=True, eq=False)
class Probes:
    """Some people's true top 10."""

    score: Score
    people: People

    @classmethod
    def of(cls, score: Score, histories: Histories) -> Self:
        """Users, of whom every third comes as a stranger with a few of their events."""
        users = np.random.default_rng(0).permutation(len(histories))[:_PROBES]
        own, is_known = histories.take(users), np.arange(len(users)) % 3 < 2
        sessions = own.take(np.where(is_known, -1, np.arange(len(users)))).latest(_SESSION)
        users = np.where(is_known, users, -1)
        return cls(score, People.continued(users, histories.take(users), sessions))

    @cached_property
    def queries(self) -> Floats:
        return self.score.match.queries_of(self.people)

    @cached_property
    def best(self) -> Rows:
        """(people, 10 or fewer), of the items that they have not seen."""
        k, found = min(_K, len(self.score.match.keys)), []
        for places in np.array_split(np.arange(len(self.people)), -(-len(self.people) // 32)):
            scores = self.score.scores(some := self.people.take(places))
            scores[some.histories.people, some.histories.items] = -np.inf
            found.append(np.argpartition(scores, -k)[:, -k:].copy())
        return np.vstack(found)

    def recall(self, items: Rows) -> float:
        """The share of the top 10 in each one's row of items. A tie with the last counts."""
        scores = self.score.of(self.people, np.hstack([self.best, items]))
        best, scores = np.split(scores, [self.best.shape[1]], axis=1)
        bar = best.min(axis=1, keepdims=True)
        hits = (scores >= bar - 1e-5 * np.abs(bar)) & (items >= 0) & ~self._seen(items)
        wanted = np.count_nonzero(~self._seen(self.best), axis=1)
        return float(np.minimum(hits.sum(axis=1), wanted).sum() / max(wanted.sum(), 1))

    def candidates(self, retrieval: Retrieval) -> Rows:
        """As a request for a top 10 gets them at its first try."""
        size = len(self.score.match.keys)
        depth = min(retrieval.depth(_K), size)
        found = retrieval.search(self.score.match, self.queries, depth)[1]
        items = np.full((len(found), 2 * depth), -1)
        for places, some in self.people.blocks(size):
            if (lifts := self.score.lifts(some)) is not None:
                lifts[some.histories.people, some.histories.items] = 0
            joined = with_most_lifted(found[places], lifts, depth)
            items[places, : joined.shape[1]] = joined
        return items[:, (items >= 0).any(axis=0)]

    def _seen(self, items: Rows) -> Mask:
        events, everyone = self.people.histories, np.arange(len(items))[:, None]
        return np.isin(everyone << 32 | items, events.people.astype(np.int64) << 32 | events.items)


def build_retrieval(probes: Probes, choices: Sequence[Index], run: Run) -> Retrieval:
    """The last of the indexes, unless another earns its place."""
    match, shortlist, (*optional, last) = probes.score.match, None, choices
    vectors = match.keys[:]
    if match.mlp is not None:
        shortlist, vectors = fit_shortlist(match, run.rng)
    elif match.bias is not None:
        vectors = np.column_stack([vectors, match.bias])
    scanned: float = len(vectors)
    if optional and shortlist is None and vectors.size >= QUICK_SCAN:
        scanned = _within_reach(match, probes.queries[:32], vectors)
    if found := _approximate(probes, optional, vectors, scanned, run, shortlist):
        return found
    retrieval = Retrieval(last, _built(last, vectors, run), shortlist)
    return retrieval if retrieval.exact else _calibrated(retrieval, probes, np.inf)


def build_similar(
    keys: Floats, weights: Floats, choices: Sequence[Index], run: Run
) -> Retrieval | None:
    """For an item's cosines to all the others, times their weights. None where a scan will do."""
    if keys.size < QUICK_SCAN or not (choices := [index for index in choices if not index.exact]):
        return None
    items = run.rng.permutation(len(keys))[:_PROBES]
    vectors = keys * (weights / (lengths_of(keys) + 1e-30))[:, None]
    itself, score = Histories.of_sessions(list(items[:, None])), Score(Match(keys[items], vectors))
    people = People.continued(np.arange(len(items)), itself, None)
    return _approximate(Probes(score, people), choices, vectors, len(keys), run)


def _approximate(
    probes: Probes,
    indexes: Sequence[Index],
    vectors: Floats,
    scanned: float,
    run: Run,
    shortlist: Shortlist | None = None,
) -> Retrieval | None:
    """The first that has a fair recall for less work than a scan of so many of the vectors."""
    for index in indexes if scanned * vectors.shape[1] >= QUICK_SCAN else ():
        tried = Retrieval(index, _built(index, vectors, run), shortlist)
        tried = _calibrated(tried, probes, scanned / _SCANS_A_CANDIDATE)
        if tried.recall >= FAIR_RECALL:
            return tried
    return None


def _built(index: Index, vectors: Floats, run: Run) -> Searcher:
    run.progress(f"building the {index.name} index")
    return index.build(vectors, run)


def _within_reach(match: Match, queries: Floats, vectors: Floats) -> float:
    """How many items an exact search must look at: the others are too short to make a list."""
    k = min(10 * _K, len(vectors))
    cutoffs = np.partition(match.against(queries), -k)[:, -k]
    reaches = np.hypot(lengths_of(queries), match.bias is not None)
    too_short = np.searchsorted(np.sort(lengths_of(vectors)), cutoffs / np.maximum(reaches, 1e-30))
    return float(len(vectors) - too_short.mean())


def _calibrated(retrieval: Retrieval, probes: Probes, deepest: float) -> Retrieval:
    """With the smallest surplus that gives a good recall, and that recall."""
    retrieval = replace(retrieval, recall=0.0)
    for surplus in _SURPLUSES:
        if (depth := (deeper := replace(retrieval, surplus=surplus)).depth(_K)) > deepest:
            break
        retrieval = replace(deeper, recall=probes.recall(probes.candidates(deeper)))
        if retrieval.recall >= (_GOOD_RECALL if depth < _DEEP else FAIR_RECALL):
            break
    return retrieval
