"""Shards a log's events over the processes (ranks) of a distributed training.

A hash of the user's id picks the process, so each gets an unbiased sample of the users.
"""

import zlib
from dataclasses import replace

import numpy as np
import pyarrow as pa

from nearkin.arrays import Mask, Rows
from nearkin.data.interactions import Interactions
from nearkin.data.vocabulary import Vocabulary
from nearkin.errors import InputError
from nearkin.ranks import ALONE, Ranks

_BLOCK = 1 << 16  # ids that are turned into Python objects at once


def shard_by_user(
    log: Interactions | None, ranks: Ranks, baskets: pa.Array | None = None
) -> Interactions | None:
    """Exchange events between ranks, and return those of this rank's users.

    Anonymous events are left out. `baskets` gives each event's basket id, for when the ranks have
    numbered their baskets independently.
    """
    if ranks.size == 1:
        return log
    outgoing: list[tuple[Interactions, pa.Array | None] | None] = [None] * ranks.size
    if log is not None:
        log = replace(log, anonymous=None)
        rank_of_event = _rank_of_each(log.users, ranks.size)[log.user]
        masks = (rank_of_event == rank for rank in range(ranks.size))
        outgoing = [(log.select(mask), baskets and baskets.filter(mask)) for mask in masks]
    incoming = list(filter(None, ranks.exchange(outgoing)))
    del outgoing  # to free its memory before the parts are joined
    if not incoming:
        return None
    logs, names = zip(*incoming, strict=True)
    share: Interactions = replace(logs[0].plus(*logs[1:]), ranks=ranks)
    if names[0] is None:
        return share
    distinct, rows = Vocabulary.encode(pa.chunked_array(names))
    return replace(share, basket=distinct.natural_places()[rows])


def reshard(share: Interactions, leaving: Mask) -> Interactions:
    """Reshard the `leaving` events, whose user has changed, and add those that arrive here.

    An event's user changes when its id was merged into another, as a visitor's is when they log in.
    The other id may hash to another rank.
    """
    ranks = share.ranks
    staying = share.select(~leaving)
    if share.basket is None:
        arrived = shard_by_user(share.select(leaving), ranks)
        assert arrived is not None
        return staying.plus(arrived)
    # Each rank numbers its own baskets, so the arriving ones get numbers after this rank's last.
    numbers = share.basket[leaving].tolist()
    names = [f"{number}-{ranks.rank}" if number >= 0 else "" for number in numbers]
    arrived = shard_by_user(share.select(leaving), ranks, pa.array(names, pa.large_string()))
    assert arrived is not None
    assert arrived.basket is not None
    first_free = share.basket.max(initial=-1) + 1
    basket = np.where(arrived.basket < 0, -1, arrived.basket + first_free)
    return staying.plus(replace(arrived, basket=basket))


def gathered(share: Interactions) -> Interactions:
    """The whole log, on every rank.

    A log's own rows are likes. Its events without a user, and its `marks` (dislikes, returns and
    other non-likes), are attached logs, and are gathered apart. Only marks need the `effect`
    column, which tells those kinds apart. Joining logs adds it, so the likes drop it again.
    """
    ranks = share.ranks
    if ranks.size == 1:
        return share

    log = _gather_events(share, ranks)
    anonymous = _gather_events(share.anonymous, ranks)
    marks = _gather_events(share.marks, ranks)
    assert log is not None
    return replace(log, effect=None, anonymous=anonymous, marks=marks, user_table=share.user_table)


def _gather_events(part: Interactions | None, ranks: Ranks) -> Interactions | None:
    """Concatenate the events of all ranks, without the tables and logs attached to them."""
    if part is not None:
        basket = part.basket
        if basket is not None:  # interleave the numbers, so that no two ranks share one
            basket = np.where(basket < 0, -1, basket * ranks.size + ranks.rank)
        part = replace(
            part, basket=basket, anonymous=None, marks=None, user_table=None, ranks=ALONE
        )
    logs = [log for log in ranks.gather(part) if log is not None]
    return logs[0].plus(*logs[1:]) if logs else None


def share_of(log: Interactions, ranks: Ranks) -> Interactions:
    """This rank's shard of a log that every rank holds in full."""
    if ranks.size == 1:
        return log

    def of_this_rank(part: Interactions) -> Interactions:
        return part.select((_rank_of_each(part.users, ranks.size) == ranks.rank)[part.user])

    anonymous = None if log.anonymous is None else of_this_rank(log.anonymous)
    return replace(of_this_rank(log), anonymous=anonymous, ranks=ranks)


def require_on_each(count: int, ranks: Ranks) -> None:
    """Raise `InputError` if `count` is zero on any of several ranks."""
    if ranks.size > 1 and not ranks.min(count):
        raise InputError(
            f"The data has too few users to share among {ranks.size} ranks. Use fewer."
        )


def _rank_of_each(users: Vocabulary, size: int) -> Rows:
    """The rank that owns each user."""
    blocks = (users.ids[start : start + _BLOCK] for start in range(0, len(users), _BLOCK))
    names = (name for block in blocks for name in block.cast(pa.large_binary()).to_pylist())
    return (np.fromiter(map(zlib.crc32, names), np.uint32, len(users)) % size).astype(np.uint16)
