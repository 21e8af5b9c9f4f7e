"""Ways to hold events out for a test. A split returns a mask of the held-out events.

Choices are made by lots: numbers in [0, 1) that come from a hash of an id. So a split is the same
whatever the order of the rows, and in every process.
"""

import zlib

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nearkin.arrays import Floats, Mask
from nearkin.data.graph import Graph
from nearkin.data.interactions import Interactions
from nearkin.data.timeline import sample_of
from nearkin.data.vocabulary import Vocabulary
from nearkin.errors import InputError


def by_hash(log: Interactions, share: float, seed: int = 0, *, undirected: bool = False) -> Mask:
    """About `share` of the pairs, by a hash of their ids.

    All events of a pair fall on one side, and so does an undirected edge's reverse. A pair stays
    on its side as the log grows, which keeps the figures of successive versions comparable.
    """
    return _pair_lots(log, seed, undirected) < share


def by_time(log: Interactions, share: float) -> Mask:
    """The latest events: `share` of them, or fewer where many have the same time."""
    times = _times(log)
    return np.asarray(times > np.quantile(sample_of(times, log.ranks), 1 - share, method="lower"))


def last_step(log: Interactions, most_users: int | None = None) -> Mask:
    """Each user's last step, if they have an earlier one. A hash of the ids picks among users."""
    if not log.moments:
        raise InputError(
            "This split needs an order. Name its column with --time, --order or --basket, or split "
            "at random."
        )
    is_last = np.ones(len(log), bool)
    for moments in log.moments:  # each further key narrows the ties that the one before left
        last = np.full(len(log.users), -np.inf)
        np.maximum.at(last, log.user[is_last], moments[is_last].astype(np.float64))
        is_last &= moments == last[log.user]
    is_tested = np.bincount(log.user[~is_last], minlength=len(log.users)) > 0
    if most_users is not None:
        count = log.ranks.total(is_tested.sum())
        if count > most_users:
            is_tested &= lots(log.users) < most_users / count
    return np.asarray(is_last & is_tested[log.user])


def whole_users(log: Interactions, share: float) -> Mask:
    """All the events of that share of the users.

    These are the users with the highest lots, while `last_step` samples those with the lowest.
    """
    return np.asarray((lots(log.users) > 1 - share)[log.user])


def lots(ids: Vocabulary) -> Floats:
    """A pseudo-random number in [0, 1) for each id, which depends on the id alone."""
    return np.asarray(_hashes(ids) / 2**32)


def seeded_lots(ids: Vocabulary, seed: int) -> Floats:
    """A number in [0, 1) for each id, which is independent of `lots` and of another seed's."""
    return _mixed(_hashes(ids), seed)


def relevant_pairs(graph: Graph, held_out: Interactions, include_seen: bool) -> sparse.csr_array:
    """The held-out pairs that a model of `graph` could recommend, as ones in its rows."""
    user = graph.users.rows(held_out.users)[held_out.user]
    item = graph.items.rows(held_out.items)[held_out.item]
    known = (user >= 0) & (item >= 0) & held_out.is_goal & graph.offered[item]
    pairs = sparse.csr_array(
        (np.ones(known.sum(), bool), (user[known], item[known])), graph.matrix.shape
    )
    if not include_seen:
        pairs = pairs > graph.matrix.astype(bool)
    return pairs.astype(np.float32)


def _times(log: Interactions) -> Floats:
    if log.time is None:
        raise InputError(
            "This split needs times. Name their column with --time, or split at random."
        )
    return log.time


def _pair_lots(log: Interactions, seed: int, undirected: bool) -> Floats:
    """A number in [0, 1) for each event that depends only on its two ids and the seed."""
    user = _hashes(log.users)[log.user]
    item = _hashes(log.items)[log.item]
    if undirected:
        user, item = np.sort([user, item], axis=0)
    return _mixed(np.asarray(user << 32 | item, np.uint64), seed)


def _mixed(keys: NDArray[np.uint64], seed: int) -> Floats:
    """Scramble each key with the seed, into a number in [0, 1)."""
    mixed = keys + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64
        mixed ^= mixed >> shift
        mixed *= np.uint64(factor)
    return np.asarray((mixed >> 11) / 2**53)


def _hashes(ids: Vocabulary) -> NDArray[np.uint64]:
    return np.fromiter((zlib.crc32(name.encode()) for name in ids), np.uint64, len(ids))
