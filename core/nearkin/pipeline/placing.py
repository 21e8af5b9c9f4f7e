"""From a request with a placement to the query and the pipeline that answer it.

Each shelf ranks its items, with the boosts and the user's dislikes. The fallback shelves continue
the first. Then the promotions, the cap and diversity arrange that list, and the pins go in last.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from nearkin.arrays import Mask, Rows
from nearkin.data.context import normalized, with_normalized_names
from nearkin.errors import InputError
from nearkin.live.id_normalizer import IdNormalizer
from nearkin.pipeline import placement_items
from nearkin.pipeline.preparing import Prepared, prepare
from nearkin.pipeline.shelves import Shelves
from nearkin.query.placement import FOR_YOU, BoostOrBury, Pin, Placement, PlacementRule, Promote
from nearkin.query.request import Request
from nearkin.query.scored import Ranking
from nearkin.query.shelf import Shelf
from nearkin.query.user_state import UserState
from nearkin.rules.cap import CapRule
from nearkin.rules.diversity import DiversityRule
from nearkin.rules.fallback import FallbackRule
from nearkin.rules.pin import PinRule
from nearkin.rules.promote import PromotedItems, PromoteRule
from nearkin.rules.rule import Rule

# For these shelves, the request's `history` names the items that the list is about.
_ABOUT_HISTORY = Shelf.TOGETHER, Shelf.SIMILAR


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
    if request.placement is None:
        prepared = prepare(shelves, request, user, personal=personal)
        return prepared if among is None else prepared._replace(query=prepared.query.within(among))
    return _Placing(shelves, request, request.placement, user, personal, among).prepared()


def shelf_named(name: str) -> Shelf | None:
    return None if name == FOR_YOU else Shelf(name)


class _Placing:
    """Builds the query and the pipeline of one request that has a placement.

    The constructor resolves the rules to items and prepares the first shelf. Fallback shelves are
    prepared only when they are needed. A shelf cannot be made if preparing it raises `InputError`.
    """

    def __init__(
        self,
        shelves: Shelves,
        request: Request,
        placement: Placement,
        user: UserState,
        personal: bool,
        among: Mask | None,
    ) -> None:
        self._shelves = shelves
        self._items = shelves.state.items
        self._request = request
        self._placement = placement
        self._user = user
        self._personal = personal
        self._is_search = bool(request.query.strip()) and not request.shelf

        rules = self._rules_in_context()
        self._boosts = [rule for rule in rules if isinstance(rule, BoostOrBury)]
        self._promotions = self._with_items([rule for rule in rules if isinstance(rule, Promote)])
        self._groups = placement_items.groups_by_factor(self._items, self._boosts, request.boosts)
        self._within = self._filter_mask()
        if among is not None:
            self._within = among if self._within is None else among & self._within

        self._later_shelves = list(placement.fallback if request.candidates is None else ())
        self._made_fallbacks: dict[str, Prepared | None] = {}
        self._substitute_shelf = ""  # the fallback that leads, if the request's cannot be made
        self._first = self._first_shelf()
        self._pins = self._placed_pins([rule for rule in rules if isinstance(rule, Pin)])
        self._pinned = np.array([item for item, _ in self._pins.values()], np.int64)

        # What the rules did, for `explain`.
        self._added: dict[str, list[Rows]] = {name: [] for name in self._later_shelves}
        self._moved: dict[int, int] = {}

    def prepared(self) -> Prepared:
        """The first shelf's query and pipeline, with the placement's rules added."""
        first = self._first
        fallbacks = [
            FallbackRule(partial(self._fallback_list, name), added)
            for name, added in self._added.items()
        ]
        query = first.query.without(self._pinned) if self._pins else first.query
        pipeline = first.pipeline.with_rules([*fallbacks, *self._arranging_rules()])
        return first._replace(
            request=self._request, query=query, pipeline=pipeline, placed_by=self._labels_of
        )

    def _rules_in_context(self) -> Sequence[PlacementRule]:
        """The rules whose `when` matches the context. `segment` stands for its first column."""
        rules = self._placement.rules
        if not any(rule.when for rule in rules):
            return rules
        given = with_normalized_names(self._request.context)
        columns = self._shelves.state.model.contexts.columns
        if columns:
            given.setdefault(columns[0].name, self._request.segment)
        context = {name: normalized(value) for name, value in given.items()}
        return [rule for rule in rules if rule.applies_in(context)]

    def _with_items(self, rules: Sequence[Promote]) -> list[tuple[Promote, Mask]]:
        """Each promotion with the mask of its items. One that matches no item is left out."""
        masks = [placement_items.of_rule(self._items, rule.conditions) for rule in rules]
        return [(rule, mask) for rule, mask in zip(rules, masks, strict=True) if mask is not None]

    def _filter_mask(self) -> Mask | None:
        """The items that pass the placement's filter, or None if it has none.

        A rule that cannot be applied is skipped, but such a filter is an error: it may be what
        keeps out items that must not be shown.
        """
        if not self._placement.filter:
            return None
        try:
            return placement_items.meeting(self._items, self._placement.filter)
        except InputError as error:
            name = self._placement.name
            raise InputError(f"In the filter of the placement {name}: {error}") from None

    def _first_shelf(self) -> Prepared:
        """The request's own shelf, or else the first fallback shelf that can be made."""
        try:
            return self._shelf(self._request)
        except InputError:
            while self._later_shelves:
                self._substitute_shelf = self._later_shelves.pop(0)
                prepared = self._fallback_shelf(self._substitute_shelf)
                if prepared is not None:
                    return prepared
            raise

    def _shelf(self, request: Request) -> Prepared:
        """Prepare one shelf without the cap and diversity, which apply later to the whole list."""
        if request.cap or request.diversity:
            request = replace(request, cap=None, diversity=0.0)
        return prepare(
            self._shelves,
            request,
            self._user,
            personal=self._personal,
            within=self._within,
            groups=self._groups,
        )

    def _fallback_shelf(self, name: str) -> Prepared | None:
        """Prepare a fallback shelf, once. None if it cannot be made.

        The items that the request is about, such as the product of a product page, stay out of it.
        """
        if name not in self._made_fallbacks:
            request = replace(self._request, query="") if self._is_search else self._request
            subject = request.history if request.shelf in _ABOUT_HISTORY else ()
            request = replace(
                request, shelf=shelf_named(name), exclude=[*request.exclude, *subject]
            )
            self._made_fallbacks[name] = None
            with suppress(InputError):
                self._made_fallbacks[name] = self._shelf(request)
        return self._made_fallbacks[name]

    def _fallback_list(self, name: str, listed: Rows) -> Ranking:
        """A fallback shelf's ranking, without the items that are already listed or pinned."""
        shelf = self._fallback_shelf(name)
        if shelf is not None:
            yield from shelf.pipeline.ranking(shelf.query.without(np.append(listed, self._pinned)))

    def _placed_pins(self, pins: Sequence[Pin]) -> dict[int, tuple[int, Pin]]:
        """The item and the rule at each place, from 0. A later pin gives way to an earlier one."""
        if not pins:
            return {}
        eligible = self._first.query.eligible
        is_new_shelf = (self._substitute_shelf or self._request.shelf) == Shelf.NEW
        if is_new_shelf and not self._request.query:  # a pin need not be a new arrival
            any_unseen = replace(self._request, shelf=None, include_seen=False)
            eligible = eligible | self._shelf(any_unseen).query.eligible
        normalizer = IdNormalizer(self._shelves.state.model.graph)
        items = [placement_items.pinned_row(self._items, normalizer, pin.item) for pin in pins]
        if self._is_search:
            eligible = self._found_among([item for item in items if item >= 0])
        placed: dict[int, tuple[int, Pin]] = {}
        taken = set()
        for pin, item in zip(pins, items, strict=True):
            if item < 0 or not eligible[item] or item in taken:
                continue
            place = pin.position - 1
            while place in placed:
                place += 1
            placed[place] = item, pin
            taken.add(item)
        return placed

    def _found_among(self, items: list[int]) -> Mask:
        """A mask of those of these items that the search finds and that are eligible."""
        wanted = np.zeros(len(self._items), bool)
        wanted[items] = True
        query = self._first.query.within(wanted)
        found = np.zeros_like(wanted)
        found[self._first.pipeline.first_stage.retrieve(query, len(items) or 1).items] = True
        return found

    def _arranging_rules(self) -> list[Rule]:
        """The cap, diversity and pins. With promotions, one rule applies the first two as well."""
        cap = self._cap()
        diversity = DiversityRule(self._request.diversity) if self._request.diversity else None
        pins = {place: item for place, (item, _) in self._pins.items()}
        rules: list[Rule] = [rule for rule in (cap, diversity) if rule is not None]
        if self._promotions:
            promotions = [
                PromotedItems(mask, rule.share, partial(self._promoted_list, mask))
                for rule, mask in self._promotions
            ]
            rules = [PromoteRule(promotions, pins, cap, diversity, self._moved)]
        return [*rules, PinRule(pins)] if pins else rules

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
        for shelf in self._each_shelf():
            query = shelf.query.within(promoted).without(self._pinned)
            yield from replace(shelf.pipeline, ranker=None).ranking(query)

    def _each_shelf(self) -> Iterator[Prepared]:
        yield self._first
        for name in self._later_shelves:
            shelf = self._fallback_shelf(name)
            if shelf is not None:
                yield shelf

    def _labels_of(self, item: int) -> tuple[str, ...]:
        """For `explain`: the labels of the rules that placed this item in the finished list."""
        for pinned, pin in self._pins.values():
            if item == pinned:
                return (pin.label,)
        labels = []
        if item in self._moved:
            promotion, _ = self._promotions[self._moved[item]]
            labels.append(promotion.label)
        for boost in self._boosts:
            mask = placement_items.of_rule(self._items, boost.conditions)
            if mask is not None and mask[item]:
                labels.append(boost.label)
        fallback = "" if item in self._moved else self._fallback_of(item)
        return (*labels, f"fallback {fallback}") if fallback else tuple(labels)

    def _fallback_of(self, item: int) -> str:
        """The fallback shelf that gave this item, or "" if the request's own shelf did."""
        for name, added in self._added.items():
            if any(item in block for block in added):
                return name
        return self._substitute_shelf
