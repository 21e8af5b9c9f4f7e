"""What a method returns: arrays, and nothing else."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.graph import Graph
from nearkin.scoring.history import FoldIn, Neighbours
from nearkin.scoring.mlp import Mlp


@dataclass(frozen=True, eq=False)
class WarmStart:
    """What a later fit can start from.

    When it comes back as `run.warm`, `nodes` has been matched by id to the new graph, and `known`
    says which of its rows were found. The others are zero.
    """

    nodes: Floats  # (nodes, any width): users followed by items
    shared: Mapping[str, Floats] = field(default_factory=dict)  # weights that belong to no node
    known: Mask | None = None


@dataclass(frozen=True, eq=False)
class Embedding:
    """Vectors, and how to score a user against an item.

    The score is `query · key`, or `mlp(query, key)`, plus the item's `bias`, plus the
    `neighbours` term over the user's history. In a plain graph every node has a query and a key.
    """

    queries: Floats  # (users, dim)
    keys: Floats  # (items, dim)
    bias: Floats | None = None  # (items,)
    neighbours: Neighbours | None = None
    mlp: Mlp | None = None
    fold_in: tuple[FoldIn, ...] = ()  # side by side, they make a query; core fits one if empty
    nodes: Floats | None = None  # (nodes, any width), where node vectors are not the above
    options: Mapping[str, Any] = field(default_factory=dict)  # as tuned; a refit is given them
    figures: Mapping[str, float] = field(default_factory=dict)  # worth keeping in the manifest
    warm: WarmStart | None = None

    @classmethod
    def of_nodes(
        cls,
        graph: Graph,
        nodes: Floats,
        keys: Floats | None = None,
        *,
        queries: Floats | None = None,
        bias: Floats | None = None,
    ) -> Self:
        """From arrays with a row for every node. Queries and keys default to the node vectors."""
        users, items = slice(len(graph.users)), slice(graph.n_nodes - len(graph.items), None)
        return cls(
            queries=(nodes if queries is None else queries)[users],
            keys=(nodes if keys is None else keys)[items],
            bias=None if bias is None else bias[items],
            nodes=nodes,
        )

    def node_vectors(self, graph: Graph) -> Floats:
        """One vector for each node: in a bipartite graph, users followed by items."""
        if self.nodes is not None:
            return self.nodes
        return np.vstack([self.queries, self.keys]) if graph.bipartite else self.queries

    def match(self, queries: Floats, items: Rows | slice = slice(None)) -> Floats:
        """The score without the neighbours term: (queries, items)."""
        keys = self.keys[items]
        scores = queries @ keys.T if self.mlp is None else self.mlp(queries, keys)
        if self.bias is not None:
            scores += self.bias[items]
        return scores

    def dot_each(self, queries: Floats, items: Rows | slice = slice(None)) -> Floats:
        """`match` without an MLP, for one query or for one beside each item: (items,).

        Unlike a matrix product, it rounds a pair's score the same way in any company.
        """
        scores: Floats = np.vecdot(self.keys[items], queries)
        return scores if self.bias is None else scores + self.bias[items]

    def scores(self, graph: Graph, users: Rows) -> Floats:
        """The whole score of these users against every item: (users, items)."""
        scores = self.match(self.queries[users])
        if self.neighbours is not None:
            histories = graph.scaled(self.neighbours.scale, users)
            scores += (histories @ self.neighbours.matrix).toarray()
        return scores
