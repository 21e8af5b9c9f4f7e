"""Adds the event log to the data of a training run."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Mask
from nearkin.data.catalog import Catalog
from nearkin.data.dealing import dealt
from nearkin.data.effects import Effect
from nearkin.data.interactions import Interactions
from nearkin.data.sorting import earlier_alike
from nearkin.data.updates import Updates
from nearkin.data.vocabulary import Vocabulary
from nearkin.data.weighting import Weighting
from nearkin.errors import InputError


def merged(
    data: Interactions,
    updates: Updates,
    catalog: Catalog | None = None,
    warn: Callable[[str], object] = lambda warning: None,
) -> Interactions:
    """The data without deleted users, and with the logged events that it does not have yet.

    Where there is an items table, events on an id that nothing else names are left out. Of
    several ranks, only rank 0 needs the updates.
    """
    ranks = data.ranks
    if data.marks is not None:
        data = replace(data.plus(data.marks), marks=None)
    deleted = updates.deleted.shared(ranks)
    if deleted:
        gone = deleted.among(data.users.ids.to_pylist())
        data = data.select(~gone[data.user])
    if ranks.agreed(bool(updates.events)):
        data = data.aligned()
        logged = dealt(None if ranks.rank else _counting(updates, data, catalog, warn), ranks)
        assert logged is not None
        logged = logged.select(~_same_id(logged, data))
        data = _joined(data, logged.select(~_same_facts(logged, data)))
    if not ranks.total(len(data := data.marks_apart())):
        raise InputError("Every user of this data has been deleted. Train on other data.")
    return data


def _counting(
    updates: Updates, data: Interactions, catalog: Catalog | None, warn: Callable[[str], object]
) -> Interactions:
    logged = _as_interactions(updates, data.weighting)
    if not (counts := logged.weight > 0).all():
        warn(
            f"{_left_out(counts)}, as the data's rows would be: for a type that has no "
            "--event-weight."
        )
    logged = logged.select(counts)
    if catalog is None:
        return logged
    upserted = Vocabulary.encode(updates.items["item"])[0]
    named = catalog.items.union(data.items, upserted)
    if not (is_named := (named.rows(logged.items) >= 0)[logged.item]).all():
        warn(
            f"{_left_out(is_named)}, for an item that is in neither the data nor the items "
            f"table, such as {logged.items[logged.item[is_named.argmin()]]!r}. Add such "
            "items to the table, or upsert them."
        )
    return logged.select(is_named)


def _left_out(kept: Mask) -> str:
    count = int((~kept).sum())
    return f"{count:,} of the recorded events {'was' if count == 1 else 'were'} left out"


def _as_interactions(updates: Updates, weighting: Weighting) -> Interactions:
    """Weighed as the data's own events were: 0 for those that it would have left out."""
    events = pa.Table.from_batches([block.table for block in updates.events])
    user, item, types, ids = (
        events[name].cast(pa.large_string()).combine_chunks()
        for name in ("user", "item", "type", "id")
    )
    weights, effects = weighting.judge(events)
    weights[effects != Effect.LIKE] = 1
    logged = Interactions.from_columns(user, item, time=np.asarray(events["time"]))
    return replace(logged, weight=weights, type=types, id=ids, effect=effects)


def _same_id(logged: Interactions, data: Interactions) -> Mask:
    if data.id is None or logged.id is None:
        return np.zeros(len(logged), bool)
    ids = data.id.cast(pa.large_string())
    shared = ids.filter(pc.is_in(ids, logged.id, skip_nulls=True))  # hashes the smaller side
    return np.asarray(pc.is_in(logged.id, shared, skip_nulls=True))


def _same_facts(logged: Interactions, data: Interactions) -> Mask:
    """The logged events with a twin in the data. A row of the data is the twin of one at most.

    Twins have one user, item and effect, and one type and second where the data has those.
    """
    user, item = logged.users.rows(data.users)[data.user], logged.items.rows(data.items)[data.item]
    near = (user >= 0) & (item >= 0)
    facts = [np.append(logged.user, user[near]), np.append(logged.item, item[near])]
    facts.append(np.append(logged.effects, data.effects[near]).clip(max=Effect.RETURN))
    if data.time is not None and logged.time is not None:
        facts.append(np.floor(np.append(logged.time, data.time[near])).astype(np.int64))
    if data.type is not None:
        types = _concatenated(logged.type, data.type.filter(near)).fill_null("")
        facts.append(Vocabulary.encode(types)[1])
    groups = np.unique(np.column_stack(facts), axis=0, return_inverse=True)[1]
    ours, theirs = groups[: len(logged)], groups[len(logged) :]
    return np.asarray(earlier_alike(ours) < np.bincount(theirs, minlength=len(groups))[ours])


def _joined(data: Interactions, logged: Interactions) -> Interactions:
    """With the data's columns: where it has no times, the logged events only keep their order."""
    if data.order is None and data.time is None and data.basket is not None:
        data = replace(data, order=data.basket.astype(np.float64))
    last = 0 if data.order is None else data.order.max(initial=0)
    order = last + 1.0 + np.unique(np.asarray(logged.time), return_inverse=True)[1]
    return data.plus(replace(logged, order=order, basket=np.full(len(logged), -1, np.int32)))


def _concatenated(*columns: pa.Array) -> pa.Array:
    return pa.concat_arrays([column.cast(pa.large_string()) for column in columns])
