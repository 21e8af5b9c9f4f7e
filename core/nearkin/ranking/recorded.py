"""Recorded events in a version's terms: its rows, and its weights."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nearkin.arrays import Floats, Rows
from nearkin.data.histories import Histories
from nearkin.data.sorting import starts_of
from nearkin.data.updates import Updates
from nearkin.ranking.items import Items
from nearkin.ranking.servable import Servable


@dataclass(frozen=True, eq=False)
class Recorded:
    servable: Servable
    updates: Updates
    items: Items

    def user_row(self, user: str | None) -> int:
        """The user's trained row, or -1 if they are unknown or deleted."""
        row = self.servable.graph.users.row(user) if user else None
        return -1 if row is None or user in self.updates.deleted else row

    def weights(self, events: pa.RecordBatch) -> Floats:
        """0 for those that training would have left out."""
        weights, times = np.asarray(events["weight"]), np.asarray(events["time"])
        return self.servable.weighting.weigh_all(weights, events["type"], times)

    def histories(self, users: Rows) -> Histories | None:
        """What the users with these hashes have done since training, if anything."""
        if (found := self.updates.events_of(users)) is None:
            return None
        places, events = found
        weights, times = self.weights(events), np.asarray(events["time"])
        rows = np.fromiter(map(self.items.row, events["item"].to_pylist()), np.int64)
        order = np.lexsort((rows, times, places))
        order = order[weights[order] > 0]
        starts = starts_of(places[order], len(users))
        return Histories(starts, rows[order], weights[order], times[order]).in_order()
