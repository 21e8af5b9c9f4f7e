"""Reads SciPy matrices and DGL and NetworkX graphs as edge tables, keeping isolated nodes."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from nearkin import InputError, ReadOptions
from nearkin_plugins.sources.frames import is_a
from nearkin_plugins.sources.tables.arrays import array_of
from nearkin_plugins.sources.tables.input_table import InputTable
from nearkin_plugins.sources.tables.source import TableSource


class Matrices(TableSource):
    """SciPy's sparse matrices: rows are users and columns are items, numbered from 0."""

    name = "scipy"

    def accepts(self, location: object) -> bool:
        return bool(sparse.issparse(location))

    def open(self, location: Any, options: ReadOptions) -> AbstractContextManager[InputTable]:
        if location.ndim != 2 or location.dtype.kind == "c":
            raise InputError("The matrix must hold real numbers, in rows and columns.")
        entries = location.tocoo()
        edges = {"source": entries.row, "target": entries.col, "weight": entries.data}
        return nullcontext(_numbered("the matrix", edges, *entries.shape))


class DglGraphs(TableSource):
    """DGL graphs with one type of edge. Each number on the edges is a column."""

    name = "dgl"

    def accepts(self, location: object) -> bool:
        return is_a(location, "dgl", "DGLGraph")

    def open(self, location: Any, options: ReadOptions) -> AbstractContextManager[InputTable]:
        if len(location.canonical_etypes) != 1:
            raise InputError(
                f"The graph has the edge types {', '.join(location.etypes)}. "
                f"Choose one, as in graph[{location.etypes[0]!r}]."
            )
        source, target = location.edges()
        tensors = {"source": source, "target": target, **location.edata}
        edges = {
            name: tensor.detach().cpu().numpy().ravel()
            for name, tensor in tensors.items()
            if tensor.numel() == len(source)
        }
        sizes = location.num_src_nodes(), location.num_dst_nodes()
        return nullcontext(_numbered("the graph", edges, *sizes))


class NetworkxGraphs(TableSource):
    """NetworkX graphs. Each attribute of the edges is a column.

    Where every node has the attribute `bipartite`, those with 0 are the users.
    """

    name = "networkx"

    def accepts(self, location: object) -> bool:
        return is_a(location, "networkx", "Graph")

    def open(self, location: Any, options: ReadOptions) -> AbstractContextManager[InputTable]:
        return nullcontext(of_networkx("the graph", location, location))


def of_networkx(origin: str, graph: Any, kept: Iterable[Any]) -> InputTable:
    """A NetworkX graph as a table of edges.

    The `kept` nodes count as both users and items, even without an edge. If the attribute
    `bipartite` splits the nodes into 0 and 1, those sides are the users and the items instead.
    """
    sides = dict(graph.nodes(data="bipartite"))
    edges = list(graph.edges(data=True))
    users = items = list(kept)
    if set(sides.values()) == {0, 1}:
        users = [node for node, side in sides.items() if side == 0]
        items = [node for node, side in sides.items() if side == 1]
        # Each edge is turned to run from its user to its item.
        edges = [(v, u, data) if sides[u] else (u, v, data) for u, v, data in edges]
    if any(len(set(map(str, nodes))) < len(nodes) for nodes in (users, items)):
        raise InputError("Two nodes are alike as text, such as 1 and '1'. Relabel one.")
    columns = {
        "source": [str(source) for source, _, _ in edges],
        "target": [str(target) for _, target, _ in edges],
    }
    for key in dict.fromkeys(key for _, _, data in edges for key in data):
        default = 1 if key == "weight" else None
        columns.setdefault(str(key), [data.get(key, default) for _, _, data in edges])
    data = pa.table({name: array_of(column) for name, column in columns.items()})
    nodes = tuple(pa.array(map(str, side), pa.string()) for side in (users, items))
    return InputTable.of(origin, data, nodes=nodes)


def _numbered(origin: str, edges: dict[str, Any], users: int, items: int) -> InputTable:
    """A table of edges between users and items that are numbered from 0."""
    nodes = pa.array(np.arange(users)), pa.array(np.arange(items))
    return InputTable.of(origin, pa.table(edges), nodes=nodes)
