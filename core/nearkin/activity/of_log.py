"""Turns a training log into an `EventStream`, and replays the stream into the live counters."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np

from nearkin.activity.counters import Counters
from nearkin.activity.stream import EventStream, keys_of_users
from nearkin.arrays import Mask, Rows
from nearkin.data.context import ContextColumn
from nearkin.data.interactions import Interactions
from nearkin.shelves.contexts import Contexts

MOST_EVENTS = 1_000_000  # replayed at most; earlier ones have all but decayed away
_PAIR_HALF_LIVES_A_LOG = 80
_SHORTEST_PAIR_HALF_LIFE = 2000  # events
_ODD = 0x9E3779B1


class LogStream(NamedTuple):
    """A stream with its contexts still as text, since each model has its own codes for them."""

    events: EventStream
    context: Mapping[str, ContextColumn]

    def coded(self, contexts: Contexts) -> EventStream:
        return replace(self.events, contexts=contexts.live_codes(self.context, len(self.events)))


def stream_of(log: Interactions, kept: Mask, item_rows: Rows, user_rows: Rows) -> LogStream:
    """The `kept` events of every rank, sorted by time.

    `item_rows` and `user_rows` map the log's items and users to the rows that the stream holds.
    Events with the same time are grouped by user, and a hash breaks ties so that no item is
    favoured.
    """
    assert log.time is not None
    users, user = log.users.compact(log.user[kept])
    user_keys = keys_of_users(users)[user]
    own = EventStream(
        user_keys=user_keys,
        user_rows=user_rows[log.user[kept]].astype(np.int64),
        items=item_rows[log.item[kept]].astype(np.int64),
        times=log.time[kept],
        are_sales=log.is_goal[kept],
        contexts=np.zeros((len(user), 0), np.int64),
    )
    ranks = log.ranks
    stream = EventStream(*(ranks.joined(getattr(own, column.name)) for column in fields(own)))
    owners = ranks.joined(np.full(len(own), ranks.rank))
    stream.user_rows[owners != ranks.rank] = -1
    steps = ranks.joined(np.zeros(len(own)) if log.order is None else log.order[kept])
    lots = (stream.items ^ stream.user_keys) * _ODD % 2**32
    order = np.lexsort((stream.are_sales, lots, steps, stream.user_keys, stream.times))
    context = {
        name: ContextColumn.joined(ranks.gather(column.take(kept))).take(order)
        for name, column in log.context.items()
    }
    return LogStream(stream[order], context)


def latest_stream(log: Interactions) -> LogStream:
    """The log's latest events, about `MOST_EVENTS` over all ranks.

    None is marked as a sale, since a version counts its training sales separately.
    """
    assert log.time is not None
    start = max(len(log) - log.ranks.part(MOST_EVENTS), 0)
    kept = log.time >= log.ranks.min(np.partition(log.time, start)[start])
    stream = stream_of(log, kept, np.arange(len(log.items)), np.full(len(log.users), -1))
    stream.events.are_sales[:] = False
    return stream


def counters_after(stream: EventStream, items: int) -> Counters:
    """The counters after replaying a whole stream. `items` is the number of items in the log."""
    half_life = max(len(stream) / _PAIR_HALF_LIVES_A_LOG, _SHORTEST_PAIR_HALF_LIFE)
    users = len(np.unique(stream.user_keys))
    counters = Counters.empty(items, users, float(stream.times[0]), half_life)
    counters, _ = counters.after(stream, np.arange(items))
    return counters.compacted(clock=float(stream.times[-1]))
