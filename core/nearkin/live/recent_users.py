"""Taste profiles of the users who have changed since training, for searches over users.

A profile is a vector of a user's taste, plus a number for how active they are. The profiles stored
with the version, and their index, do not reflect these users' new events. So
`pipeline/user_search.py` scores the profiles here directly, beside its search of that index.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from nearkin.arrays import Mask
from nearkin.data.deletions import Deletions
from nearkin.data.updates import START, Updates, Watermark
from nearkin.data.vocabulary import Vocabulary
from nearkin.live.current_pairs import current_pairs
from nearkin.live.state import ServingState
from nearkin.tastes.tastes import NO_PROFILES, Profiles

_USERS_AT_ONCE = 8192


class _ProfiledUsers(NamedTuple):
    ids: pa.Array
    profiles: Profiles


@dataclass(frozen=True, eq=False)
class RecentUsers:
    """The profiles of the changed users, as of the position `until` in the event log."""

    until: Watermark
    users: Vocabulary  # the changed users who have at least one item
    profiles: Profiles
    unchanged: Mask  # the trained users whose stored profile still holds

    @classmethod
    def none(cls, trained_users: int) -> Self:
        nobody, _ = Vocabulary.encode([])
        return cls(START, nobody, NO_PROFILES, np.ones(trained_users, bool))

    def updated(self, state: ServingState) -> Self:
        """Catch up with a later state. Only the users who changed since get a new profile."""
        updates = state.updates
        if updates.until == self.until:
            return self
        if not self.until.leads_to(updates.until):  # as after a restore of the log: start again
            return self.none(len(self.unchanged)).updated(state)

        # An id that was merged into another loses its profile, and that other id gets a new one.
        fresh = updates.since(self.until.entry)
        active = self._ids_active_since(updates, fresh)
        to_profile = list(set(updates.merges.owners(list(active))))
        outdated = list(active.union(to_profile))

        parts = [self._still_valid(outdated, fresh.deleted)]
        for start in range(0, len(to_profile), _USERS_AT_ONCE):
            parts.append(_profiled(state, to_profile[start : start + _USERS_AT_ONCE]))
        users, rows = Vocabulary.encode(pa.concat_arrays([part.ids for part in parts]))
        joined = Profiles.joined([part.profiles for part in parts])
        profiles = joined.take(rows.argsort())  # in the order of `users`

        unchanged = self.unchanged.copy()
        trained_rows = state.model.graph.users.rows_of(outdated)
        unchanged[trained_rows[trained_rows >= 0]] = False
        return type(self)(updates.until, users, profiles, unchanged)

    def _ids_active_since(self, updates: Updates, fresh: Updates) -> set[str]:
        """The ids that have had an event, or were merged into another, since this snapshot."""
        active: set[str] = set()
        for block in fresh.events:
            active.update(block.table["user"].unique().to_pylist())
        start = max(self.until.entry, updates.after)
        active.update(updates.merges.between(start, updates.until.entry).sources())
        return active

    def _still_valid(self, outdated: list[str], deleted: Deletions) -> _ProfiledUsers:
        """This snapshot's profiles, without those of the `outdated` and the `deleted` users."""
        are_kept = np.ones(len(self.users), bool)
        rows = self.users.rows(pa.array(outdated, pa.large_string()))
        are_kept[rows[rows >= 0]] = False
        if deleted:
            are_kept &= ~deleted.among(self.users)
        profiles = self.profiles.take(are_kept.nonzero()[0])
        return _ProfiledUsers(self.users.ids.filter(are_kept), profiles)


def _profiled(state: ServingState, users: list[str]) -> _ProfiledUsers:
    """New profiles for those of these users who have at least one item."""
    pairs = current_pairs(state, users)
    have_items = pairs.lengths.nonzero()[0]
    ids = pa.array(users, pa.large_string()).take(have_items)
    return _ProfiledUsers(ids, state.model.tastes.profiles_of(pairs).take(have_items))
