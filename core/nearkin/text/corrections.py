"""Corrects a query word that no item has: by respelling, splitting or completing it."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nearkin.text.reader import IndexReader
from nearkin.text.synonyms import Phrase
from nearkin.text.tokens import is_unspaced, pair_term, word_term

_SHORTEST_CORRECTED = 4  # letters
_SHORTEST_WITH_TWO_EDITS = 7
_LONGEST_CORRECTED = 40
_SHORTEST_COMPLETED = 3  # the last word of a query needs one letter less
_SHORTEST_PART = 3  # of a split whose words no title has side by side
_CONSIDERED_COMPLETIONS = 64
_MOST_COMPLETIONS = 32

# A guess scores the log of the number of items that have it, minus a cost, plus a gain for each
# adjacent query word that some title has beside it.
_EDIT_COST = 4.0
_FIRST_LETTER_COST = 2.0
_SPLIT_COST = 6.0
_COMPLETION_COST = 4.0
_NEIGHBOUR_GAIN = 4.0


class AdjacentWords(NamedTuple):
    """The query's words before and after a word. Each is empty if there is none."""

    before: str
    after: str


class Guess(NamedTuple):
    phrase: Phrase
    cost: float


def meant(reader: IndexReader, word: str, neighbours: AdjacentWords) -> Phrase | None:
    """The likeliest reading of an unknown word, if it resembles any."""
    if word.endswith(("#", "++")):
        return (word[0],)
    if word[0].isdigit() or is_unspaced(word) or len(word) > _LONGEST_CORRECTED:
        return None
    guesses = list(_splits(reader, word))
    if not (reader.encoder and reader.encoder.knows(word)):  # couch is no misspelt pouch
        guesses += _corrections(reader, word)
    if len(word) >= _SHORTEST_COMPLETED - (not neighbours.after):
        guesses += _completions(reader, word)
    ranked = _ranked(reader, guesses, neighbours)
    return ranked[0] if ranked else None


def completions(reader: IndexReader, start: str, neighbours: AdjacentWords) -> list[str]:
    """The likeliest words that begin with `start`, best first."""
    ranked = _ranked(reader, _completions(reader, start), neighbours)
    return [word for (word,) in ranked[:_MOST_COMPLETIONS]]


def _corrections(reader: IndexReader, word: str) -> Iterator[Guess]:
    if len(word) < _SHORTEST_CORRECTED:
        return
    found = reader.near(word, 1)
    if len(word) >= _SHORTEST_WITH_TWO_EDITS and not any(reader.counts([*map(word_term, found)])):
        found = reader.near(word, 2)
        yield from _misspelt_splits(reader, word)  # the missing space is one of two edits
    for near, edits in found.items():
        yield Guess((near,), _EDIT_COST * edits + _FIRST_LETTER_COST * (near[0] != word[0]))


def _splits(reader: IndexReader, word: str) -> Iterator[Guess]:
    splits = [(word[:place], word[place:]) for place in range(1, len(word))]
    for split, adjacent in zip(splits, _pair_counts(reader, splits), strict=True):
        if adjacent:
            yield Guess(split, _SPLIT_COST - _NEIGHBOUR_GAIN)
        elif min(map(len, split)) >= _SHORTEST_PART:
            yield Guess(split, _SPLIT_COST + _NEIGHBOUR_GAIN)


def _misspelt_splits(reader: IndexReader, word: str) -> Iterator[Guess]:
    """Two words that a title has side by side, typed as one, with one edit in either of them."""
    places = range(_SHORTEST_PART, len(word) - _SHORTEST_PART + 1)
    splits = [(word[:place], word[place:]) for place in places]
    parts = [part for split in splits for part in split]
    counts = dict(zip(parts, reader.counts([*map(word_term, parts)]), strict=True))

    respelled: list[tuple[str, str]] = []
    for first, second in splits:
        if counts[first]:
            respelled += [(first, near) for near in reader.near(second, 1)]
        if counts[second]:
            respelled += [(near, second) for near in reader.near(first, 1)]
    for split, adjacent in zip(respelled, _pair_counts(reader, respelled), strict=True):
        if adjacent:
            yield Guess(split, _SPLIT_COST - _NEIGHBOUR_GAIN + _EDIT_COST)


def _pair_counts(reader: IndexReader, pairs: Sequence[tuple[str, str]]) -> list[int]:
    """How many items have the two words of each pair side by side."""
    terms = [pair_term(word_term(first), word_term(second)) for first, second in pairs]
    return reader.counts(terms)


def _completions(reader: IndexReader, start: str) -> list[Guess]:
    words = reader.completions(start, _CONSIDERED_COMPLETIONS)
    return [Guess((word,), _COMPLETION_COST) for word in words]


def _ranked(
    reader: IndexReader, guesses: Sequence[Guess], neighbours: AdjacentWords
) -> list[Phrase]:
    """The phrases of the guesses whose words occur in some item, the likeliest first."""
    before = word_term(neighbours.before)
    after = word_term(neighbours.after)
    terms: list[int] = []
    for phrase, _ in guesses:
        first = word_term(phrase[0])
        last = word_term(phrase[-1])
        terms += first, last, pair_term(before, first), pair_term(last, after)
    counts = reader.counts(terms)

    scored = []
    for place, (phrase, cost) in enumerate(guesses):
        with_first, with_last, following, preceding = counts[4 * place : 4 * place + 4]
        if with_first and with_last:
            beside = math.log1p(following) + math.log1p(preceding)
            beside += _NEIGHBOUR_GAIN * (bool(following) + bool(preceding))
            scored.append((cost - math.log(min(with_first, with_last)) - beside, phrase))
    return [phrase for _, phrase in sorted(scored)]
