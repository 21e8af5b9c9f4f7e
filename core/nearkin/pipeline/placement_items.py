"""Resolves a placement's conditions, pins and boosts to items, cached per snapshot of the items."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from nearkin.arrays import Mask
from nearkin.errors import InputError
from nearkin.live.id_normalizer import IdNormalizer
from nearkin.live.items import Items
from nearkin.pipeline.boost_groups import boost_groups
from nearkin.query.conditions import parse_condition
from nearkin.query.filters import All, Filter
from nearkin.query.placement import BoostOrBury, Conditions
from nearkin.query.request import Boost

T = TypeVar("T")

_MOST_REMEMBERED = 1024  # answers for one snapshot
_REMEMBERED: WeakKeyDictionary[Items, dict[Hashable, Any]] = WeakKeyDictionary()


def filter_of(items: Items, conditions: Conditions) -> Filter:
    catalog = items.attributes.catalog
    return All(tuple(parse_condition(text, catalog) for text in conditions))


def meeting(items: Items, conditions: Conditions) -> Mask:
    """The shown items that meet the conditions. `InputError` if the version cannot apply them."""

    def compute() -> Mask:
        return items.shown & items.attributes.matching(filter_of(items, conditions))

    return _remembered(items, ("meeting", conditions), compute)


def of_rule(items: Items, conditions: Conditions) -> Mask | None:
    """Like `meeting`, but None if no item matches or it fails. Such a rule is skipped."""

    def compute() -> Mask | None:
        with suppress(InputError):
            mask = meeting(items, conditions)
            if mask.any():
                return mask
        return None

    return _remembered(items, ("rule", conditions), compute)


def pinned_row(items: Items, spelling: IdNormalizer, item: str) -> int:
    """The row of a pinned item, or -1 if its id is unknown."""
    return _remembered(items, ("row", item), lambda: items.row(*spelling.items([item])))


def groups_by_factor(
    items: Items, rules: Sequence[BoostOrBury], own: Sequence[Boost] = ()
) -> dict[float, Mask]:
    """The `boost_groups` of a placement's boost rules together with the request's `own` boosts."""

    def compute() -> dict[float, Mask]:
        usable = (rule for rule in rules if of_rule(items, rule.conditions) is not None)
        boosts = [Boost(filter_of(items, rule.conditions), rule.factor) for rule in usable]
        return boost_groups(items, [*boosts, *own])

    if own:
        return compute()
    key = tuple([(rule.conditions, rule.factor) for rule in rules])
    return _remembered(items, ("groups", key), compute)


def _remembered(items: Items, key: Hashable, compute: Callable[[], T]) -> T:
    try:
        answer: T = _REMEMBERED[items][key]
    except KeyError:
        answer = compute()
        known = _REMEMBERED.setdefault(items, {})
        if len(known) >= _MOST_REMEMBERED:
            known.clear()
        known[key] = answer
    return answer
