"""Picks the part of a log that training is validated on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nearkin.arrays import Mask
from nearkin.data import splits
from nearkin.data.catalog import Catalog
from nearkin.data.graph import Graph
from nearkin.data.histories import Histories
from nearkin.data.interactions import Interactions
from nearkin.plugin.validation import Validation

FEWEST_USERS = 20  # with fewer, a figure is mostly noise
_MOST_MEASURED = 4000


@dataclass(frozen=True)
class Holdout:
    """Held-out pairs, whose graph holds the rest of the log. No user is in both sets."""

    split: str  # "time" or "random"
    tuning: Validation
    measuring: Validation


def hold_out(
    log: Interactions, seed: int = 0, include_seen: bool = False, catalog: Catalog | None = None
) -> Holdout | None:
    """The first split that leaves enough users to judge by, or None if the log is too small."""
    for split, held, enough_users in _splits(log):
        if held.all() or not held.any():
            continue
        graph = Graph.of(log.select(~held))
        pairs = splits.relevant_pairs(graph, log.select(held), include_seen)
        users = np.random.default_rng(seed).permutation(np.flatnonzero(np.diff(pairs.indptr)))
        if len(users) >= enough_users:
            events = partial(_histories_without, log, held)  # keeps no second copy of the log
            graph = replace(graph, catalog=catalog or Catalog(), events=events)
            measured = min(max(len(users) // 3, 150), len(users) // 2, _MOST_MEASURED)
            both = users[measured:], users[:measured]
            return Holdout(split, *(Validation(graph, pairs, some, include_seen) for some in both))
    return None


def _histories_without(log: Interactions, held: Mask) -> Histories:
    return Histories.of(log.select(~held))


def _splits(log: Interactions) -> Iterator[tuple[str, Mask, int]]:
    if log.time is not None:
        yield "time", splits.by_time(log, 0.1), 1000
        yield "time", splits.by_time(log, 0.2), FEWEST_USERS
    yield "random", splits.by_hash(log, 0.2), FEWEST_USERS
