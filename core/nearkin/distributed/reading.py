"""Distributed reading: each rank reads a part of the log, then the ranks reshard it by user.

A rank is one process of a distributed training. A user's events may lie in any part of the files,
so the ranks exchange rows until each has all the events of its own users: its shard.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from nearkin.data.interactions import Interactions
from nearkin.data.read_options import ReadOptions
from nearkin.data.sharding import require_on_each, shard_by_user
from nearkin.errors import InputError
from nearkin.plugin.registry import Registry
from nearkin.plugin.run import Progress
from nearkin.plugin.source import Reading
from nearkin.ranks import Ranks
from nearkin.reading.duplicates import DUPLICATE, without_duplicates
from nearkin.reading.load import load
from nearkin.reading.summary import count_types


def load_share(
    data: object, options: ReadOptions, registry: Registry, ranks: Ranks, progress: Progress
) -> Reading:
    """This rank's shard. If the log cannot be read in parts, rank 0 reads it all and warns."""
    if ranks.size == 1:
        return load(data, options, registry)
    own, obstacle = _own_part(data, options, registry, ranks)
    notes = []
    if obstacle:
        note = f"Rank 0 alone reads the log, and needs the memory for it. {obstacle}"
        progress(note)
        notes.append(note)
        own = None if ranks.rank else replace(load(data, options, registry), baskets=None)
    share, duplicates = without_duplicates(_own_users(own, ranks))  # duplicates that span parts
    share = _with_types(share.aligned())
    told = own and (dict(own.skipped), list(own.warnings))
    skipped, warnings = zip(*filter(None, ranks.gather(told)), strict=True)
    skipped = (*skipped, {DUPLICATE: ranks.total(duplicates)})
    return replace(
        own or Reading(share, ""),
        interactions=share,
        skipped=dict(sum(map(Counter, skipped), Counter[str]())),
        warnings=[*notes, *dict.fromkeys(warning for some in warnings for warning in some)],
        non_edges=None,
        baskets=None,
    )


def _own_part(
    data: object, options: ReadOptions, registry: Registry, ranks: Ranks
) -> tuple[Reading | None, str]:
    """This rank's part of the log, or None and the reason why it cannot be read in parts."""
    own = None
    refusal = ""
    try:
        own = load(data, options, registry, part=(ranks.rank, ranks.size))
    except InputError as error:
        refusal = f"Rank {ranks.rank} could not read a part: {error}"
    if refusal := next(filter(None, ranks.gather(refusal)), ""):
        return None, refusal
    assert own is not None
    for seen, obstacle in (
        (list(own.pieces), "The ranks see different files there. Give them all the same."),
        (dict(own.columns), "Its parts differ in their columns. Give them all the same header."),
    ):
        if any(other != seen for other in ranks.gather(seen)):
            return None, obstacle
    return own, ""


def _own_users(part: Reading | None, ranks: Ranks) -> Interactions:
    """Exchange events with the other ranks, and return those of this rank's users.

    `part` is what this rank read, if anything. Dislikes and undos (`marks`) travel with the other
    events. Baskets without a user (`guests`) are sharded separately.
    """
    log = guests = names = None
    if part is not None:
        log = part.interactions
        guests = part.interactions.anonymous
        log = replace(log.plus(log.marks), marks=None) if log.marks else log
        if part.baskets is not None:
            places = part.baskets.natural_places()
            names = part.baskets.ids.take(np.argsort(places)[log.basket - places.min()])
    share = shard_by_user(log, ranks, names)
    guests = shard_by_user(guests, ranks)
    assert share is not None
    share = share.marks_apart()
    require_on_each(len(share), ranks)
    if guests is not None and share.basket is not None:  # each guest is a basket
        guests = replace(guests, basket=guests.user + share.basket.max() + 1, effect=None)
    return replace(share, anonymous=guests)


def _with_types(share: Interactions) -> Interactions:
    """The shard, with its event types ordered by their counts in the whole log."""
    weighting = replace(share.weighting, types=())
    return replace(share, weighting=weighting.with_types(count_types(share)))
