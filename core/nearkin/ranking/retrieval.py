"""Candidates from the index, and the measure of how many good ones it misses."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.plugin.roles import Index, Searcher
from nearkin.plugin.run import Run
from nearkin.ranking.shortlist import Shortlist, fit_shortlist
from nearkin.scoring.match import Match

GOOD_RECALL = 0.995
_PROBES, _K = 200, 10
_QUICK_SCAN = 100_000  # items; an approximate search costs about as much as scanning so many


@dataclass(frozen=True, eq=False)
class Retrieval:
    """The index of a match."""

    index: Index
    searcher: Searcher
    shortlist: Shortlist | None = None  # for an MLP
    surplus: int = 1  # candidates to fetch for each one needed
    recall: float = 1.0  # of the exact top 10, as measured when the index was built

    @property
    def exact(self) -> bool:
        return self.index.exact and self.shortlist is None

    def search(self, match: Match, queries: Floats, n: int) -> tuple[Floats, Rows]:
        """About the n items that match each query best; exactly those, if `exact`."""
        if self.shortlist is not None:
            queries = self.shortlist.queries(match, queries)
        elif match.bias is not None:
            queries = np.hstack([queries, np.ones((len(queries), 1), np.float32)])
        return self.searcher.search(np.ascontiguousarray(queries, np.float32), n)


def build_retrieval(match: Match, choices: Iterable[Index], run: Run) -> Retrieval:
    """Build the first of the indexes that reaches a good recall, or else the last.

    The last is also taken where an exact search would be as quick as any.
    """
    shortlist, vectors = None, match.keys
    if match.mlp is not None:
        shortlist, vectors = fit_shortlist(match, run.rng)
    elif match.bias is not None:
        vectors = np.column_stack([vectors, match.bias])
    *optional, last = choices
    if optional and shortlist is None and _within_reach(match, vectors) < _QUICK_SCAN:
        optional = []
    for index in *optional, last:
        run.progress(f"building the {index.name} index")
        retrieval = Retrieval(index, index.build(vectors, run), shortlist)
        if not retrieval.exact:
            retrieval = _calibrated(retrieval, match, run.rng)
        if retrieval.recall >= GOOD_RECALL:
            break
    return retrieval


def _within_reach(match: Match, vectors: Floats) -> float:
    """How many items an exact search must look at: the others are too short to make a list."""
    queries = match.queries[:: -(-len(match.queries) // 32)]
    k = min(4 * _K, len(vectors))
    cutoffs = np.array([np.partition(match.against(q[None])[0], -k)[-k] for q in queries])
    reaches = np.hypot(np.linalg.norm(queries, axis=1), match.bias is not None)
    lengths = np.sort(np.linalg.norm(vectors, axis=1))
    too_short = np.searchsorted(lengths, cutoffs / np.maximum(reaches, 1e-30))
    return float(len(vectors) - too_short.mean())


def _calibrated(retrieval: Retrieval, match: Match, rng: np.random.Generator) -> Retrieval:
    """With the smallest surplus that gives a good recall, and that recall."""
    queries = match.queries[rng.permutation(len(match.queries))[:_PROBES]]
    k = min(_K, len(match.keys))
    blocks = np.array_split(queries, -(-len(queries) // 16))
    cutoffs = np.concatenate([np.partition(match.against(b), -k)[:, -k] for b in blocks])
    cutoffs -= 1e-5 * np.abs(cutoffs)  # an item that ties with the k-th is as good
    for surplus in (1, 2, 4, 8, 16, 32, 64):
        _, found = retrieval.search(match, queries, min(k * surplus, len(match.keys)))
        hits = [
            min(k, int((match.against(query[None], rows[rows >= 0]) >= cutoff).sum()))
            for query, rows, cutoff in zip(queries, found, cutoffs, strict=True)
        ]
        retrieval = replace(retrieval, surplus=surplus, recall=float(np.mean(hits) / k))
        if retrieval.recall >= GOOD_RECALL:
            break
    return retrieval
