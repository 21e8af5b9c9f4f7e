"""Applies a placement, the stored settings of one place on a page, to the pipeline of a request.

Each shelf (a kind of list, such as trending) ranks its items, with the boosts and the user's
dislikes. The fallback shelves continue the first. Then that list is arranged by the promotions,
which give some items a share of it, by the cap on items with one value of an attribute, and by
diversity. The pins, which are items at fixed positions, go in last.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Mask, Rows
from nearkin.errors import InputError
from nearkin.live.items import Items
from nearkin.live.state import ServingState
from nearkin.pipeline import placement_items
from nearkin.pipeline.placement_pins import placed_pins
from nearkin.pipeline.placement_shelves import PlacementShelves
from nearkin.pipeline.preparing import Prepared, prepare
from nearkin.pipeline.shelves import Shelves
from nearkin.query.placement import BoostOrBury, Pin, Placement, PlacementRule, Promote
from nearkin.query.request import Request
from nearkin.query.scored import Ranking
from nearkin.query.user_state import UserState
from nearkin.rules.cap import CapRule
from nearkin.rules.diversity import DiversityRule
from nearkin.rules.fallback import FallbackRule
from nearkin.rules.pin import PinRule
from nearkin.rules.promote import PromotedItems, PromoteRule
from nearkin.rules.rule import Rule


def prepare_placed(
    shelves: Shelves,
    request: Request,
    user: UserState,
    *,
    personal: bool = True,
    among: Mask | None = None,
) -> Prepared:
    """As `prepare`, with the rules of the request's placement, if it has one.

    `among` narrows the items, as a filter would.
    """
    placement = request.placement
    if placement is None:
        prepared = prepare(shelves, request, user, personal=personal)
        return prepared if among is None else prepared._replace(query=prepared.query.within(among))

    state = shelves.state
    rules = _rules_in_context(state, request, placement)
    boosts = [rule for rule in rules if isinstance(rule, BoostOrBury)]
    groups = placement_items.groups_by_factor(state.items, boosts, request.boosts)
    within = _allowed_items(state.items, placement, among)

    def prepare_shelf(request: Request) -> Prepared:
        return prepare(shelves, request, user, personal=personal, within=within, groups=groups)

    own_shelves = PlacementShelves(request, placement, prepare_shelf)
    return _PlacedList(state, placement, rules, own_shelves).prepared()


def _rules_in_context(
    state: ServingState, request: Request, placement: Placement
) -> Sequence[PlacementRule]:
    """The rules whose `when` matches the context. `segment` stands for its first column."""
    rules = placement.rules
    if not any(rule.when for rule in rules):
        return rules
    context = state.model.contexts.named_values(request.context, request.segment)
    return [rule for rule in rules if rule.applies_in(context)]


def _allowed_items(items: Items, placement: Placement, among: Mask | None) -> Mask | None:
    """The items of `among` that pass the placement's filter. None stands for all the items.

    A rule that cannot be applied is skipped, but such a filter is an error: it may be what keeps
    out items that must not be shown.
    """
    if not placement.filter:
        return among
    try:
        passing = placement_items.meeting(items, placement.filter)
    except InputError as error:
        raise InputError(f"In the filter of the placement {placement.name}: {error}") from None
    return passing if among is None else among & passing


class _Promotion(NamedTuple):
    rule: Promote
    items: Mask


def _promotions(items: Items, rules: Sequence[PlacementRule]) -> list[_Promotion]:
    """The promotions among the rules. One that matches no item is left out."""
    promotions = []
    for rule in rules:
        if isinstance(rule, Promote):
            mask = placement_items.of_rule(items, rule.conditions)
            if mask is not None:
                promotions.append(_Promotion(rule, mask))
    return promotions


class _PlacedList:
    """Joins the shelves of one request into one list, and tells which rule placed each item."""

    def __init__(
        self,
        state: ServingState,
        placement: Placement,
        rules: Sequence[PlacementRule],
        shelves: PlacementShelves,
    ) -> None:
        self._items = state.items
        self._placement = placement
        self._rules = rules
        self._shelves = shelves
        self._request = shelves.request
        self._promotions = _promotions(state.items, rules)
        self._pins = placed_pins(state, shelves, [rule for rule in rules if isinstance(rule, Pin)])
        self._pinned = np.array([pin.item for pin in self._pins.values()], np.int64)

        # The pipeline's rules record here what they do, for `explain`.
        self._added_by_fallback: dict[str, list[Rows]] = {name: [] for name in shelves.fallbacks}
        self._promotion_of_moved: dict[int, int] = {}

    def prepared(self) -> Prepared:
        """The first shelf's query and pipeline, with the placement's rules added."""
        first = self._shelves.first
        fallbacks = [
            FallbackRule(partial(self._fallback_list, name), added)
            for name, added in self._added_by_fallback.items()
        ]
        query = first.query.without(self._pinned) if self._pins else first.query
        pipeline = first.pipeline.with_rules([*fallbacks, *self._arranging_rules()])
        return first._replace(
            request=self._request, query=query, pipeline=pipeline, placed_by=self._labels_of
        )

    def _fallback_list(self, name: str, listed: Rows) -> Ranking:
        """A fallback shelf's ranking, without the items that are already listed or pinned."""
        shelf = self._shelves.fallback(name)
        if shelf is not None:
            query = shelf.query.without(np.append(listed, self._pinned))
            yield from shelf.pipeline.ranking(query)

    def _arranging_rules(self) -> list[Rule]:
        """The cap, diversity and pins. With promotions, one rule applies the first two as well."""
        cap = self._cap()
        diversity = DiversityRule(self._request.diversity) if self._request.diversity else None
        pins = {place: pin.item for place, pin in self._pins.items()}
        rules: list[Rule]
        if self._promotions:
            promoted = [
                PromotedItems(items, rule.share, partial(self._promoted_list, items))
                for rule, items in self._promotions
            ]
            rules = [PromoteRule(promoted, pins, cap, diversity, self._promotion_of_moved)]
        else:
            rules = [rule for rule in (cap, diversity) if rule is not None]
        if pins:
            rules.append(PinRule(pins))
        return rules

    def _cap(self) -> CapRule | None:
        """The cap, if any. A missing attribute skips the placement's cap, but fails a request's."""
        cap = self._request.cap
        attributes = self._items.attributes
        if cap is None:
            return None
        if cap != self._placement.cap:
            attributes.require(cap.attribute)
        elif cap.attribute not in attributes.names:
            return None
        return CapRule(attributes, cap, self._pinned if self._pins else None)

    def _promoted_list(self, promoted: Mask) -> Ranking:
        """The promoted items of each shelf, in its first stage's order, so no ranker runs again."""
        for shelf in self._shelves:
            query = shelf.query.within(promoted).without(self._pinned)
            yield from replace(shelf.pipeline, ranker=None).ranking(query)

    def _labels_of(self, item: int) -> tuple[str, ...]:
        """For `explain`: the labels of the rules that placed this item in the finished list."""
        for pin in self._pins.values():
            if item == pin.item:
                return (pin.label,)
        boosts = self._boost_labels(item)
        if item in self._promotion_of_moved:
            promotion = self._promotions[self._promotion_of_moved[item]]
            return (promotion.rule.label, *boosts)
        fallback = self._fallback_of(item)
        return (*boosts, f"fallback {fallback}") if fallback else tuple(boosts)

    def _boost_labels(self, item: int) -> list[str]:
        labels = []
        for rule in self._rules:
            if isinstance(rule, BoostOrBury):
                boosted = placement_items.of_rule(self._items, rule.conditions)
                if boosted is not None and boosted[item]:
                    labels.append(rule.label)
        return labels

    def _fallback_of(self, item: int) -> str:
        """The fallback shelf that gave this item, or "" if the request's own shelf did."""
        for name, added in self._added_by_fallback.items():
            if any(item in block for block in added):
                return name
        return self._shelves.substitute
