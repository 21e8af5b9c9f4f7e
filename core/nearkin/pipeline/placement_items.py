"""Resolves a placement's conditions, pins and boosts to items, cached per snapshot of the items.

A placement is the stored settings and rules of one place on a page. It names items by id, or by
conditions such as `brand=Acme`. Every request for it needs the same masks and rows, so they are
worked out once, and again only after the items change.
"""

from collections.abc import Sequence
from contextlib import suppress

from nearkin.arrays import Mask
from nearkin.errors import InputError
from nearkin.live.id_normalizer import IdNormalizer
from nearkin.live.items import Items
from nearkin.live.snapshot_cache import SnapshotCache
from nearkin.pipeline.boost_groups import boost_groups
from nearkin.query.conditions import parse_condition
from nearkin.query.filters import All, Filter
from nearkin.query.placement import BoostOrBury, Conditions
from nearkin.query.request import Boost

_CACHE = SnapshotCache(most=1024)


def _filter_of(items: Items, conditions: Conditions) -> Filter:
    catalog = items.attributes.catalog
    return All(tuple(parse_condition(text, catalog) for text in conditions))


def meeting(items: Items, conditions: Conditions) -> Mask:
    """The shown items that meet the conditions. `InputError` if the version cannot apply them."""

    def compute() -> Mask:
        return items.shown & items.attributes.matching(_filter_of(items, conditions))

    return _CACHE.get(items, ("meeting", conditions), compute)


def of_rule(items: Items, conditions: Conditions) -> Mask | None:
    """The items of a rule, or None if the rule is to be skipped: it matches none, or it fails."""

    def compute() -> Mask | None:
        with suppress(InputError):
            mask = meeting(items, conditions)
            if mask.any():
                return mask
        return None

    return _CACHE.get(items, ("rule", conditions), compute)


def pinned_row(items: Items, normalizer: IdNormalizer, item: str) -> int:
    """The row of a pinned item, or -1 if its id is unknown."""

    def compute() -> int:
        [normalized] = normalizer.items([item])
        return items.row(normalized)

    return _CACHE.get(items, ("row", item), compute)


def groups_by_factor(
    items: Items, rules: Sequence[BoostOrBury], own: Sequence[Boost] = ()
) -> dict[float, Mask]:
    """The `boost_groups` of a placement's boost rules together with the request's `own` boosts."""

    def compute() -> dict[float, Mask]:
        usable = (rule for rule in rules if of_rule(items, rule.conditions) is not None)
        boosts = [Boost(_filter_of(items, rule.conditions), rule.factor) for rule in usable]
        return boost_groups(items, [*boosts, *own])

    if own:  # these may differ with each request, and would crowd the cache
        return compute()
    key = tuple([(rule.conditions, rule.factor) for rule in rules])
    return _CACHE.get(items, ("groups", key), compute)
