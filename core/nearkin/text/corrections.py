"""Guesses what a query word that no item has was meant to be.

The word may be misspelt, two words without their space, or the start of a longer word. Each guess
has a cost, and the best one is cheap, common among the items, and fits the query's other words.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nearkin.text.query_words import AdjacentWords
from nearkin.text.reader import IndexReader
from nearkin.text.synonyms import Phrase
from nearkin.text.tokens import is_unspaced, pair_term, word_term

# Lengths of words, in letters.
_SHORTEST_CORRECTED = 4
_SHORTEST_WITH_TWO_EDITS = 7
_LONGEST_CORRECTED = 40
_SHORTEST_COMPLETED = 3
_SHORTEST_COMPLETED_AT_END = 2  # the query's last word is the likeliest to be unfinished
_SHORTEST_PART = 3  # of a split whose words no title has side by side

_CONSIDERED_COMPLETIONS = 64
_MOST_COMPLETIONS = 32

# A guess scores the log of the number of items that have it, minus a cost, plus a gain for each
# adjacent query word that some title has beside it.
_EDIT_COST = 4.0
_FIRST_LETTER_COST = 2.0  # a word's first letter is seldom the mistyped one
_SPLIT_COST = 6.0
_COMPLETION_COST = 4.0
_NEIGHBOUR_GAIN = 4.0


class Guess(NamedTuple):
    phrase: Phrase
    cost: float


def best_correction(reader: IndexReader, word: str, neighbours: AdjacentWords) -> Phrase | None:
    """The likeliest reading of an unknown word, or None if it resembles no indexed word."""
    if word.endswith(("#", "++")):  # no item has C++, so search for C
        return (word[0],)
    if word[0].isdigit() or is_unspaced(word) or len(word) > _LONGEST_CORRECTED:
        return None
    guesses = list(_split_guesses(reader, word))
    is_real_word = reader.encoder and reader.encoder.knows(word)  # couch is no misspelt pouch
    if not is_real_word:
        guesses += _spelling_guesses(reader, word)
    shortest_completed = _SHORTEST_COMPLETED if neighbours.after else _SHORTEST_COMPLETED_AT_END
    if len(word) >= shortest_completed:
        guesses += _completion_guesses(reader, word)
    ranked = _ranked(reader, guesses, neighbours)
    return ranked[0] if ranked else None


def best_completions(reader: IndexReader, start: str, neighbours: AdjacentWords) -> list[str]:
    """The likeliest words that begin with `start`, best first."""
    ranked = _ranked(reader, _completion_guesses(reader, start), neighbours)
    return [word for (word,) in ranked[:_MOST_COMPLETIONS]]


def _spelling_guesses(reader: IndexReader, word: str) -> Iterator[Guess]:
    """The words within one edit. A long word that has none may need two."""
    if len(word) < _SHORTEST_CORRECTED:
        return
    edits_to = reader.near(word, most_edits=1)
    if len(word) >= _SHORTEST_WITH_TWO_EDITS:
        counts = reader.counts(list(map(word_term, edits_to)))
        if not any(counts):
            edits_to = reader.near(word, most_edits=2)
            yield from _misspelt_split_guesses(reader, word)  # the missing space is one edit
    for spelling, edits in edits_to.items():
        cost = _EDIT_COST * edits
        if spelling[0] != word[0]:
            cost += _FIRST_LETTER_COST
        yield Guess((spelling,), cost)


def _split_guesses(reader: IndexReader, word: str) -> Iterator[Guess]:
    """Two words that were typed as one. They cost less if a title has them side by side."""
    splits = _splits(word, shortest_part=1)
    for split, side_by_side in zip(splits, _pair_counts(reader, splits), strict=True):
        if side_by_side:
            yield Guess(split, _SPLIT_COST - _NEIGHBOUR_GAIN)
        elif min(map(len, split)) >= _SHORTEST_PART:
            yield Guess(split, _SPLIT_COST + _NEIGHBOUR_GAIN)


def _misspelt_split_guesses(reader: IndexReader, word: str) -> Iterator[Guess]:
    """Two words that a title has side by side, typed as one, with one edit in either of them."""
    splits = _splits(word, _SHORTEST_PART)
    parts = [part for split in splits for part in split]
    counts = dict(zip(parts, reader.counts(list(map(word_term, parts))), strict=True))

    respelled: list[tuple[str, str]] = []
    for first, second in splits:
        if counts[first]:
            respelled += [(first, near) for near in reader.near(second, most_edits=1)]
        if counts[second]:
            respelled += [(near, second) for near in reader.near(first, most_edits=1)]
    for split, side_by_side in zip(respelled, _pair_counts(reader, respelled), strict=True):
        if side_by_side:
            yield Guess(split, _SPLIT_COST - _NEIGHBOUR_GAIN + _EDIT_COST)


def _completion_guesses(reader: IndexReader, start: str) -> list[Guess]:
    words = reader.completions(start, _CONSIDERED_COMPLETIONS)
    return [Guess((word,), _COMPLETION_COST) for word in words]


def _splits(word: str, shortest_part: int) -> list[tuple[str, str]]:
    places = range(shortest_part, len(word) - shortest_part + 1)
    return [(word[:place], word[place:]) for place in places]


def _pair_counts(reader: IndexReader, pairs: Sequence[tuple[str, str]]) -> list[int]:
    """How many items have the two words of each pair side by side."""
    terms = [pair_term(word_term(first), word_term(second)) for first, second in pairs]
    return reader.counts(terms)


def _ranked(
    reader: IndexReader, guesses: Sequence[Guess], neighbours: AdjacentWords
) -> list[Phrase]:
    """The phrases of the guesses whose words occur in some item, the likeliest first."""
    before = word_term(neighbours.before)
    after = word_term(neighbours.after)
    terms: list[int] = []  # four for each guess, so that one look-up counts them all
    for phrase, _ in guesses:
        first = word_term(phrase[0])
        last = word_term(phrase[-1])
        terms += first, last, pair_term(before, first), pair_term(last, after)
    counts = reader.counts(terms)

    net_costs = []
    for place, (phrase, cost) in enumerate(guesses):
        with_first, with_last, with_before, with_after = counts[4 * place : 4 * place + 4]
        if with_first and with_last:
            frequency_gain = math.log(min(with_first, with_last))
            context_gain = math.log1p(with_before) + math.log1p(with_after)
            context_gain += _NEIGHBOUR_GAIN * (bool(with_before) + bool(with_after))
            net_costs.append((cost - frequency_gain - context_gain, phrase))
    return [phrase for _, phrase in sorted(net_costs)]
