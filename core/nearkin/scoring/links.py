"""Item-to-item tables, laid over each other so that one read of an item's row serves them all."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nearkin.arrays import Floats, Rows
from nearkin.data.sorting import entries_of
from nearkin.scoring.part import Part, Sizes
from nearkin.scoring.people import People
from nearkin.scoring.pool import Pool, Votes
from nearkin.scoring.recency import FADING

_LARGEST = 1e4  # a table's, so that float16 holds its entries
_BLOCK = 4096  # items


@dataclass(frozen=True, eq=False)
class Links(Part):
    """A table's row for an item says how strongly it suggests each other item."""

    kind = "links"
    names: tuple[str, ...]
    votes: sparse.csr_array  # the sum of the tables, each row over its largest entry
    values: NDArray[np.float16]  # (entries of `votes`, tables)

    @classmethod
    def of(cls, tables: Mapping[str, sparse.csr_array], items: int) -> Self:
        scales = [_LARGEST / np.abs(table.data).max(initial=1e-30) for table in tables.values()]
        parts = []
        for top in range(0, items, _BLOCK):
            rows = slice(top, end := min(top + _BLOCK, items))
            parts.append(_overlaid([t[rows] for t in tables.values()], scales, (end - top, items)))
        votes, values = zip(*parts, strict=True)
        return cls(tuple(tables), sparse.vstack(votes, format="csr"), np.concatenate(values))

    def checked(self, sizes: Sizes) -> Self:
        return self

    def nominate(self, people: People) -> Votes:
        recent = people.recent
        near = np.flatnonzero(recent.views[FADING] > 1e-3)
        entries, starts = entries_of(self.votes.indptr, recent.events.items[near])
        events = near.repeat(np.diff(starts))
        values = self.votes.data[entries] * recent.views[FADING, events]
        return Votes(recent.events.people[events], self.votes.indices[entries], values)

    def features(self, pool: Pool) -> dict[str, Floats]:
        """For each table, (people, views, items)."""
        recent, (count, width) = pool.people.recent, pool.items.shape
        entries, starts = entries_of(self.votes.indptr, recent.events.items)
        people = np.arange(count).repeat(np.diff(starts[recent.events.starts]))
        places = pool.places(people, self.votes.indices[entries])
        found = np.flatnonzero(places >= 0)
        events = np.arange(len(starts) - 1).repeat(np.diff(found.searchsorted(starts)))
        linked = np.zeros(((len(starts) - 1) * width, len(self.names)), np.float32)
        linked[events * width + places[found]] = self.values.take(entries[found], axis=0)
        sums = recent.pooled(linked.reshape(len(starts) - 1, width * len(self.names)))
        sums = sums.reshape(count, len(recent.views), width, -1) * np.float32(1 / _LARGEST)
        return {name: sums[..., column] for column, name in enumerate(self.names)}

    def shares(self, person: People, events: Rows, items: Rows) -> Floats:
        """What these entries of one summed history add to the votes for trained items."""
        recent, own = person.recent, person.histories.summed.items[events]
        weights = np.bincount(recent.events.items, recent.views[FADING], self.votes.shape[0])[own]
        shares, counts = np.zeros((len(own), len(items)), np.float32), weights > 0
        shares[counts] = weights[counts, None] * self.votes[own[counts]][:, items].toarray()
        return shares


def _overlaid(
    tables: list[sparse.csr_array], scales: list[float], shape: tuple[int, int]
) -> tuple[sparse.csr_array, NDArray[np.float16]]:
    votes = sparse.csr_array(shape, dtype=np.float32)
    for table in map(abs, tables):
        votes += sparse.diags_array(1 / (table.max(axis=1).toarray() + 1e-30)) @ table
    votes.sort_indices()
    cells, values = _cells(votes), np.zeros((votes.nnz, len(tables)), np.float16)
    for column, (table, scale) in enumerate(zip(tables, scales, strict=True)):
        given = table.data != 0
        values[cells.searchsorted(_cells(table)[given]), column] = scale * table.data[given]
    return votes, values


def _cells(table: sparse.csr_array) -> Rows:
    rows = np.arange(table.shape[0]) * table.shape[1]
    return np.asarray(rows.repeat(np.diff(table.indptr)) + table.indices)
