"""Makes the log that a job trains on, from its export and the event log.

A job trains on exported data, such as a file of orders, while servers keep recording. This adds the
recorded events that the export lacks, removes deleted users, and replaces each id that was merged
into another by that other id, its owner.

A "rank" is one process of a distributed training, which holds a share of the users.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from nearkin.arrays import Mask
from nearkin.data.catalog import Catalog
from nearkin.data.context import recorded_columns
from nearkin.data.deletions import Deletions
from nearkin.data.effects import Effect
from nearkin.data.event_types import for_each_type, in_lower_case
from nearkin.data.interactions import Interactions
from nearkin.data.merges import Merges
from nearkin.data.sharding import reshard, shard_by_user
from nearkin.data.updates import Updates
from nearkin.data.vocabulary import Vocabulary
from nearkin.data.weighting import Weighting
from nearkin.errors import InputError
from nearkin.events.twins import have_twins


def merged(
    data: Interactions,
    updates: Updates,
    catalog: Catalog | None = None,
    warn: Callable[[str], object] = lambda warning: None,
) -> Interactions:
    """The data without deleted users, and with the logged events that it does not have yet.

    A merged id is replaced by its owner's. With several ranks, only rank 0 needs the updates.
    """
    ranks = data.ranks
    if data.marks is not None:
        data = replace(data.plus(data.marks), marks=None)
    deleted = updates.deleted.shared(ranks)
    if deleted:
        gone = deleted.among(data.users.ids.to_pylist())
        data = data.select(~gone[data.user])
    merges = updates.merges.shared(ranks)
    data = replace(data, user_table=_user_table(data, updates, deleted, merges))
    if merges:
        data = _with_owners(data, merges)
    if ranks.agreed(bool(updates.events)):
        data = data.aligned()
        usable = None if ranks.rank else _usable_events(updates, data, catalog, warn)
        logged = shard_by_user(usable, ranks)
        assert logged is not None
        data = _appended(data, logged.select(~have_twins(logged, data, warn)))
    data = data.marks_apart()
    if not ranks.total(len(data)):
        raise InputError("Every user of this data has been deleted. Train on other data.")
    return data


def _user_table(
    data: Interactions, updates: Updates, deleted: Deletions, merges: Merges
) -> Catalog | None:
    """The users table without deleted users or merged ids, and with the upserts."""
    table = data.user_table
    if table is not None and deleted:
        table = table.without(deleted.among(table.items))
    if table is not None and merges:
        table = _with_rows_merged(table, merges)
    changes = data.ranks.agreed(updates.users)
    if not len(changes):
        return table
    return replace(table or Catalog(partial=True), changes=changes)


def _with_rows_merged(table: Catalog, merges: Merges) -> Catalog:
    """Fold merged ids' rows into their owner's. They fill its nulls, earliest merge first."""
    users, owners = Vocabulary.encode(merges.owners_of_column(table.items.ids))
    if users == table.items:
        return table
    precedence = np.zeros(len(table.items), np.int64)
    have_merged = np.unique(owners[users.rows(table.items) != owners])
    for sources in merges.merged_into(users.ids.take(have_merged).to_pylist()).values():
        rows = table.items.rows_of(sources)
        precedence[rows[rows >= 0]] = 1 + np.flatnonzero(rows >= 0)
    columns = {}
    for name in table.attributes.column_names:
        column = table.attributes[name]
        # By owner; within one, the rows with a value come first, in the order of precedence.
        order = np.lexsort((precedence, np.asarray(column.is_null()), owners))
        _, firsts = np.unique(owners[order], return_index=True)
        columns[name] = column.take(order[firsts])
    return replace(table, items=users, attributes=pa.table(columns))


def _with_owners(data: Interactions, merges: Merges) -> Interactions:
    """Replace merged ids by their owners', and move their events to the owners' ranks."""
    renamed = _renamed(data, merges)
    if data.ranks.size == 1:
        return renamed
    have_moved = renamed.users.rows(data.users)[data.user] != renamed.user
    return reshard(renamed, have_moved)


def _renamed(log: Interactions, merges: Merges) -> Interactions:
    if not merges:
        return log
    users, rows = Vocabulary.encode(merges.owners_of_column(log.users.ids))
    return replace(log, users=users, user=rows[log.user])


def _usable_events(
    updates: Updates, data: Interactions, catalog: Catalog | None, warn: Callable[[str], object]
) -> Interactions:
    """The logged events that training may use."""
    events = pa.Table.from_batches([block.table for block in updates.events])
    logged = _renamed(_as_interactions(events, data.weighting), updates.merges)
    context = recorded_columns(events["context"], data.context)
    logged = replace(logged, context=context)
    _warn_of_types(logged, data.weighting, warn)
    has_weight = logged.weight > 0
    logged = logged.select(has_weight)
    # An event counts only if something trusted shows that its item exists.
    upserted_items, _ = Vocabulary.encode(updates.items["item"])
    known_items = data.items.union(upserted_items)
    if catalog is None:
        is_trusted = ~np.asarray(events["by_token"])[has_weight]
        trusted_items, _ = logged.items.compact(logged.item[is_trusted])
        known_items = known_items.union(trusted_items)
        cause = "that only users' tokens have named"
        remedy = "Upsert such items, or record an event on them with a key."
    else:
        known_items = known_items.union(catalog.items)
        cause = "that is in neither the data nor the items table"
        remedy = "Add such items to the table, or upsert them."
    is_known = (known_items.rows(logged.items) >= 0)[logged.item]
    if not is_known.all():
        example = logged.items[logged.item[is_known.argmin()]]
        warn(f"{_left_out(is_known)}, for an item {cause}, such as {example[:80]!r}. {remedy}")
    return logged.select(is_known)


def _warn_of_types(
    logged: Interactions, weighting: Weighting, warn: Callable[[str], object]
) -> None:
    """Warn of unknown event types, but not of those ignored on purpose, such as impressions."""
    assert logged.type is not None
    is_unknown = for_each_type(logged.type, weighting.lacks, bool) & (logged.weight == 0)
    if is_unknown.any():
        example = logged.type[int(is_unknown.argmax())].as_py()
        flag = "--event-weight TYPE=WEIGHT" if weighting.by_type else "--event-effect TYPE=like"
        warn(
            f"{_left_out(~is_unknown)}, for a type that training does not know, such as "
            f"{example[:80]!r}. To count them, give {flag}."
        )


def _left_out(kept: Mask) -> str:
    count = int((~kept).sum())
    return f"{count:,} of the recorded events {'was' if count == 1 else 'were'} left out"


def _as_interactions(events: pa.Table, weighting: Weighting) -> Interactions:
    """Logged events, weighted as the training data was: 0 for those that it would leave out."""
    user, item, types, ids = (
        events[name].cast(pa.large_string()).combine_chunks()
        for name in ("user", "item", "type", "id")
    )
    weights, effects = weighting.judge(events)
    weights[effects != Effect.LIKE] = 1
    logged = Interactions.from_columns(user, item, time=np.asarray(events["time"]))
    return replace(logged, weight=weights, type=in_lower_case(types), id=ids, effect=effects)


def _appended(data: Interactions, logged: Interactions) -> Interactions:
    """Append the logged events in the data's columns. Without times, only their order is kept."""
    if data.order is None and data.time is None and data.basket is not None:
        data = replace(data, order=data.basket.astype(np.float64))
    last = 0 if data.order is None else data.order.max(initial=0)
    _, time_ranks = np.unique(np.asarray(logged.time), return_inverse=True)
    order = last + 1.0 + time_ranks
    return data.plus(replace(logged, order=order, basket=np.full(len(logged), -1, np.int32)))
