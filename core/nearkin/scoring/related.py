"""An item-to-item table, read through each view of a history."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats, Rows
from nearkin.scoring.neighbours import checked_table, summed_rows
from nearkin.scoring.part import Sizes
from nearkin.scoring.people import People
from nearkin.scoring.pool import Pool
from nearkin.scoring.recency import FADING
from nearkin.scoring.signal import Signal


@dataclass(frozen=True, eq=False)
class Related(Signal):
    """A signal from a table whose row for an item says how strongly it suggests each other item."""

    kind = "related"
    table: sparse.csr_array  # (items, items)

    def checked(self, sizes: Sizes) -> Self:
        return replace(self, table=checked_table("a table", self.table, sizes.items))

    def scores(self, people: People) -> Floats:
        return summed_rows(self.table, people.recent.events, people.recent.views[FADING])

    def features(self, pool: Pool) -> Floats:
        recent = pool.people.recent
        rows = self.table[recent.events.items]
        people = np.arange(len(pool.people)).repeat(np.diff(rows.indptr[recent.events.starts]))
        places = pool.places(people, rows.indices)
        found = np.flatnonzero(places >= 0)
        events = np.arange(rows.shape[0]).repeat(np.diff(np.searchsorted(found, rows.indptr)))
        return pool.sums(people[found], places[found], recent.views[:, events] * rows.data[found])

    def shares(self, person: People, events: Rows, items: Rows) -> Floats:
        recent, own = person.recent, person.histories.summed.items[events]
        weights = np.bincount(recent.events.items, recent.views[FADING], self.table.shape[0])[own]
        shares, counts = np.zeros((len(own), len(items)), np.float32), weights > 0
        shares[counts] = weights[counts, None] * self.table[own[counts]][:, items].toarray()
        return shares
