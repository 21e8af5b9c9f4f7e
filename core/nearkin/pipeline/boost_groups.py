"""Sorts the items into groups by the factor that a request's boosts give them."""

from collections.abc import Sequence

import numpy as np

from nearkin.arrays import Mask
from nearkin.errors import InputError
from nearkin.live.items import Items
from nearkin.query.request import Boost

_MOST_GROUPS = 64  # each costs a search
_LARGEST_FACTOR = 1e30


def boost_groups(items: Items, boosts: Sequence[Boost]) -> dict[float, Mask]:
    """The items with each factor. One that meets several boosts has their product."""
    groups = {1.0: np.ones(len(items), bool)}
    for filter, factor in boosts:
        allowed = items.allowed(filter)
        met = np.ones(len(items), bool) if allowed is None else allowed
        divided: dict[float, Mask] = {}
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
