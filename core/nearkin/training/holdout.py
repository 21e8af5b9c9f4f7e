"""Picks the part of a log that training is validated on."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Mask
from nearkin.data import splits
from nearkin.data.graph import Graph
from nearkin.data.interactions import Interactions
from nearkin.plugin.validation import Validation

FEWEST_USERS = 20  # with fewer, a figure is mostly noise


@dataclass(frozen=True)
class Holdout:
    """A validation set, whose graph holds the rest of the log."""

    split: str  # "time" or "random"
    validation: Validation


def hold_out(log: Interactions, seed: int = 0, include_seen: bool = False) -> Holdout | None:
    """The first split that leaves enough users to judge by, or None if the log is too small."""
    for split, held, enough_users in _splits(log):
        if held.all() or not held.any():
            continue
        graph = Graph.of(log.select(~held))
        pairs = splits.relevant_pairs(graph, log.select(held), include_seen)
        users = np.flatnonzero(np.diff(pairs.indptr))
        if len(users) >= enough_users:
            shuffled = np.random.default_rng(seed).permutation(users)
            return Holdout(split, Validation(graph, pairs, shuffled, include_seen))
    return None


def _splits(log: Interactions) -> Iterator[tuple[str, Mask, int]]:
    if log.time is not None:
        yield "time", splits.by_time(log, 0.1), 1000
        yield "time", splits.by_time(log, 0.2), FEWEST_USERS
    yield "random", splits.by_hash(log, 0.2), FEWEST_USERS
