"""From what someone typed to the words that are searched, each with the terms that match it."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import NamedTuple

from nearkin.text import corrections
from nearkin.text.corrections import AdjacentWords
from nearkin.text.reader import IndexReader
from nearkin.text.synonyms import NO_SYNONYMS, UNITS, Equivalent, Phrase, Synonyms
from nearkin.text.tokens import is_unspaced, name_term, pair_term, token, word_term

MOST_WORDS = 30  # each needs a bit of a 64-bit number, and so does each pair
_COMPLETION_WEIGHT = 0.7  # beside the word itself
_SHORTEST_JOINED = 3  # letters before a half-typed word: `a b` is no start of abacus
_BARCODE = re.compile(r"[0-9]{10,14}")
_BARCODE_LENGTHS = 0, 12, 13, 14  # as a number, a UPC, an EAN and a GTIN-14


@dataclass
class Word:
    text: str
    piece: int  # its place in the query, counted by the spaces before it
    completions: list[str] = field(default_factory=list)
    is_corrected: bool = False


class ParsedQuery(NamedTuple):
    """Each word and each pair maps the terms that match it to their weights."""

    words: list[dict[int, float]]
    pairs: list[dict[int, float]]  # of each word and the next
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
    """With `prefix`, the last word may be the start of a longer one.

    `spell` gives the form in which a corrected word is shown.
    """
    pieces = text.split()
    words = [Word(word, place) for place, piece in enumerate(pieces) for word in token(piece).words]
    typed_names = _names("".join(word.text for word in words))
    words = words[:MOST_WORDS]
    if not words:
        return ParsedQuery([], [], [], "")
    if prefix:
        last = words[-1]
        last.completions = corrections.completions(reader, last.text, _neighbours(words, -1))

    counts = reader.counts([word_term(word.text) for word in words])
    if not all(counts) and not any(reader.counts(typed_names)):
        words = _respelled(reader, words, counts, synonyms, prefix=prefix)[:MOST_WORDS]
    word_terms, pair_terms = _terms(reader, words, synonyms)
    if not any(word.is_corrected for word in words):
        return ParsedQuery(word_terms, pair_terms, typed_names, "")
    names = [*typed_names, name_term(word.text for word in words)]
    return ParsedQuery(word_terms, pair_terms, names, _written(words, pieces, spell))


def _names(text: str) -> list[int]:
    """The terms of a whole query. A barcode is the same with more or fewer leading zeros."""
    forms = [text]
    if _BARCODE.fullmatch(text):
        forms += [text.lstrip("0").zfill(length) for length in _BARCODE_LENGTHS]
    return [name_term([form]) for form in dict.fromkeys(forms)]


def _respelled(
    reader: IndexReader,
    words: list[Word],
    counts: Sequence[int],
    synonyms: Synonyms,
    *,
    prefix: bool,
) -> list[Word]:
    """A word stays if an item has it, or has what may stand for it."""
    texts = [word.text for word in words]
    are_known = [bool(count or word.completions) for count, word in zip(counts, words, strict=True)]
    for (start, end, _), _ in _found(reader, list(_equivalents(texts, synonyms))):
        are_known[start:end] = [True] * (end - start)
    joins = {join.start: join for join, _ in _found(reader, list(_joins(words)))}

    respelled: list[Word] = []
    place = 0
    while place < len(words):
        word = words[place]
        join = joins.get(place)
        if join is not None and not all(are_known[place : join.end]):
            respelled.append(Word(join.phrase[0], word.piece, is_corrected=True))
            place = join.end
            continue
        if are_known[place]:
            respelled.append(word)
            place += 1
            continue
        neighbours = _neighbours([*respelled, *words[place:]], len(respelled))
        if prefix and place == len(words) - 2:
            joined = _joined_and_completed(reader, word, words[-1], neighbours.before)
            if joined is not None:
                return [*respelled, joined]
        respelled += _corrected(reader, word, neighbours)
        place += 1
    return respelled


def _joined_and_completed(reader: IndexReader, word: Word, last: Word, before: str) -> Word | None:
    """The one word that these two may be the start of, as `tooth br` is of toothbrush."""
    if len(word.text) < _SHORTEST_JOINED or not _may_join(word, last):
        return None
    found = corrections.completions(reader, word.text + last.text, AdjacentWords(before, ""))
    return Word(found[0], word.piece, found, is_corrected=True) if found else None


def _corrected(reader: IndexReader, word: Word, neighbours: AdjacentWords) -> list[Word]:
    phrase = corrections.meant(reader, word.text, neighbours)
    if phrase is None:
        return [word]
    corrected = [Word(text, word.piece, is_corrected=True) for text in phrase]
    if phrase[0].startswith(word.text):  # it may as well be the start of another word
        corrected[0].completions = corrections.completions(reader, word.text, neighbours)
    return corrected


def _terms(
    reader: IndexReader, words: Sequence[Word], synonyms: Synonyms
) -> tuple[list[dict[int, float]], list[dict[int, float]]]:
    """Those of each word, and those of each pair."""
    by_word = [
        dict.fromkeys(map(word_term, word.completions), _COMPLETION_WEIGHT)
        | {word_term(word.text): 1.0}
        for word in words
    ]
    texts = [word.text for word in words]
    found = _found(reader, [*_joins(words), *_equivalents(texts, synonyms)])
    for (start, end, _), term in found:
        if end - start == 1:
            by_word[start][term] = 1.0
    by_pair = [_pair_terms(*pair) for pair in pairwise(by_word)]
    for (start, end, _), term in found:
        if end - start > 1:
            for terms in by_word[start:end] + by_pair[start : end - 1]:
                terms[term] = 1.0
    return by_word, by_pair


def _pair_terms(firsts: dict[int, float], seconds: dict[int, float]) -> dict[int, float]:
    """Two completions make no pair, since they could make a thousand."""
    return {
        pair_term(first, second): first_weight * second_weight
        for first, first_weight in firsts.items()
        for second, second_weight in seconds.items()
        if max(first_weight, second_weight) > _COMPLETION_WEIGHT
    }


def _joins(words: Sequence[Word]) -> Iterator[Equivalent]:
    """Each two adjacent words as one, and then all that no space parts."""
    for place, (first, second) in enumerate(pairwise(words)):
        if _may_join(first, second):
            yield Equivalent(place, place + 2, (first.text + second.text,))
    start = 0
    for _, group in groupby(words, lambda word: word.piece):
        parts = [word.text for word in group]
        if len(parts) > 2:
            yield Equivalent(start, start + len(parts), ("".join(parts),))
        start += len(parts)


def _may_join(first: Word, second: Word) -> bool:
    are_numbers = first.text[-1].isdigit() and second.text[0].isdigit()
    return not are_numbers and not is_unspaced(first.text)


def _equivalents(texts: Sequence[str], synonyms: Synonyms) -> Iterator[Equivalent]:
    yield from synonyms.within(texts)
    for unit in UNITS.within(texts):
        if unit.start and texts[unit.start - 1][0].isdigit():
            yield unit


def _found(reader: IndexReader, equivalents: Sequence[Equivalent]) -> list[tuple[Equivalent, int]]:
    """Those that some item has, each with its term. A phrase has that of its rarest pair."""
    if not equivalents:
        return []
    by_equivalent = [_phrase_terms(equivalent.phrase) for equivalent in equivalents]
    every_term = [term for terms in by_equivalent for term in terms]
    counts = dict(zip(every_term, reader.counts(every_term), strict=True))
    rarest = [min(terms, key=counts.__getitem__) for terms in by_equivalent]
    return [(one, term) for one, term in zip(equivalents, rarest, strict=True) if counts[term]]


def _phrase_terms(phrase: Phrase) -> list[int]:
    terms = list(map(word_term, phrase))
    return [pair_term(*pair) for pair in pairwise(terms)] or terms


def _neighbours(words: Sequence[Word], place: int) -> AdjacentWords:
    place %= len(words)
    before = words[place - 1].text if place else ""
    after = words[place + 1].text if place + 1 < len(words) else ""
    return AdjacentWords(before, after)


def _written(words: Sequence[Word], pieces: Sequence[str], spell: Callable[[str], str]) -> str:
    """The corrected query. What needed no correction stays as it was typed."""
    written = []
    for piece, group in groupby(words, lambda word: word.piece):
        own = list(group)
        texts = tuple(word.text for word in own)
        if texts == token(pieces[piece]).words:
            written.append(pieces[piece])
        else:
            written += map(spell, texts)
    return " ".join(written)
