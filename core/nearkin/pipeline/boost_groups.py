"""Partitions the items by the factor that a request's boosts give them.

A boost multiplies the scores of the items that meet a filter. Within a group it changes no order,
so `BoostedRetriever` finds the best boosted items by searching each group separately.
"""

from collections.abc import Sequence

import numpy as np

from nearkin.arrays import Mask
from nearkin.errors import InputError
from nearkin.live.items import Items
from nearkin.live.snapshot_cache import SnapshotCache
from nearkin.query.request import Boost

_MOST_GROUPS = 64  # each costs a search
_LARGEST_FACTOR = 1e30  # a product of factors stays between this and its inverse
_CACHE = SnapshotCache(most=8)  # a site sends the same few sets of boosts with many requests

_Groups = dict[float, Mask]  # the items that have each factor


def boost_groups(items: Items, boosts: Sequence[Boost]) -> _Groups:
    """A mask of items for each factor. An item that meets several boosts gets their product."""
    return _CACHE.get(items, tuple(boosts), lambda: _partition(items, boosts))


def _partition(items: Items, boosts: Sequence[Boost]) -> _Groups:
    everything = np.ones(len(items), bool)
    groups = {1.0: everything}
    for filter, factor in boosts:
        allowed = items.allowed(filter)
        groups = _split(groups, everything if allowed is None else allowed, factor)
        if len(groups) > _MOST_GROUPS:
            raise InputError(
                f"boosts give the items {len(groups):,} or more different factors, and the limit "
                f"is {_MOST_GROUPS}. Use fewer filters that overlap."
            )
    return groups


def _split(groups: _Groups, boosted: Mask, factor: float) -> _Groups:
    """The groups after one more boost, which multiplies the factors of the `boosted` items."""
    split: _Groups = {}
    for earlier, group in groups.items():
        product = min(max(earlier * factor, 1 / _LARGEST_FACTOR), _LARGEST_FACTOR)
        _add_to_group(split, earlier, group & ~boosted)
        _add_to_group(split, product, group & boosted)
    return split


def _add_to_group(groups: _Groups, factor: float, items: Mask) -> None:
    if items.any():
        groups[factor] = groups[factor] | items if factor in groups else items
