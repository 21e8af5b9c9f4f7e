"""Finds other ways to write a query's words: joined into one word, or as a synonym."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from nearkin.text.query_words import Word
from nearkin.text.reader import IndexReader
from nearkin.text.synonyms import UNITS, Equivalent, Phrase, Synonyms
from nearkin.text.tokens import is_unspaced, pair_term, word_term


def joined_forms(words: Sequence[Word]) -> Iterator[Equivalent]:
    """Each two adjacent words as one (`tooth brush`), and then each longer compound (`3-in-1`)."""
    for place, (first, second) in enumerate(pairwise(words)):
        if may_join(first, second):
            yield Equivalent(place, place + 2, (first.text + second.text,))
    start = 0
    for _, same_piece in groupby(words, lambda word: word.piece):
        parts = [word.text for word in same_piece]
        if len(parts) > 2:
            yield Equivalent(start, start + len(parts), ("".join(parts),))
        start += len(parts)


def may_join(first: Word, second: Word) -> bool:
    """Two numbers are never one, and the words of a script without spaces overlap already."""
    are_numbers = first.text[-1].isdigit() and second.text[0].isdigit()
    return not are_numbers and not is_unspaced(first.text)


def synonym_forms(words: Sequence[Word], synonyms: Synonyms) -> Iterator[Equivalent]:
    """The synonyms of the words, and the other names of any unit that follows a number."""
    texts = [word.text for word in words]
    yield from synonyms.within(texts)
    for unit in UNITS.within(texts):
        if unit.start and texts[unit.start - 1][0].isdigit():
            yield unit


def indexed_terms(
    reader: IndexReader, equivalents: Sequence[Equivalent]
) -> list[tuple[Equivalent, int]]:
    """The equivalents that some item has, each with the term by which to search for it.

    The index holds no phrases, so a phrase is searched for by its rarest pair of words.
    """
    if not equivalents:
        return []
    terms_of_each = [_phrase_terms(equivalent.phrase) for equivalent in equivalents]
    counts = reader.counts_by_term([term for terms in terms_of_each for term in terms])
    found = []
    for equivalent, terms in zip(equivalents, terms_of_each, strict=True):
        rarest = min(terms, key=counts.__getitem__)
        if counts[rarest]:
            found.append((equivalent, rarest))
    return found


def _phrase_terms(phrase: Phrase) -> list[int]:
    """The terms of a phrase's adjacent pairs, or the term of its only word."""
    terms = list(map(word_term, phrase))
    return [pair_term(*pair) for pair in pairwise(terms)] or terms
