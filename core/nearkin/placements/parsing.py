"""Parses the TOML of a model's placements, and collects all its mistakes, not only the first.

A placement is a named place on a page, with the request settings and the merchandising rules of its
list. A rule pins an item to a position, promotes matching items to a share of the list, or boosts
their scores by a factor. The same file holds the synonyms for search.

Mistakes that show only against a trained version are not looked for here. A `Place` is the path of
keys to a value in the file.
"""

import math
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from nearkin.errors import InputError, suggest
from nearkin.placements import values
from nearkin.placements.mistakes import Mistake, Place, PlacementsError
from nearkin.query.placement import BoostOrBury, Pin, Placement, PlacementRule, Promote
from nearkin.text.synonyms import NO_SYNONYMS, Synonyms

R = TypeVar("R", bound=PlacementRule)
# For each key that a table may have, a function that parses its value or raises `InputError`.
Readers = Mapping[str, Callable[[Any], Any]]

LARGEST_FILE = 1 << 18  # characters; each worker reads it with the model's state
MOST_RULES = 100  # of one placement
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_ROUNDING = 1e-9  # by which shares may add up to more than 1


def _toml_table(given: Any) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise InputError("It must be a table. Write its name in brackets, as in [placements.home].")
    return given


def _tables(given: Any) -> list[dict[str, Any]]:
    if not (isinstance(given, list) and all(isinstance(one, dict) for one in given)):
        raise InputError("It must be a list of tables. Begin each with [[placements.NAME.rules]].")
    if len(given) > MOST_RULES:
        raise InputError(f"There are over {MOST_RULES} rules. Remove those that have ended.")
    return given


_FILE: Readers = {"placements": _toml_table, "search": _toml_table}
_SEARCH: Readers = {"synonyms": values.synonyms}
_PLACEMENT: Readers = {
    "shelf": values.shelf,
    "k": values.k,
    "filter": values.conditions,
    "cap": values.cap,
    "diversity": values.diversity,
    "include_seen": values.truth,
    "attributes": values.names,
    "fallback": values.shelves,
    "rules": _tables,
}
_ANY_RULE: Readers = {
    "name": values.label,
    "from": values.start,
    "until": values.end,
    "when": values.context,
}
_KINDS: Mapping[str, Readers] = {  # a rule needs both keys of its kind
    "pin": {"pin": values.item, "position": values.position},
    "promote": {"promote": values.some_conditions, "share": values.share},
    "boost": {"boost": values.some_conditions, "factor": values.factor},
}
_EXAMPLES = {"position": "position = 1", "share": "share = 0.25", "factor": "factor = 2"}


class Contents(NamedTuple):
    tables: dict[str, Any]  # as the file has them
    by_name: dict[str, Placement]
    synonyms: Synonyms
    # For each placement, where the file has each of its rules. A rule with a mistake is left out.
    rule_places: dict[str, list[Place]]
    mistakes: list[Mistake]


def read_contents(text: str) -> Contents:
    """Parse all that is valid, and list the mistakes. Raises only for bad TOML or a huge file."""
    tables = _load_toml(text)
    contents = Contents(tables, {}, NO_SYNONYMS, {}, [])
    parser = _PlacementsParser(contents)
    top = parser.parse_table((), tables, _FILE)
    for name, table in top.get("placements", {}).items():
        parser.add_placement(name, table)
    search = parser.parse_table(("search",), top.get("search", {}), _SEARCH)
    return contents._replace(synonyms=search.get("synonyms", NO_SYNONYMS))


def running_together(rules: Sequence[R]) -> Iterator[list[R]]:
    """For each rule, the rules that apply at its start time, in one of its contexts."""
    for rule in rules:
        context = {name: min(allowed) for name, allowed in rule.when.items()}
        yield [other for other in rules if other.runs_at(rule.start) and other.applies_in(context)]


def _load_toml(text: str) -> dict[str, Any]:
    if len(text) > LARGEST_FILE:
        cause = f"The file has over {LARGEST_FILE:,} characters. Remove the rules that have ended."
        raise PlacementsError([Mistake((), cause)])
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        cause = f"The file is not valid TOML: {error}. Correct it there."
        raise PlacementsError([Mistake((), cause)]) from None


