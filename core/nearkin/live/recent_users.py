"""Taste profiles of the users who have changed since training, for searches over users.

The profiles stored with the version, and their index, do not reflect these users' new events.
"""

from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.effects import Effect
from nearkin.data.histories import Histories
from nearkin.data.ids import hashes
from nearkin.data.merges import Merges
from nearkin.data.sorting import starts_of
from nearkin.data.updates import START, Watermark, mapped
from nearkin.data.vocabulary import Vocabulary
from nearkin.live.state import ServingState
from nearkin.tastes.tastes import NO_PROFILES, Profiles

_USERS_AT_ONCE = 8192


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
        if not self.until.leads_to(updates.until):
            return self.none(len(self.unchanged)).updated(state)
        fresh = updates.since(self.until.entry)
        merged = updates.merges.between(max(self.until.entry, updates.after), updates.until.entry)
        named = {user for block in fresh.events for user in _users_in(block.table)}
        named.update(merged.sources())
        changed = list(set(updates.merges.owners(list(named))))
        outdated = list(named.union(changed))
        are_kept = np.ones(len(self.users), bool)
        earlier_rows = self.users.rows(pa.array(outdated, pa.large_string()))
        are_kept[earlier_rows[earlier_rows >= 0]] = False
        if fresh.deleted:
            are_kept &= ~fresh.deleted.among(self.users)

        ids = [self.users.ids.filter(are_kept)]
        profiles = [self.profiles.take(are_kept.nonzero()[0])]
        for start in range(0, len(changed), _USERS_AT_ONCE):
            some = changed[start : start + _USERS_AT_ONCE]
            pairs = current_pairs(state, some)
            have_items = pairs.lengths.nonzero()[0]
            ids.append(pa.array(some, pa.large_string()).take(have_items))
            profiles.append(state.model.tastes.profiles_of(pairs).take(have_items))
        users, rows = Vocabulary.encode(pa.concat_arrays(ids))

        unchanged = self.unchanged.copy()
        trained_rows = state.model.graph.users.rows_of(outdated)
        unchanged[trained_rows[trained_rows >= 0]] = False
        in_order = Profiles.joined(profiles).take(rows.argsort())
        return type(self)(updates.until, users, in_order, unchanged)


def unchanged_rows(state: ServingState, users: list[str]) -> Rows:
    """Each user's trained row, or -1 if they are unknown, deleted, merged or have new events."""
    updates = state.updates
    rows = state.model.graph.users.rows_of(users)
    if updates.deleted:
        rows[updates.deleted.among(users)] = -1
    merged = updates.merges.involving(users)
    if merged:
        rows[[user in merged for user in users]] = -1
    found = updates.events_of(hashes(users))
    if found is not None:
        owners, _ = found
        rows[owners] = -1
    return rows


def current_pairs(state: ServingState, users: list[str]) -> Histories:
    """Each user's distinct items, with their latest times, as their `UserState` has them.

    Most users have only added items, and for them this is many times as fast as building the state.
    """
    updates = state.updates
    ids, owners = _merged_ids(updates.merges, users)
    rows = state.model.graph.users.rows_of(ids)
    if updates.deleted:
        rows[updates.deleted.among(ids)] = -1
    trained = state.model.graph.pairs.take(rows)
    parts = [_Likes(owners[trained.people], trained.items, _times(trained))]

    found = updates.events_of(hashes(ids))
    if found is not None:
        places, events = found
        weights, effects = state.model.weighting.judge(events)
        items = mapped(events["item"].dictionary_encode(), state.items.row)
        recorded = _Likes(owners[places], items, np.asarray(events["time"]))
        parts.append(recorded.where(weights > 0))

        took_back = np.unique(recorded.people[effects > Effect.SEEN])
        parts = [part.where(~np.isin(part.people, took_back)) for part in parts]
        for place in took_back.tolist():
            standing = state.user_state(users[place]).events
            parts.append(_Likes(standing.people + place, standing.items, _times(standing)))
    return _summed(parts, len(users))


class _Likes(NamedTuple):
    people: Rows
    items: Rows
    times: Floats

    def where(self, keep: Mask) -> "_Likes":
        return _Likes(self.people[keep], self.items[keep], self.times[keep])


def _merged_ids(merges: Merges, users: list[str]) -> tuple[list[str], Rows]:
    """All the ids of these users, merged ones too, and for each id its user's index in `users`."""
    merged = merges.involving(users)
    each = [merges.ids_of(user) if user in merged else [user] for user in users]
    owners = np.arange(len(users)).repeat([len(ids) for ids in each])
    return list(chain.from_iterable(each)), owners


def _summed(parts: list[_Likes], people: int) -> Histories:
    owners = np.concatenate([part.people for part in parts])
    order = np.argsort(owners, kind="stable")
    events = Histories(
        starts_of(owners, people),
        np.concatenate([part.items for part in parts], dtype=np.int64)[order],
        np.ones(len(order), np.float32),
        np.concatenate([part.times for part in parts], dtype=np.float64)[order],
        steps=np.arange(len(order)),
    )
    return events.summed


def _times(events: Histories) -> Floats:
    return np.zeros(len(events.items)) if events.times is None else events.times


def _users_in(events: pa.RecordBatch) -> list[str]:
    return list(events["user"].unique().to_pylist())
