"""What is known of some nodes: one label each, or several."""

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
from nearkin.reading.load import load


@dataclass(frozen=True, eq=False)
class Labels:
    """The labels of those nodes of a graph that have any."""

    names: Vocabulary
    rows: Rows  # the nodes that have a label
    matrix: sparse.csr_array  # (rows, names) of booleans
    strangers: int  # labelled nodes that have no vector

    @classmethod
    def of(cls, table: Interactions, nodes: Vocabulary) -> Self:
        """From a table whose users are nodes and whose items are their labels."""
        rows = nodes.rows(table.users)
        if (rows < 0).all():
            raise InputError(
                f"No labelled node is in the graph: the labels name {table.users[0]!r}, and the "
                f"graph {nodes[0]!r}. Give a table of node and label, with the graph's ids."
            )
        known = table.select(rows[table.user] >= 0)
        matrix = sparse.csr_array((np.ones(len(known), bool), (known.user, known.item)))
        return cls(known.items, nodes.rows(known.users), matrix, int((rows < 0).sum()))

    @property
    def warnings(self) -> list[str]:
        warnings = []
        if self.strangers:
            warnings += [
                f"{self.strangers:,} labelled nodes are not in the graph, and are left out."
            ]
        if (lone := int((self.matrix.sum(axis=0) == 1).sum())) > len(self.names) / 2:
            warnings += [
                f"{lone:,} of the {len(self.names):,} labels have only one node, so they cannot be "
                "learned. Name the columns node and label, and give a row for each pair."
            ]
        return warnings


def read_labels(location: object, nodes: Vocabulary, registry: Registry) -> Labels:
    """Read the columns named node and label or, of a table without them, the first two."""
    unused = dict.fromkeys(("weight", "time", "event", "event_id", "basket"), "none")
    named = ReadOptions.configure(unused | {"user": "node", "item": "label"})
    try:
        table = load(location, named, registry)
    except InputError:
        table = load(location, replace(named, user="1", item="2"), registry)
    return Labels.of(table.interactions, nodes)
