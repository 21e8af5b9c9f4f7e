"""Evaluates a plain graph's embedding by graph reconstruction and by link prediction.

Reconstruction ranks the edges that training saw, and link prediction ranks held-out edges.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data import splits
from nearkin.data.graph import Graph
from nearkin.data.interactions import Interactions
from nearkin.errors import InputError
from nearkin.scoring.embedding import Embedding

_MOST_CELLS = 1 << 27  # scored in reconstruction; a larger graph is judged on a sample of its rows
_BLOCK_CELLS = 1 << 22  # pairs of nodes that are scored at once
_DRAWS = 20  # rounds of drawing non-edges, after which the graph counts as full


def by_degree(graph: Graph) -> Embedding:
    """The baseline, preferential attachment: a pair scores the product of its degrees."""
    leaving = np.diff(graph.matrix.indptr).astype(np.float32)
    degrees = np.column_stack([leaving, graph.popularity])
    return Embedding(degrees[:, :1], degrees[:, 1:], nodes=np.log1p(degrees))


def pair_scores(embedding: Embedding, graph: Graph, source: Rows, target: Rows) -> Floats:
    """An undirected pair scores the sum of its two directions."""

    def one_way(source: Rows, target: Rows) -> Floats:
        scores = np.einsum("ij,ij->i", embedding.queries[source], embedding.keys[target])
        return np.asarray(scores + (0 if embedding.bias is None else embedding.bias[target]))

    return one_way(source, target) + (0 if graph.directed else one_way(target, source))


def reconstruction(
    embedding: Embedding, graph: Graph, ks: Sequence[int], seed: int
) -> dict[str, float]:
    """Precision among the k best pairs, and MAP over each node's ranking (Wang et al., 2016)."""
    nodes = graph.n_nodes
    rng = np.random.default_rng(seed)
    sampled = rng.permutation(nodes)[: max(1, _MOST_CELLS // nodes)]
    place_in_sample = np.full(nodes, nodes)
    place_in_sample[sampled] = np.arange(len(sampled))
    columns = rng.permutation(nodes)  # so that the order of tied scores leaks nothing
    best = _BestPairs(max(ks))
    average_precisions = []
    for rows in np.array_split(sampled, math.ceil(len(sampled) * nodes / _BLOCK_CELLS)):
        is_other_node = rows[:, None] != columns
        is_edge = graph.matrix[rows].astype(bool).toarray()[:, columns] & is_other_node
        scores = _row_scores(embedding, graph, rows)[:, columns]
        scores[~is_other_node] = -np.inf
        for row in np.flatnonzero(is_edge.any(axis=1)):
            average_precisions.append(_average_precision(scores[row], is_edge[row]))
        counted = is_other_node
        if not graph.directed:  # a pair counts once, for the node that was sampled first
            counted = place_in_sample[rows, None] < place_in_sample[columns]
        best.add(scores[counted], is_edge[counted])
    if not average_precisions:
        raise InputError("There is no edge between two different nodes to reconstruct.")
    figures = {f"precision@{k}": best.precision(k) for k in ks}
    return figures | {"map": float(np.mean(average_precisions))}


class _BestPairs:
    """The highest scores seen so far, and whether each one's pair is an edge."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._scores: Floats = np.empty(0)
        self._is_edge: Mask = np.empty(0, bool)

    def add(self, scores: Floats, is_edge: Mask) -> None:
        scores = np.append(self._scores, scores)
        is_edge = np.append(self._is_edge, is_edge)
        top = np.argpartition(-scores, min(self._size, len(scores)) - 1)[: self._size]
        self._scores = scores[top]
        self._is_edge = is_edge[top]

    def precision(self, k: int) -> float:
        best_first = np.argsort(-self._scores)
        return float(self._is_edge[best_first[:k]].mean())


def _row_scores(embedding: Embedding, graph: Graph, rows: Rows) -> Floats:
    scores = embedding.match(embedding.queries[rows])
    return scores if graph.directed else scores + embedding.match(embedding.queries, rows).T


def _average_precision(scores: Floats, linked: Mask) -> float:
    """The average precision of one node's ranking. Tied nodes all take their worst rank."""
    edge_scores = np.sort(scores[linked])
    ranks = len(scores) - np.searchsorted(np.sort(scores), edge_scores)
    edges_at_least_as_high = len(edge_scores) - np.searchsorted(edge_scores, edge_scores)
    return float(np.mean(edges_at_least_as_high / ranks))


@dataclass(frozen=True, eq=False)
class HiddenLinks:
    """A split for link prediction: a training graph, and held-out edges and non-edges."""

    graph: Graph
    source: Rows
    target: Rows
    is_edge: Mask

    @classmethod
    def at_random(cls, edges: Interactions, directed: bool, share: float, seed: int) -> Self:
        if not 0 < share < 1:
            raise InputError(f"The test share must lie between 0 and 1; got {share}.")
        held = splits.by_hash(edges, share, seed, undirected=not directed)
        if held.all():
            raise InputError("The split leaves no edge to train on. Lower --test-share.")
        graph = Graph.plain(edges.select(~held), directed=directed)
        return cls.given(graph, edges.select(held), None, seed)

    @classmethod
    def given(
        cls, graph: Graph, edges: Interactions, non_edges: Interactions | None, seed: int
    ) -> Self:
        """Use these test pairs. Without `non_edges`, one is drawn at random for each edge."""
        positives = _new_pairs(graph, *_rows(graph, edges))
        if non_edges is None:
            negatives = _draw_non_edges(graph, positives, np.random.default_rng(seed))
        else:
            negatives = _new_pairs(graph, *_rows(graph, non_edges))
        if not len(positives) or not len(negatives):
            raise InputError(
                "Link prediction needs both edges and non-edges to test on, between nodes that "
                "training has seen. Give a larger graph, or another --test or --test-share."
            )
        source, target = np.divmod(np.concatenate([positives, negatives]), graph.n_nodes)
        return cls(graph, source, target, np.arange(len(source)) < len(positives))


def _rows(graph: Graph, pairs: Interactions) -> tuple[Rows, Rows]:
    return graph.users.rows(pairs.users)[pairs.user], graph.users.rows(pairs.items)[pairs.item]


def _new_pairs(graph: Graph, source: Rows, target: Rows) -> Rows:
    """The distinct pairs of known nodes that the graph lacks, as `source × nodes + target`."""
    if not graph.directed:
        source, target = np.sort([source, target], axis=0)
    usable = (source >= 0) & (target >= 0) & (source != target)
    tails, heads = graph.matrix.nonzero()
    pairs = source[usable].astype(np.int64) * graph.n_nodes + target[usable]
    return np.setdiff1d(pairs, tails.astype(np.int64) * graph.n_nodes + heads)


def _draw_non_edges(graph: Graph, edges: Rows, rng: np.random.Generator) -> Rows:
    found = edges[:0]
    for _ in range(_DRAWS):
        source, target = rng.integers(graph.n_nodes, size=(2, 2 * len(edges)))
        found = np.union1d(found, np.setdiff1d(_new_pairs(graph, source, target), edges))
        if len(found) >= len(edges):
            break
    return rng.permutation(found)[: len(edges)]
