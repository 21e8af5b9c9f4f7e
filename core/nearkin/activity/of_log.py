"""Turns a training log into an `EventStream`, and replays the stream into the live counters.

The counters are decayed counts of each item's recent events and pairs. A version stores them as of
its log's end, and recorded events carry on from there. In distributed training each process, or
rank, holds only some users, so their events are gathered first.
"""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np

from nearkin.activity.counters import Counters
from nearkin.activity.stream import EventStream, keys_of_users
from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.context import ContextColumn
from nearkin.data.interactions import Interactions
from nearkin.ranks import Ranks
from nearkin.shelves.contexts import Contexts

MOST_EVENTS = 1_000_000  # replayed at most; earlier ones have all but decayed away
_PAIR_HALF_LIVES_PER_LOG = 80  # so a pair's weight halves in an 80th of the replayed events
_SHORTEST_PAIR_HALF_LIFE = 2000  # events
_HASH_MULTIPLIER = 0x9E3779B1  # a prime near 2**32 over the golden ratio


class LogStream(NamedTuple):
    """A stream with its contexts still as text, since each model has its own codes for them."""

    events: EventStream
    context: Mapping[str, ContextColumn]

    def coded(self, contexts: Contexts) -> EventStream:
        """The stream with one model's codes for its contexts."""
        return replace(self.events, contexts=contexts.live_codes(self.context, len(self.events)))


def stream_of(log: Interactions, kept: Mask, item_rows: Rows, user_rows: Rows) -> LogStream:
    """The `kept` events, sorted by time. In distributed training, those of every rank (process).

    `item_rows` and `user_rows` map the log's items and users to the rows that the stream holds.
    """
    ranks = log.ranks
    own = _own_events(log, kept, item_rows, user_rows)
    stream = _joined_over_ranks(own, ranks)
    steps = ranks.joined(np.zeros(len(own)) if log.order is None else log.order[kept])
    order = _replay_order(stream, steps)
    context = {}
    for name, column in log.context.items():
        of_each_rank = ranks.gather(column.take(kept))
        context[name] = ContextColumn.joined(of_each_rank).take(order)
    return LogStream(stream[order], context)


def _own_events(log: Interactions, kept: Mask, item_rows: Rows, user_rows: Rows) -> EventStream:
    """This rank's `kept` events, in the log's order and without their contexts."""
    assert log.time is not None
    users, user_of_event = log.users.compact(log.user[kept])
    return EventStream(
        user_keys=keys_of_users(users)[user_of_event],
        user_rows=user_rows[log.user[kept]].astype(np.int64),
        items=item_rows[log.item[kept]].astype(np.int64),
        times=log.time[kept],
        are_sales=log.is_goal[kept],
        contexts=np.zeros((len(user_of_event), 0), np.int64),
    )


def _joined_over_ranks(own: EventStream, ranks: Ranks) -> EventStream:
    """The events of every rank. The users of another rank have no row on this one."""
    columns = [ranks.joined(getattr(own, column.name)) for column in fields(own)]
    stream = EventStream(*columns)
    owners = ranks.joined(np.full(len(own), ranks.rank))
    stream.user_rows[owners != ranks.rank] = -1
    return stream


def _replay_order(stream: EventStream, steps: Rows | Floats) -> Rows:
    """The order by time, then user, then `steps`, which are the log's own order of a user's events.

    A hash breaks ties, as within a basket, so that no item always comes last.
    """
    hashes = (stream.items ^ stream.user_keys) * _HASH_MULTIPLIER % 2**32
    return np.lexsort((stream.are_sales, hashes, steps, stream.user_keys, stream.times))


def latest_stream(log: Interactions) -> LogStream:
    """The log's latest events, about `MOST_EVENTS` over all ranks.

    None is marked as a sale, since a version counts its training sales separately.
    """
    assert log.time is not None
    skipped = max(len(log) - log.ranks.part(MOST_EVENTS), 0)
    own_start = np.partition(log.time, skipped)[skipped]
    kept = log.time >= log.ranks.min(own_start)
    item_rows = np.arange(len(log.items))
    no_user_rows = np.full(len(log.users), -1)
    stream = stream_of(log, kept, item_rows, no_user_rows)
    stream.events.are_sales[:] = False
    return stream


def counters_after(stream: EventStream, items: int) -> Counters:
    """The counters after replaying a whole stream. `items` is the number of items in the log."""
    half_life = max(len(stream) / _PAIR_HALF_LIVES_PER_LOG, _SHORTEST_PAIR_HALF_LIFE)
    users = len(np.unique(stream.user_keys))
    counters = Counters.empty(items, users, float(stream.times[0]), half_life)
    counters, _ = counters.after(stream, np.arange(items))
    return counters.as_stored(clock=float(stream.times[-1]))
