"""The part of the graph that one step encodes: all of it, or a sample around the step's nodes.

LightGCN and BiGI sample on a large graph, as GraphSAGE does: from the users and items of a step's
batch (the seeds), each hop adds at most `fanout` neighbours of each new node.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TypeAlias

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from nearkin import Rows
from nearkin_plugins.neural.messages import dgl_graph
from nearkin_plugins.neural.sampling import Batch, Rivals, sample_rows

Sampler: TypeAlias = Callable[[Rows, int, np.random.Generator], tuple[Rows, Rows]]


@dataclass(frozen=True, eq=False)
class Part:
    """The subgraph that one training step encodes. If `rows` is None, it is the whole graph."""

    links: sparse.csr_array  # (its users, its items)
    rows: tuple[Rows, Rows] | None = None  # its users' and items' rows in the whole graph, sorted
    degrees: tuple[Rows, Rows] | None = None  # its users' and items' degrees in the whole graph

    def of(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """The subgraph's rows of the user and item tables. A sample's gradients are sparse."""
        if self.rows is None:
            return users, items
        user, item = (torch.as_tensor(rows, device=users.device) for rows in self.rows)
        return (
            functional.embedding(user, users, sparse=True),
            functional.embedding(item, items, sparse=True),
        )

    def renumbered(self, batch: Batch, rivals: Rivals) -> tuple[Batch, Rivals]:
        """Translate a batch and its negatives from the whole graph's rows to the subgraph's."""
        if self.rows is None:
            return batch, rivals
        users, items = self.rows
        return (
            Batch(users.searchsorted(batch.user), items.searchsorted(batch.item)),
            rivals._replace(
                user=users.searchsorted(rivals.user), item=items.searchsorted(rivals.item)
            ),
        )


def dgl_sampler(links: sparse.csr_array) -> Sampler:
    """A neighbour sampler on DGL. It returns the (rows, columns) of at most `most` links a row."""
    graph = dgl_graph(links)
    import dgl

    def sample(rows: Rows, most: int, rng: np.random.Generator) -> tuple[Rows, Rows]:
        dgl.seed(int(rng.integers(1 << 31)))
        seeds = {"receiver": torch.tensor(rows, dtype=graph.idtype)}
        found = dgl.sampling.sample_neighbors(
            graph, seeds, most, copy_ndata=False, copy_edata=False
        )
        column, row = found.edges()
        return row.numpy(), column.numpy()

    return sample


def csr_sampler(links: sparse.csr_array) -> Sampler:
    """A neighbour sampler like `dgl_sampler`, in NumPy, for platforms where DGL has no wheel."""

    def sample(rows: Rows, most: int, rng: np.random.Generator) -> tuple[Rows, Rows]:
        found = sample_rows(links, rows, most, rng)
        return rows.repeat(np.diff(found.indptr)), found.indices

    return sample


class Neighbourhoods:
    """Samples subgraphs, at a cost that depends on the seeds and fanouts, not the graph's size."""

    def __init__(
        self,
        links: sparse.csr_array,
        fanouts: Sequence[int],
        backend: Callable[[sparse.csr_array], Sampler] | None = None,
    ) -> None:
        backend = backend or (dgl_sampler if find_spec("dgl") else csr_sampler)
        by_item = links.T.tocsr()
        self._fanouts = fanouts
        self._items_of = backend(links)
        self._users_of = backend(by_item)
        self._degrees = np.diff(links.indptr), np.diff(by_item.indptr)

    def around(self, users: Rows, items: Rows, rng: np.random.Generator) -> Part:
        """Sample the subgraph around the seed users and items, one hop for each fanout."""
        users = _distinct(users)
        items = _distinct(items)
        new_users = users
        new_items = items
        user = [users[:0]]
        item = [items[:0]]
        for fanout in self._fanouts:
            from_users, to_items = self._items_of(new_users, fanout, rng)
            from_items, to_users = self._users_of(new_items, fanout, rng)
            user = [*user, from_users, to_users]
            item = [*item, to_items, from_items]
            new_users, users = _new_and_union(users, to_users)
            new_items, items = _new_and_union(items, to_items)
        ends = users.searchsorted(np.concatenate(user)), items.searchsorted(np.concatenate(item))
        ends = ends[0].astype(np.int32), ends[1].astype(np.int32)
        links = sparse.csr_array((np.ones(len(ends[0]), bool), ends), (len(users), len(items)))
        return Part(links, (users, items), (self._degrees[0][users], self._degrees[1][items]))


def _distinct(rows: Rows) -> Rows:
    """The distinct rows, sorted. `np.unique` hashes, which is several times slower."""
    rows = np.sort(rows).astype(np.int64)
    return rows[np.diff(rows, prepend=-1) > 0]


def _new_and_union(known: Rows, found: Rows) -> tuple[Rows, Rows]:
    """The rows of `found` that are not in `known`, and the sorted union of both."""
    new = np.setdiff1d(_distinct(found), known, assume_unique=True)
    return new, np.sort(np.concatenate([known, new]))
