"""Synonyms for text search: words and phrases that a query treats as equivalent."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self, TypeAlias

from nearkin.errors import InputError, echo
from nearkin.text.tokens import word_term, words_of

Phrase: TypeAlias = tuple[str, ...]  # its words


class Equivalent(NamedTuple):
    """Another way to write some adjacent words of a query."""

    start: int
    end: int
    phrase: Phrase


@dataclass(frozen=True, eq=False)
class Synonyms:
    others: Mapping[tuple[int, ...], Sequence[Phrase]] = field(default_factory=dict)  # by terms
    longest: int = 0  # the most words in a phrase

    @classmethod
    def of(cls, groups: Iterable[Iterable[str]]) -> Self:
        """Each entry of a group, such as `["sofa", "couch"]`, stands for all the others."""
        others: dict[tuple[int, ...], list[Phrase]] = {}
        for group in groups:
            entries = [group] if isinstance(group, str) else list(group)
            phrases = [tuple(words_of(entry)) for entry in entries]
            if len(phrases) < 2 or not all(phrases):
                raise InputError(
                    f"A group of synonyms needs two or more entries, each with a word; got "
                    f'{echo(group)}. Write it as ["sofa", "couch"].'
                )
            for phrase in phrases:
                known = others.setdefault(tuple(map(word_term, phrase)), [])
                known += (other for other in phrases if other != phrase and other not in known)
        return cls(others, max(map(len, others), default=0))

    def within(self, words: Sequence[str]) -> Iterator[Equivalent]:
        terms = tuple(map(word_term, words)) if self.others else ()
        for start in range(len(terms)):
            for end in range(start + 1, min(start + self.longest, len(terms)) + 1):
                for phrase in self.others.get(terms[start:end], ()):
                    yield Equivalent(start, end, phrase)


NO_SYNONYMS = Synonyms()

# Units of measure, which count as synonyms only after a number.
UNITS = Synonyms.of(
    [
        ["in", "inch"],
        ["ft", "foot", "feet"],
        ["lb", "lbs", "pound"],
        ["oz", "ounce"],
        ["gal", "gallon"],
        ["qt", "quart"],
        ["mm", "millimeter", "millimetre"],
        ["cm", "centimeter", "centimetre"],
        ["m", "meter", "metre"],
        ["g", "gram"],
        ["kg", "kilo", "kilogram"],
        ["ml", "milliliter", "millilitre"],
        ["l", "liter", "litre"],
        ["v", "volt"],
        ["w", "watt"],
        ["pc", "pcs", "piece"],
        ["pk", "pack"],
    ]
)
