"""Builds a graph from edges, and fits a method to get one vector per node."""

import numpy as np

from nearkin.arrays import Rows
from nearkin.data.graph import Graph
from nearkin.data.interactions import Interactions
from nearkin.data.vocabulary import Vocabulary
from nearkin.errors import InputError
from nearkin.nodes.vectors import NodeVectors
from nearkin.plugin.roles import Embedder
from nearkin.plugin.run import Run
from nearkin.training.fitting import fit

DEFAULT_METHOD = "deepwalk"


def graph_of(edges: Interactions, *, directed: bool, bipartite: bool) -> Graph:
    if directed and bipartite:
        raise InputError("A graph of users and items has no directions. Choose one of the two.")
    return Graph.of(edges) if bipartite else Graph.plain(edges, directed=directed)


def named_nodes(graph: Graph) -> tuple[Vocabulary, Rows]:
    """The nodes' ids, and each node's row among them. Bipartite ids get `user:` or `item:`."""
    if not graph.bipartite:
        return graph.users, np.arange(graph.n_nodes)
    users = (f"user:{u}" for u in graph.users)
    items = (f"item:{i}" for i in graph.items)
    return Vocabulary.encode([*users, *items])


def embed_graph(graph: Graph, embedder: Embedder, run: Run) -> NodeVectors:
    vectors = fit(embedder, graph, run).node_vectors(graph)
    nodes, rows = named_nodes(graph)
    return NodeVectors(nodes, vectors[np.argsort(rows)])
