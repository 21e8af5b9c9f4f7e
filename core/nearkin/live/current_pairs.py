"""Finds the current (user, item) pairs of many users at once: trained, and recorded since.

Searches over users need this for many users, for whom building each one's `UserState` would be
slow. A "like" is an event that counts for its item.
"""

from itertools import chain
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.effects import Effect
from nearkin.data.histories import Histories
from nearkin.data.ids import hashes
from nearkin.data.merges import Merges
from nearkin.data.sorting import starts_of
from nearkin.data.updates import mapped
from nearkin.live.state import ServingState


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
    """Each user's distinct items, with their latest times, as the user's `UserState` has them.

    Most users have only added items, and for them this is many times as fast as building the state.
    """
    updates = state.updates
    ids, owners = _merged_ids(updates.merges, users)
    parts = [_trained_likes(state, ids, owners)]

    found = updates.events_of(hashes(ids))
    if found is not None:
        places, events = found
        weights, effects = state.model.weighting.judge(events)
        items = mapped(events["item"].dictionary_encode(), state.items.row)
        recorded = _Likes(owners[places], items, np.asarray(events["time"]))
        parts.append(recorded.where(weights > 0))

        # A dislike, a return or an undo may take back a like, so such a user's state is built.
        took_back = np.unique(recorded.people[effects > Effect.SEEN])
        parts = [part.where(~np.isin(part.people, took_back)) for part in parts]
        parts += [_likes_in_state(state, users[place], place) for place in took_back.tolist()]
    return _distinct_items(parts, len(users))


class _Likes(NamedTuple):
    """Events in any order, as columns."""

    people: Rows  # indexes into the users who were asked for
    items: Rows
    times: Floats

    def where(self, keep: Mask) -> "_Likes":
        return _Likes(self.people[keep], self.items[keep], self.times[keep])


def _trained_likes(state: ServingState, ids: list[str], owners: Rows) -> _Likes:
    """The pairs that the version has for these ids, but for those of deleted users."""
    graph = state.model.graph
    deleted = state.updates.deleted
    rows = graph.users.rows_of(ids)
    if deleted:
        rows[deleted.among(ids)] = -1
    trained = graph.pairs.take(rows)
    return _Likes(owners[trained.people], trained.items, _times(trained))


def _likes_in_state(state: ServingState, user: str, place: int) -> _Likes:
    """The likes in the whole state of one user, who is at `place` among those asked for."""
    events = state.user_state(user).events
    return _Likes(np.full(len(events.items), place), events.items, _times(events))


def _merged_ids(merges: Merges, users: list[str]) -> tuple[list[str], Rows]:
    """All the ids of these users, merged ones too, and for each id its user's index in `users`."""
    merged = merges.involving(users)
    ids_of_each = [merges.ids_of(user) if user in merged else [user] for user in users]
    owners = np.arange(len(users)).repeat([len(ids) for ids in ids_of_each])
    return list(chain.from_iterable(ids_of_each)), owners


def _distinct_items(parts: list[_Likes], people: int) -> Histories:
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
