"""Recorded events in a version's terms: its rows, and its weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from nearkin.arrays import Floats, Rows
from nearkin.data.effects import Effect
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
        """0 for those that are no likes, or that training would have left out."""
        return self.servable.weighting.judge(events)[0]

    def events(self, users: Rows) -> Histories | None:
        """What the users with these hashes have done since training, if anything, with effects."""
        found = self.updates.events_of(users)
        if found is None:
            return None
        places, events = found
        weighting = self.servable.weighting
        weights, effects = weighting.judge(events)
        families = weighting.families(events["type"], effects)
        times = np.asarray(events["time"])
        rows = np.fromiter(map(self.items.row, events["item"].to_pylist()), np.int64)
        order = np.lexsort((families, weights, effects, rows, times, places))
        order = order[((weights > 0) | (effects != Effect.LIKE))[order] & (rows[order] >= 0)]
        later = Histories(
            starts_of(places[order], len(users)),
            rows[order],
            weights[order],
            times[order],
            effects=effects[order],
            families=families[order],
        )
        names = self.servable.events.type_names if self.servable.events else ()
        if names:
            return replace(later, types=weighting.codes(events["type"])[order], type_names=names)
        return later

    def histories(self, users: Rows) -> Histories | None:
        """Their likes alone, whatever came after."""
        events = self.events(users)
        return events and events.where(events.weights > 0).in_order()

    def marks(self, users: Sequence[str | None]) -> Histories | None:
        """What these users had only seen, or had disliked, when the version was trained."""
        marks = self.servable.marks
        if marks is None:
            return None
        rows = (None if not u or u in self.updates.deleted else marks.users.row(u) for u in users)
        events = marks.events.take(np.array([-1 if row is None else row for row in rows], int))
        items = self.servable.marked_rows[events.items]
        untrained = np.flatnonzero(items < 0)
        items[untrained] = [self.items.row(marks.items[row]) for row in events.items[untrained]]
        return replace(events, items=items).where(items >= 0)
