"""Converts between a placement's TOML table and the text fields of the console's form.

A placement is a named place on a shop's page, with settings for its lists, and rules that pin,
promote or boost items. Nothing is validated here: `placement_editor.py` has core check the table,
and `by_field` puts each mistake beside its field.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, NamedTuple, Self

from nearkin.errors import InputError
from nearkin.placements.mistakes import Mistake
from nearkin.placements.parsing import MOST_RULES
from nearkin_server.console.request_form import context_of, parts_of

Table = Mapping[str, Any]


def _number(text: str) -> int | float | str:
    """Text that is no number stays text, so that the placements' own check reports it."""
    for kind in int, float:
        try:
            return kind(text)
        except ValueError:
            continue
    return text


def _truth(text: str) -> bool:
    return text == "true"


def _context(text: str) -> dict[str, Any] | str:
    try:
        context = context_of(text)
    except InputError:
        return text
    return {name: value.split("|") if "|" in value else value for name, value in context.items()}


# How the text of each field is read.
_Readers = Mapping[str, Callable[[str], Any]]
_SETTINGS: _Readers = {
    "shelf": str,
    "k": _number,
    "filter": parts_of,
    "cap": str,
    "diversity": _number,
    "include_seen": _truth,
    "attributes": parts_of,
    "fallback": parts_of,
}
_NEEDED: Mapping[str, _Readers] = {  # by each kind of rule
    "pin": {"pin": str, "position": _number},
    "promote": {"promote": parts_of, "share": _number},
    "boost": {"boost": parts_of, "factor": _number},
}
_ANY_RULE: _Readers = {"from": str, "until": str, "when": _context, "name": str}
# What the fields of a newly added rule hold.
_FIRST_VALUES = {"pin": {"position": "1"}, "promote": {"share": "0.25"}, "boost": {"factor": "2"}}
KINDS = tuple(_NEEDED)


class RuleFields(NamedTuple):
    kind: str
    texts: dict[str, str]
    origin: int | None = None  # its place among the stored rules


@dataclass
class PlacementForm:
    name: str = ""
    was: str = ""  # the placement's `fingerprint` when the form was opened; empty for a new one
    texts: dict[str, str] = field(default_factory=dict)
    rules: list[RuleFields] = field(default_factory=list)

    @classmethod
    def of_table(cls, name: str, table: Table) -> Self:
        rules = []
        for place, rule in enumerate(table.get("rules", [])):
            kind = next(kind for kind in KINDS if kind in rule)
            rules.append(RuleFields(kind, _texts(rule), place))
        return cls(name, fingerprint(table), _texts(table), rules)

    @classmethod
    def of_fields(cls, fields: Mapping[str, str]) -> Self:
        """A rule's fields are named such as `rule0-position`."""
        rules = []
        for number in range(MOST_RULES + 1):
            prefix = f"rule{number}-"
            kind = fields.get(f"{prefix}kind", "")
            if kind not in _NEEDED:
                break
            keys = *_NEEDED[kind], *_ANY_RULE
            texts = {key: fields.get(prefix + key, "").strip() for key in keys}
            origin = _number(fields.get(f"{prefix}origin", ""))
            rules.append(RuleFields(kind, texts, origin if isinstance(origin, int) else None))
        texts = {key: fields.get(key, "").strip() for key in _SETTINGS}
        return cls(fields.get("name", "").strip(), fields.get("was", ""), texts, rules)

    def add_rule(self, kind: str) -> None:
        self.rules.append(RuleFields(kind, dict(_FIRST_VALUES[kind])))

    def drop_rule(self, number: str) -> None:
        """Remove the rule whose button sent this number, if any did."""
        self.rules = [rule for place, rule in enumerate(self.rules) if str(place) != number]

    def as_table(self, stored: Table) -> dict[str, Any]:
        """A field that was left alone keeps its `stored` value, however that was written."""
        table = _values(self.texts, _SETTINGS, stored)
        stored_rules = dict(enumerate(stored.get("rules", [])))
        for rule in self.rules:
            readers = {**_NEEDED[rule.kind], **_ANY_RULE}
            earlier = {} if rule.origin is None else stored_rules.get(rule.origin, {})
            # A needed field that is left empty is kept, so that the check names it.
            blank = dict.fromkeys(_NEEDED[rule.kind], "")
            table.setdefault("rules", []).append(blank | _values(rule.texts, readers, earlier))
        return table

    def by_field(self, mistakes: Sequence[Mistake]) -> dict[str, str]:
        """The messages by the name of their field. Those without a field are under no name."""
        messages: dict[str, list[str]] = {}
        for mistake in mistakes:
            name = self._field_at(mistake)
            messages.setdefault(name, []).append(mistake.message if name else str(mistake))
        return {name: " ".join(own) for name, own in messages.items()}

    def _field_at(self, mistake: Mistake) -> str:
        match mistake.place:
            case ("placements", self.name):
                return "name"
            case ("placements", self.name, "rules", int(number), str(key)):
                return f"rule{number}-{key}"
            case ("placements", self.name, str(key)) if key in _SETTINGS:
                return key
        return ""


def fingerprint(table: Table | None) -> str:
    """Tells one state of a placement from another. Empty if there is no such placement."""
    return "" if table is None else hashlib.sha256(repr(table).encode()).hexdigest()[:16]


def text_of(value: Any) -> str:
    match value:
        case bool():
            return str(value).lower()
        case date():
            return value.isoformat()
        case list():
            return "; ".join(map(text_of, value))
        case dict():
            return "; ".join(f"{name}={_alternatives(one)}" for name, one in value.items())
    return str(value)


def _alternatives(value: Any) -> str:
    return "|".join(map(text_of, value)) if isinstance(value, list) else text_of(value)


def _texts(table: Table) -> dict[str, str]:
    return {key: text_of(value) for key, value in table.items() if key != "rules"}


def _values(texts: Mapping[str, str], readers: _Readers, stored: Table) -> dict[str, Any]:
    values = {}
    for key, read in readers.items():
        text = texts.get(key, "")
        if key in stored and text_of(stored[key]).strip() == text:
            values[key] = stored[key]
        elif text:
            values[key] = read(text)
    return values
