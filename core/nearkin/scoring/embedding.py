"""`Embedding`, the result of a method's fit: arrays, and no code of the method's own.

A method is an embedding algorithm, such as ALS, which a plugin provides. Since it returns only
data, a server needs neither the plugin nor its libraries. A user's vector is a "query", and an
item's is a "key".
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self, cast

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.graph import Graph
from nearkin.scoring.encoder import Encoder
from nearkin.scoring.match import Match
from nearkin.scoring.mlp import Mlp
from nearkin.scoring.neighbours import Neighbours
from nearkin.scoring.part import Sizes, checked_array
from nearkin.scoring.query_batch import QueryBatch
from nearkin.scoring.score import Score
from nearkin.scoring.signal import Signal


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
    fold_in: tuple[Encoder, ...] = ()  # side by side, they make a query; core fits one if empty
    nodes: Floats | None = None  # (nodes, any width), where node vectors are not the above
    options: Mapping[str, Any] = field(default_factory=dict)  # as tuned; a refit is given them
    figures: Mapping[str, float] = field(default_factory=dict)  # worth keeping in the manifest
    warm: WarmStart | None = None
    _: KW_ONLY
    signals: tuple[Signal, ...] = ()  # further terms of the score
    # Further embeddings, by name, whose scores a ranker may read as features.
    others: Mapping[str, "Embedding"] = field(default_factory=dict)
    # True if the method fitted a smaller model than usual, since a ranker was to follow it.
    is_lean: bool = False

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
        users = slice(len(graph.users))
        items = slice(graph.n_nodes - len(graph.items), None)  # in a plain graph, every node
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

    @property
    def score(self) -> Score:
        """The embedding as the tree of parts that a version stores and serves."""
        match = Match(self.queries, self.keys, self.bias, self.mlp, self.fold_in)
        neighbours = (self.neighbours,) if self.neighbours else ()
        return Score(match, (*neighbours, *self.signals))

    def match(self, queries: Floats, items: Rows | slice = slice(None)) -> Floats:
        """The score without the neighbours term: (queries, items)."""
        if not isinstance(items, slice):
            items = np.arange(len(self.keys))[items]  # a list, a mask or negative rows will do too
        return self.score.match.against(queries, items)

    def scores(self, graph: Graph, users: Rows) -> Floats:
        """The whole score of these users against every item: (users, items)."""
        score = self.score
        users = np.arange(len(graph.users))[users]
        return score.scores(QueryBatch.of(graph, users, in_order=score.reads_order))

    def checked(self, graph: Graph) -> Self:
        """A copy with every array as contiguous float32. `ContractError` if one is invalid."""
        score = self.score.checked(Sizes(len(graph.users), len(graph.items)))
        match = score.match
        nodes = self.nodes
        warm = self.warm
        if nodes is not None:
            nodes = checked_array("node vectors", nodes, graph.n_nodes, None)
        if warm is not None:
            warm_nodes = checked_array("a warm start", warm.nodes, graph.n_nodes, None)
            warm = replace(warm, nodes=warm_nodes)
        signals: list[Any] = list(score.signals)
        neighbours = signals.pop(0) if self.neighbours else None  # `score` puts them first
        return replace(
            self,
            queries=cast(Floats, match.queries),  # a check quantizes nothing
            keys=cast(Floats, match.keys),
            bias=match.bias,
            mlp=match.mlp,
            fold_in=match.encoders,
            neighbours=neighbours,
            signals=tuple(signals),
            nodes=nodes,
            warm=warm,
        )
