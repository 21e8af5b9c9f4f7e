"""Reads the class labels of a graph's nodes, against which node vectors are evaluated.

A node may have several labels. The table is read like a log, with nodes as its users and labels as
its items.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from nearkin.arrays import Rows
from nearkin.data.interactions import Interactions
from nearkin.data.read_options import ReadOptions
from nearkin.data.vocabulary import Vocabulary
from nearkin.errors import InputError
from nearkin.plugin.registry import Registry
from nearkin.plugin.source import Reading
from nearkin.reading.load import load

_MOST_DISTINCT = 0.9  # above this share of distinct values, a column holds names, not classes
# Names of columns that probably hold classes, and of those that hold graph statistics instead.
_CLASSES = re.compile(r"(?i)label|class|communit|categor|group|cluster|partition")
_MEASURES = re.compile(r"(?i)degree|centrality|eccentricity|rank|clustering|triangles|^(x|y|size)$")


@dataclass(frozen=True, eq=False)
class Labels:
    """The labels of those nodes of a graph that have any."""

    names: Vocabulary
    rows: Rows  # the nodes that have a label
    matrix: sparse.csr_array  # (rows, names) of booleans
    unknown_nodes: int  # labelled nodes that have no vector
    notes: tuple[str, ...] = ()  # on how they were read

    @classmethod
    def of(cls, table: Interactions, nodes: Vocabulary) -> Self:
        """Build the labels from a table whose users are nodes, and whose items are labels."""
        rows = nodes.rows(table.users)
        if (rows < 0).all():
            raise InputError(
                f"No labelled node is in the graph: the labels name {table.users[0]!r}, and the "
                f"graph {nodes[0]!r}. Give a table of node and label, with the graph's ids."
            )
        known = table.select(rows[table.user] >= 0)
        matrix = sparse.csr_array((np.ones(len(known), bool), (known.user, known.item)))
        return cls(known.items, nodes.rows(known.users), matrix, int((rows < 0).sum()))

    def require_classes(self) -> None:
        """Refuse labels from which nothing could be learned."""
        if self.matrix.sum(axis=0).max() == 1:
            raise InputError(
                f"All {len(self.names):,} labels have only one node, so they are names, such as "
                f"{self.names[0]!r}, and not classes. Give a table of each node and its class."
            )

    @property
    def warnings(self) -> list[str]:
        warnings = list(self.notes)
        if self.unknown_nodes:
            warnings += [
                f"{self.unknown_nodes:,} labelled nodes are not in the graph, and are left out."
            ]
        lone = int((self.matrix.sum(axis=0) == 1).sum())
        if lone > len(self.names) / 2:
            warnings += [
                f"{lone:,} of the {len(self.names):,} labels have only one node, so they cannot be "
                "learned. Name the columns node and label, and give a row for each pair."
            ]
        return warnings


def read_labels(location: object, nodes: Vocabulary, registry: Registry) -> Labels:
    """Read the columns named node and label or, of a table without them, the first two.

    Where those labels only name the nodes, as Gephi's do, the classes are in another column.
    """
    unused = dict.fromkeys(("weight", "time", "event", "event_id", "basket", "status"), "none")
    options = ReadOptions.configure(unused | {"user": "node", "item": "label"})
    try:
        table = load(location, options, registry)
    except InputError:
        options = replace(options, user="1", item="2")
        table = load(location, options, registry)
    column = _column_of_classes(table) if _are_names(table.interactions) else None
    if column is None:
        return Labels.of(table.interactions, nodes)
    classes = load(location, replace(options, item=column), registry).interactions
    note = f"{table.columns['item']} differs for each node, so the labels are those of {column}."
    return replace(Labels.of(classes, nodes), notes=(note,))


def _are_names(table: Interactions) -> bool:
    """Whether nearly every row has a label of its own."""
    return len(table.items) > _MOST_DISTINCT * len(table)


def _column_of_classes(table: Reading) -> str | None:
    """Find the column of classes: one whose values repeat, and if several do, by its name."""
    repeating = [
        name
        for name, cells in table.samples.items()
        if _has_repeats(cells) and not _MEASURES.search(name)
    ]
    named = [name for name in repeating if _CLASSES.search(name)] or repeating
    if len(named) > 1:
        raise InputError(
            f"In {table.origin}, {table.columns['item']} differs for each node, and the classes "
            f"could be {' or '.join(named)}. Give a table of the nodes and one of those columns."
        )
    return named[0] if named else None


def _has_repeats(cells: Iterable[object]) -> bool:
    filled = [cell for cell in cells if cell]
    return bool(filled) and len(set(filled)) <= _MOST_DISTINCT * len(filled)