class _PlacementsParser:
    """Fills a `Contents` with the placements and the mistakes that it finds."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents

    def parse_table(
        self, place: Place, table: Mapping[str, Any], readers: Readers
    ) -> dict[str, Any]:
        """Parse a table's values. An unknown key or a bad value is left out, as a mistake."""
        read = {}
        for key, given in table.items():
            try:
                if key not in readers:
                    raise InputError(f"There is no such key here. {suggest(key, readers)}")
                read[key] = readers[key](given)
            except InputError as error:
                self._add_mistake((*place, key), str(error))
        return read

    def add_placement(self, name: str, table: Any) -> None:
        place = "placements", name
        if not _NAME.fullmatch(name):
            self._add_mistake(place, "It cannot be a name. Use up to 64 letters, digits, - and _.")
            return
        try:
            settings = self.parse_table(place, _toml_table(table), _PLACEMENT)
        except InputError as error:
            self._add_mistake(place, str(error))
            settings = {}
        rules: dict[Place, PlacementRule] = {}
        for number, given in enumerate(settings.pop("rules", [])):
            rule_place = *place, "rules", number
            rule = self._rule(rule_place, given)
            if rule is not None:
                rules[rule_place] = rule
        self._check_shares(rules)
        self._contents.by_name[name] = Placement(name=name, rules=tuple(rules.values()), **settings)
        self._contents.rule_places[name] = list(rules)

    def _rule(self, place: Place, table: Mapping[str, Any]) -> PlacementRule | None:
        kinds = [kind for kind in _KINDS if kind in table]
        if len(kinds) != 1:
            self._report_unclear_kind(place, table, kinds)
            return None
        [kind] = kinds
        read = self.parse_table(place, table, {**_KINDS[kind], **_ANY_RULE})
        for key in _KINDS[kind].keys() - table.keys():
            self._add_mistake((*place, key), f"It is missing. Add a line such as {_EXAMPLES[key]}.")
        if read.get("from", -math.inf) >= read.get("until", math.inf):
            self._add_mistake(
                (*place, "until"), "The rule would end before it starts. Give a later time."
            )
        is_complete = all(key in read for key in _KINDS[kind])
        return _build_rule(kind, read) if is_complete else None

    def _report_unclear_kind(
        self, place: Place, table: Mapping[str, Any], kinds: list[str]
    ) -> None:
        if kinds:
            self._add_mistake(place, f"It has {' and '.join(kinds)}. Make a rule of each.")
        elif "bury" in table:
            self._add_mistake(
                (*place, "bury"), "There is no such key. Use boost, with a factor below 1."
            )
        else:
            every_key = {key: read for kind in _KINDS.values() for key, read in kind.items()}
            self.parse_table(place, table, {**every_key, **_ANY_RULE})
            self._add_mistake(place, "It does nothing. Give it one of pin, promote and boost.")

    def _check_shares(self, rules: Mapping[Place, PlacementRule]) -> None:
        """Promotions that apply together may not claim more than the whole list."""
        promotions = {place: rule for place, rule in rules.items() if isinstance(rule, Promote)}
        together = running_together(list(promotions.values()))
        by_place = dict(zip(promotions, together, strict=True))
        for place, running in reversed(by_place.items()):  # the last such rule gets the blame
            total = sum(rule.share for rule in running)
            if total > 1 + _ROUNDING:
                self._add_mistake(
                    (*place, "share"),
                    f"The shares that apply together add up to {total:g}, which is more than the "
                    "whole list. Lower them, or give the rules different dates.",
                )
                return

    def _add_mistake(self, place: Place, message: str) -> None:
        self._contents.mistakes.append(Mistake(place, message))


def _build_rule(kind: str, read: Mapping[str, Any]) -> PlacementRule:
    subject = read[kind] if kind == "pin" else " and ".join(read[kind])
    verb = "bury" if read.get("factor", 1) < 1 else kind
    common = {
        "label": read.get("name", f"{verb} {subject}"),
        "start": read.get("from", -math.inf),
        "end": read.get("until", math.inf),
        "when": read.get("when", {}),
    }
    if kind == "pin":
        return Pin(item=read["pin"], position=read["position"], **common)
    if kind == "promote":
        return Promote(conditions=read["promote"], share=read["share"], **common)
    return BoostOrBury(conditions=read["boost"], factor=read["factor"], **common)
