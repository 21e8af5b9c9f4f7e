"""The input of every method: a log as a sparse user-item matrix, or a plain graph's edges.

A method is an embedding algorithm, such as ALS or DeepWalk. A plain graph has one kind of node. The
graph also carries what some methods read besides the matrix: each user's events in order, and the
items' texts.

A "step" is all of one user's events at one moment, such as the items of one order. A "rank" is one
process of a distributed training, whose graph holds a shard of the users.
"""

import os
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.catalog import Catalog
from nearkin.data.histories import Histories
from nearkin.data.interactions import Interactions
from nearkin.data.pair_sums import sum_pairs
from nearkin.data.texts import Texts
from nearkin.data.vocabulary import Vocabulary
from nearkin.data.weighting import Scale
from nearkin.ranks import ALONE, Ranks


@dataclass(frozen=True, eq=False)
class Graph:
    """Weighted pairs in CSR form: users by items, or, for a plain graph, nodes by nodes.

    In a plain graph `users` and `items` are one vocabulary. A method for plain graphs reads
    `adjacency`, which shows a bipartite graph as users followed by items.
    """

    users: Vocabulary
    items: Vocabulary
    matrix: sparse.csr_array  # (users, items) float32, repeats summed, columns in order
    times: Floats | None = None  # each pair's latest time, beside `matrix.data`
    bipartite: bool = True
    directed: bool = False
    _: KW_ONLY
    catalog: Catalog = field(default_factory=Catalog)  # it may name items that nobody has used
    user_table: Catalog = field(default_factory=Catalog)  # it may name users without events
    events: Callable[[], Histories] | None = None  # makes `histories` when they are asked for
    anonymous: Histories | None = None  # the baskets that have no user
    ranks: Ranks = ALONE  # the other ranks have the same items, but other users
    overall: Floats | None = None  # `popularity` over the users of all ranks

    @classmethod
    def of(cls, log: Interactions) -> Self:
        """The user-item graph of a log."""
        log = log.aligned()
        shape = len(log.users), len(log.items)
        matrix, times = sum_pairs(log.user, log.item, log.weight, log.time, shape)
        graph = cls(log.users, log.items, matrix, times, events=partial(Histories.of, log))
        if log.user_table is not None:
            graph = replace(graph, user_table=log.user_table)
        if log.ranks.size > 1:
            graph = replace(graph, ranks=log.ranks, overall=log.ranks.sum(graph.popularity))
        if log.anonymous is None:
            return graph
        baskets = Histories.of(log.anonymous)
        baskets = replace(baskets, items=log.items.rows(log.anonymous.items)[baskets.items])
        return replace(graph, anonymous=baskets.where(baskets.items >= 0))

    @classmethod
    def plain(cls, edges: Interactions, *, directed: bool = False) -> Self:
        """The graph in which sources and targets with one id are one node."""
        nodes = edges.users.union(edges.items)
        source = nodes.rows(edges.users)[edges.user]
        target = nodes.rows(edges.items)[edges.item]
        matrix, _ = sum_pairs(source, target, edges.weight, None, (len(nodes), len(nodes)))
        if not directed and (matrix != matrix.T).nnz:  # a symmetric one has each edge both ways
            matrix = sparse.csr_array(matrix + matrix.T - sparse.diags_array(matrix.diagonal()))
            matrix.sort_indices()
        return cls(nodes, nodes, matrix, bipartite=False, directed=directed)

    @property
    def n_nodes(self) -> int:
        return len(self.users) + len(self.items) if self.bipartite else len(self.users)

    @cached_property
    def adjacency(self) -> sparse.csr_array:
        """(nodes, nodes), symmetric unless the graph is directed."""
        if not self.bipartite:
            return self.matrix
        both = sparse.block_array([[None, self.matrix], [self.matrix.T, None]], format="csr")
        both.sort_indices()
        return both

    @cached_property
    def degrees(self) -> Floats:
        """The summed weight of the edges that leave each node."""
        return np.asarray(self.adjacency.sum(axis=1))

    @cached_property
    def popularity(self) -> Floats:
        """How many users each item has."""
        if self.overall is not None:
            return self.overall
        return np.bincount(self.matrix.indices, minlength=len(self.items)).astype(np.float32)

    @cached_property
    def histories(self) -> Histories:
        """Each user's events in order. A graph made from a matrix has one event for each pair."""
        return self.pairs.in_order() if self.events is None else self.events()

    @cached_property
    def unsold(self) -> Vocabulary:
        """The catalog's items that have no events, and so are not in the graph."""
        return Vocabulary(self.catalog.items.ids.filter(self.items.rows(self.catalog.items) < 0))

    @property
    def sold_and_unsold(self) -> pa.Array:
        """The ids of the graph's items and then of `unsold`: the order of a version's rows."""
        return pa.concat_arrays([self.items.ids, self.unsold.ids])

    @cached_property
    def offered(self) -> Mask:
        """Which items a list may hold, going by the catalog."""
        return self.catalog.offers(self.items)

    @cached_property
    def texts(self) -> Texts:
        return Texts.of(self.catalog, self.items, self.unsold)

    @property
    def words(self) -> sparse.csr_array:
        """(items, any): each item's text as a TF-IDF row of unit length, or zeros for no text."""
        return self.texts.take(np.arange(len(self.items)))

    @property
    def has_order(self) -> bool:
        """Whether any user has more than one step."""
        steps = np.count_nonzero(np.diff(self.histories.step, prepend=-1))
        return bool(steps > np.count_nonzero(self.histories.lengths))

    @property
    def pairs(self) -> Histories:
        """`matrix` as histories: each user's distinct items, without order."""
        return Histories(self.matrix.indptr, self.matrix.indices, self.matrix.data, self.times)

    def scaled(self, scale: Scale, users: Rows | None = None) -> sparse.csr_array:
        """`matrix`, or some of its rows, with each pair's weight put through a scale."""
        pairs = self.pairs if users is None else self.pairs.take(np.arange(len(self.users))[users])
        return pairs.matrix(scale(pairs.weights, pairs.times), len(self.items))

    def among(self, users: Rows) -> Self:
        """The graph of these users, whose rows must be rising, and all the items."""
        pairs = self.pairs.take(users)
        return replace(
            self,
            users=Vocabulary(self.users.ids.take(users)),
            matrix=pairs.matrix(pairs.weights, len(self.items)),
            times=pairs.times,
            events=self.events and (lambda: self.histories.take(users)),
        )

    def to_dgl(self) -> Any:
        """`adjacency` as a DGL graph, with the weights in `edata["weight"]`."""
        os.environ.setdefault("DGLBACKEND", "pytorch")
        import dgl

        return dgl.from_scipy(sparse.coo_matrix(self.adjacency), eweight_name="weight")
