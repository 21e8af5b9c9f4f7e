"""Checks placements against a version: its shelves, its attributes and its items.

A placement is the stored settings and rules of one place on a page. `parsing.py` finds the mistakes
that the file shows by itself. This finds the rest, such as a filter on an attribute that the
trained model lacks, or a shelf (a kind of list) that its data cannot give.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from nearkin.errors import InputError
from nearkin.pipeline import placement_items
from nearkin.pipeline.placement_shelves import shelf_named
from nearkin.pipeline.recommender import Recommender
from nearkin.placements.mistakes import Mistake, Place, PlacementsError
from nearkin.placements.parsing import read_contents, running_together
from nearkin.query.placement import BoostOrBury, Conditions, Pin, Placement, PlacementRule, Promote
from nearkin.query.request import Request


class Findings(NamedTuple):
    mistakes: list[Mistake]  # for which the placements are refused
    warnings: list[Mistake]  # about what has no effect for now
    lacking: list[Mistake]  # the mistakes and warnings that come from what the version lacks

    def in_words(self) -> list[str]:
        """All findings as text. In placements that are already stored, a mistake only warns."""
        return [str(finding) for finding in (*self.mistakes, *self.warnings)]


def examine(text: str, recommender: Recommender) -> Findings:
    """All that is wrong in the placements' TOML, by itself or for this version."""
    try:
        contents = read_contents(text)
    except PlacementsError as error:
        return Findings(list(error.mistakes), [], [])
    findings = Findings(contents.mistakes, [], [])
    for name, placement in contents.by_name.items():
        _Examination(placement, recommender, findings).run(contents.rule_places[name])
    return findings


def require_sound(text: str, recommender: Recommender) -> list[Mistake]:
    """Return the warnings, or raise `PlacementsError` if there is any mistake."""
    findings = examine(text, recommender)
    if findings.mistakes:
        raise PlacementsError(findings.mistakes)
    return findings.warnings


class _Examination:
    """Checks one placement, and adds what it finds to `findings`."""

    def __init__(self, placement: Placement, recommender: Recommender, findings: Findings) -> None:
        self._placement = placement
        self._recommender = recommender
        self._items = recommender.items
        self._findings = findings
        self._place: Place = "placements", placement.name

    def run(self, rule_places: Sequence[Place]) -> None:
        placement = self._placement
        self._check_shelves()
        if placement.filter:
            self._check_conditions((*self._place, "filter"), placement.filter)
        for key, attribute in self._named_attributes():
            self._attempt((*self._place, key), partial(self._items.attributes.require, attribute))
        self._check_rules(rule_places)

    def _check_rules(self, rule_places: Sequence[Place]) -> None:
        now = time.time()
        running = {
            place: rule
            for place, rule in zip(rule_places, self._placement.rules, strict=True)
            if rule.end > now  # a rule that has ended is not checked
        }
        for place, rule in running.items():
            self._check_rule(place, rule)
        self._check_boosts([rule for rule in running.values() if isinstance(rule, BoostOrBury)])
        for place in rule_places:
            if place not in running:
                self._warn(
                    (*place, "until"), "This rule has ended. Remove it, or correct the date."
                )

    def _named_attributes(self) -> Iterator[tuple[str, str]]:
        """Each attribute that the settings name, after the key that names it."""
        for attribute in self._placement.attributes:
            yield "attributes", attribute
        if self._placement.cap:
            yield "cap", self._placement.cap[0]

    def _check_shelves(self) -> None:
        """A shelf that the version cannot make is only a warning, if it can make another."""
        shelves = [("shelf", self._placement.shelf)]
        shelves += [("fallback", name) for name in self._placement.fallback]
        refusals = []
        for key, name in shelves:
            try:
                self._recommender.check(Request(shelf=shelf_named(name), history=["any"]))
            except InputError as error:
                refusals.append(Mistake((*self._place, key), str(error)))
        self._findings.lacking.extend(refusals)
        if len(refusals) == len(shelves):
            self._findings.mistakes.extend(refusals)
            return
        for place, message in refusals:
            self._warn(place, f"{message} Until then the placement's other shelves fill it.")

    def _check_rule(self, place: Place, rule: PlacementRule) -> None:
        if isinstance(rule, Pin):
            self._check_pin(place, rule)
        elif isinstance(rule, Promote):
            self._check_conditions((*place, "promote"), rule.conditions)
        elif isinstance(rule, BoostOrBury):
            self._check_conditions((*place, "boost"), rule.conditions)

    def _check_pin(self, place: Place, pin: Pin) -> None:
        row = placement_items.pinned_row(self._items, self._recommender.id_normalizer, pin.item)
        item = repr(pin.item[:80])
        allowed = placement_items.of_rule(self._items, self._placement.filter)
        if row < 0:
            self._warn(
                (*place, "pin"),
                f"The model does not know the item {item}, so the pin does nothing. Check the id, "
                "or upsert the item.",
            )
        elif not self._items.shown[row]:
            self._warn((*place, "pin"), f"The item {item} is hidden, so the pin does nothing.")
        elif allowed is not None and not allowed[row]:
            self._warn((*place, "pin"), f"The placement's filter keeps the item {item} out.")
        k = self._placement.k or Request.k
        if pin.position > k:
            self._warn(
                (*place, "position"),
                f"The list has {k} items, so only a later page shows this pin.",
            )

    def _check_conditions(self, place: Place, conditions: Conditions) -> None:
        is_sound = self._attempt(place, partial(placement_items.meeting, self._items, conditions))
        if is_sound and placement_items.of_rule(self._items, conditions) is None:
            written = " and ".join(conditions)[:200]
            self._warn(place, f"No item on offer meets {written!r}. Check its spelling and case.")

    def _check_boosts(self, boosts: Sequence[BoostOrBury]) -> None:
        """Each different factor costs a search, so their number has a limit."""
        for running in running_together(boosts):
            grouping = partial(placement_items.groups_by_factor, self._items, running)
            if not self._attempt((*self._place, "rules"), grouping):
                return

    def _attempt(self, place: Place, check: Callable[[], object]) -> bool:
        """Run a check, record its `InputError` as a mistake, and return whether it passed."""
        try:
            check()
        except InputError as error:
            mistake = Mistake(place, str(error))
            self._findings.mistakes.append(mistake)
            self._findings.lacking.append(mistake)
            return False
        return True

    def _warn(self, place: Place, message: str) -> None:
        self._findings.warnings.append(Mistake(place, message))
