"""Partitions the items by the factor that a request's boosts give them.

Each group is then searched separately.
"""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from nearkin.arrays import Mask
from nearkin.errors import InputError
from nearkin.live.items import Items
from nearkin.query.request import Boost

_MOST_GROUPS = 64  # each costs a search
_LARGEST_FACTOR = 1e30
_MOST_REMEMBERED = 8  # sets of boosts, since a site sends the same ones with many requests

_Groups = dict[float, Mask]
_remembered: WeakKeyDictionary[Items, dict[tuple[Boost, ...], _Groups]] = WeakKeyDictionary()


def boost_groups(items: Items, boosts: Sequence[Boost]) -> _Groups:
    """A mask of items for each factor. An item that meets several boosts gets their product."""
    remembered = _remembered.setdefault(items, {})
    groups = remembered.get(tuple(boosts))
    if groups is None:
        groups = _divided(items, boosts)
        if len(remembered) >= _MOST_REMEMBERED:
            remembered.clear()
        remembered[tuple(boosts)] = groups
    return groups


def _divided(items: Items, boosts: Sequence[Boost]) -> _Groups:
    groups = {1.0: np.ones(len(items), bool)}
    for filter, factor in boosts:
        allowed = items.allowed(filter)
        met = np.ones(len(items), bool) if allowed is None else allowed
        divided: _Groups = {}
        for earlier, group in groups.items():
            boosted = min(max(earlier * factor, 1 / _LARGEST_FACTOR), _LARGEST_FACTOR)
            for product, part in (earlier, group & ~met), (boosted, group & met):
                if part.any():
                    divided[product] = divided[product] | part if product in divided else part
        if len(divided) > _MOST_GROUPS:
            raise InputError(
                f"boosts give the items {len(divided):,} or more different factors, and the limit "
                f"is {_MOST_GROUPS}. Use fewer filters that overlap."
            )
        groups = divided
    return groups
