"""Synonyms for text search: words and phrases that a query treats as equivalent."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self, TypeAlias

from nearkin.errors import InputError, echo
from nearkin.text.tokens import word_term, words_of

Phrase: TypeAlias = tuple[str, ...]  # its words


class Equivalent(NamedTuple):
    """Another way to write a query's `words[start:end]`."""

    start: int
    end: int
    phrase: Phrase


@dataclass(frozen=True, eq=False)
class Synonyms:
    # The synonyms of each phrase. The key is its words' terms, so that sofas finds those of sofa.
    by_terms: Mapping[tuple[int, ...], Sequence[Phrase]] = field(default_factory=dict)
    longest: int = 0  # the most words in a phrase

    @classmethod
    def of(cls, groups: Iterable[Iterable[str]]) -> Self:
        """Each entry of a group, such as `["sofa", "couch"]`, stands for all the others."""
        by_terms: dict[tuple[int, ...], list[Phrase]] = {}
        for group in groups:
            phrases = _checked_phrases(group)
            for phrase in phrases:
                terms = tuple(map(word_term, phrase))
                synonyms = by_terms.setdefault(terms, [])
                for other in phrases:
                    if other != phrase and other not in synonyms:
                        synonyms.append(other)
        return cls(by_terms, longest=max(map(len, by_terms), default=0))

    def within(self, words: Sequence[str]) -> Iterator[Equivalent]:
        """The synonyms of every word and every run of words in a query."""
        terms = tuple(map(word_term, words)) if self.by_terms else ()
        for start in range(len(terms)):
            last_end = min(start + self.longest, len(terms))
            for end in range(start + 1, last_end + 1):
                for phrase in self.by_terms.get(terms[start:end], ()):
                    yield Equivalent(start, end, phrase)


def _checked_phrases(group: Iterable[str]) -> list[Phrase]:
    entries = [group] if isinstance(group, str) else list(group)
    phrases = [tuple(words_of(entry)) for entry in entries]
    if len(phrases) < 2 or not all(phrases):
        raise InputError(
            f"A group of synonyms needs two or more entries, each with a word; got "
            f'{echo(group)}. Write it as ["sofa", "couch"].'
        )
    return phrases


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
