"""Adds the event log to the data of a training run."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Mask
from nearkin.data.interactions import Interactions
from nearkin.data.vocabulary import Vocabulary
from nearkin.data.weighting import Weighting
from nearkin.errors import InputError
from nearkin.events.log import Changes
from nearkin.ranking.live import Event


def merged(data: Interactions, changes: Changes) -> Interactions:
    """The data without deleted users, and with the logged events that it does not have yet."""
    if changes.deleted:
        gone = Vocabulary.encode(changes.deleted)[0].rows(data.users) >= 0
        data = data.select(~gone[data.user])
    if changes.events:
        logged = _as_interactions(changes.events, data.weighting)
        logged = logged.select(~_same_id(logged, data))
        data = _joined(data, logged.select(~_same_facts(logged, data)))
    if not len(data):
        raise InputError("Every user of this data has been deleted. Train on other data.")
    return data


def _as_interactions(events: Sequence[Event], weighting: Weighting) -> Interactions:
    """Weighed as the data's own events were, and without those that it would have left out."""
    weights = np.array([weighting.weigh(event.weight, event.type, event.time) for event in events])
    kept = [event for event, weight in zip(events, weights, strict=True) if weight > 0]
    logged = Interactions.from_columns(
        [event.user for event in kept],
        [event.item for event in kept],
        weights[weights > 0],
        np.array([event.time for event in kept]),
    )
    return replace(
        logged,
        type=pa.array([event.type for event in kept], pa.large_string()),
        id=pa.array([event.id for event in kept], pa.large_string()),
    )


def _same_id(logged: Interactions, data: Interactions) -> Mask:
    if data.id is None or logged.id is None:
        return np.zeros(len(logged), bool)
    ids = data.id.cast(pa.large_string())
    shared = ids.filter(pc.is_in(ids, logged.id, skip_nulls=True))  # hashes the smaller side
    return np.asarray(pc.is_in(logged.id, shared, skip_nulls=True))


def _same_facts(logged: Interactions, data: Interactions) -> Mask:
    """The logged events with a twin in the data. A row of the data is the twin of one at most.

    Twins have the same user and item, and the same type and second where the data has those.
    """
    user, item = logged.users.rows(data.users)[data.user], logged.items.rows(data.items)[data.item]
    near = (user >= 0) & (item >= 0)
    facts = [np.append(logged.user, user[near]), np.append(logged.item, item[near])]
    if data.time is not None and logged.time is not None:
        facts.append(np.floor(np.append(logged.time, data.time[near])).astype(np.int64))
    if data.type is not None:
        types = _concatenated(logged.type, data.type.filter(near)).fill_null("")
        facts.append(Vocabulary.encode(types)[1])
    groups = np.unique(np.column_stack(facts), axis=0, return_inverse=True)[1]
    ours, theirs = groups[: len(logged)], groups[len(logged) :]
    order = np.argsort(ours, kind="stable")
    earlier_alike = np.empty(len(ours), np.int64)
    earlier_alike[order] = np.arange(len(ours)) - np.searchsorted(ours[order], ours[order])
    return np.asarray(earlier_alike < np.bincount(theirs, minlength=len(groups))[ours])


def _joined(data: Interactions, logged: Interactions) -> Interactions:
    """With the data's columns: where it has no times, the logged events lose theirs."""
    users, items = data.users.union(logged.users), data.items.union(logged.items)
    both = data, logged
    times = [part.time for part in both if part.time is not None]
    return replace(
        data,
        users=users,
        items=items,
        user=np.concatenate([users.rows(part.users)[part.user] for part in both]),
        item=np.concatenate([items.rows(part.items)[part.item] for part in both]),
        weight=np.append(data.weight, logged.weight),
        time=None if data.time is None else np.concatenate(times),
        type=None if data.type is None else _concatenated(data.type, logged.type),
        id=None if data.id is None else _concatenated(data.id, logged.id),
    )


def _concatenated(*columns: pa.Array) -> pa.Array:
    return pa.concat_arrays([column.cast(pa.large_string()) for column in columns])
