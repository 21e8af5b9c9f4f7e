"""Parses a search query: completes and corrects its words, and lists the terms that match each."""

import re
from collections.abc import Callable, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple, TypeAlias

from nearkin.text.corrections import best_completions
from nearkin.text.equivalents import indexed_terms, joined_forms, synonym_forms
from nearkin.text.query_words import Word, adjacent_words, query_words
from nearkin.text.reader import IndexReader
from nearkin.text.respelling import respell
from nearkin.text.synonyms import NO_SYNONYMS, Synonyms
from nearkin.text.tokens import name_term, pair_term, token, word_term

MOST_WORDS = 30  # each needs a bit of a 64-bit number, and so does each pair
_COMPLETION_WEIGHT = 0.7  # where the word as it was typed has 1
_BARCODE = re.compile(r"[0-9]{10,14}")
_BARCODE_LENGTHS = 0, 12, 13, 14  # as a number, a UPC, an EAN and a GTIN-14

# The terms that match one word or one pair of a query, each with a weight of at most 1.
Alternatives: TypeAlias = dict[int, float]


class ParsedQuery(NamedTuple):
    words: list[Alternatives]
    pairs: list[Alternatives]  # of each word and the next
    names: list[int]  # the terms of the whole query, as typed and as corrected
    corrected: str  # empty if it is searched as it was typed


def parse(
    reader: IndexReader,
    text: str,
    *,
    prefix: bool = False,
    synonyms: Synonyms = NO_SYNONYMS,
    spell: Callable[[str], str] = str,
) -> ParsedQuery:
    """The terms to search for. With `prefix`, the last word may be the start of a longer one.

    `spell` gives the form in which a corrected word is shown.
    """
    pieces = text.split()
    words = query_words(pieces)
    typed_names = _name_terms("".join(word.text for word in words))
    words = words[:MOST_WORDS]
    if not words:
        return ParsedQuery([], [], [], "")
    if prefix:
        last = words[-1]
        neighbours = adjacent_words(words, len(words) - 1)
        last.completions = best_completions(reader, last.text, neighbours)

    # A query that is an item's id, title or code is never corrected.
    counts = reader.counts([word_term(word.text) for word in words])
    if not all(counts) and not any(reader.counts(typed_names)):
        words = respell(reader, words, counts, synonyms, prefix=prefix)[:MOST_WORDS]

    by_word, by_pair = _alternatives(reader, words, synonyms)
    if not any(word.is_corrected for word in words):
        return ParsedQuery(by_word, by_pair, typed_names, "")
    names = [*typed_names, name_term(word.text for word in words)]
    return ParsedQuery(by_word, by_pair, names, _corrected_text(words, pieces, spell))


def _name_terms(text: str) -> list[int]:
    """The terms of a whole query. A barcode is the same with more or fewer leading zeros."""
    forms = [text]
    if _BARCODE.fullmatch(text):
        forms += [text.lstrip("0").zfill(length) for length in _BARCODE_LENGTHS]
    return [name_term([form]) for form in dict.fromkeys(forms)]


def _alternatives(
    reader: IndexReader, words: Sequence[Word], synonyms: Synonyms
) -> tuple[list[Alternatives], list[Alternatives]]:
    """The terms that match each word, and the terms that match each adjacent pair."""
    equivalents = indexed_terms(reader, [*joined_forms(words), *synonym_forms(words, synonyms)])

    # An equivalent of one word pairs with the neighbours, as the word itself does.
    by_word = list(map(_word_alternatives, words))
    for (start, end, _), term in equivalents:
        if end - start == 1:
            by_word[start][term] = 1.0
    by_pair = [_pair_alternatives(*pair) for pair in pairwise(by_word)]

    # An equivalent of several words matches each of them, and each pair among them.
    for (start, end, _), term in equivalents:
        if end - start > 1:
            for alternatives in by_word[start:end] + by_pair[start : end - 1]:
                alternatives[term] = 1.0
    return by_word, by_pair


def _word_alternatives(word: Word) -> Alternatives:
    alternatives = dict.fromkeys(map(word_term, word.completions), _COMPLETION_WEIGHT)
    alternatives[word_term(word.text)] = 1.0
    return alternatives


def _pair_alternatives(firsts: Alternatives, seconds: Alternatives) -> Alternatives:
    """Every pairing of two words' terms but those of two completions, which could be a thousand."""
    return {
        pair_term(first, second): first_weight * second_weight
        for first, first_weight in firsts.items()
        for second, second_weight in seconds.items()
        if max(first_weight, second_weight) > _COMPLETION_WEIGHT
    }


def _corrected_text(
    words: Sequence[Word], pieces: Sequence[str], spell: Callable[[str], str]
) -> str:
    """The query to show after a correction. A piece that needed none stays as it was typed."""
    shown = []
    for place, same_piece in groupby(words, lambda word: word.piece):
        texts = tuple(word.text for word in same_piece)
        if texts == token(pieces[place]).words:
            shown.append(pieces[place])
        else:
            shown += map(spell, texts)
    return " ".join(shown)
