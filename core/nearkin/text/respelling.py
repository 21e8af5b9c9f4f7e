"""Rewrites a search query that has words which no item has.

Such a word is joined to its neighbour if that gives a known word. If not, `corrections` guesses it.
"""

from collections.abc import Sequence

from nearkin.text.corrections import best_completions, best_correction
from nearkin.text.equivalents import indexed_terms, joined_forms, may_join, synonym_forms
from nearkin.text.query_words import AdjacentWords, Word, adjacent_words
from nearkin.text.reader import IndexReader
from nearkin.text.synonyms import Synonyms

_SHORTEST_JOINED = 3  # letters before a half-typed word: `a b` is no start of abacus


def respell(
    reader: IndexReader,
    words: list[Word],
    counts: Sequence[int],
    synonyms: Synonyms,
    *,
    prefix: bool,
) -> list[Word]:
    """The words with each unknown one replaced. `counts` tells how many items have each word.

    With `prefix`, the last word may be half typed.
    """
    are_known = _are_known(reader, words, counts, synonyms)
    joins = {join.start: join for join, _ in indexed_terms(reader, list(joined_forms(words)))}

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
        query_so_far = [*respelled, *words[place:]]
        neighbours = adjacent_words(query_so_far, len(respelled))
        if prefix and place == len(words) - 2:
            joined = _joined_and_completed(reader, word, words[-1], neighbours.before)
            if joined is not None:
                return [*respelled, joined]
        respelled += _corrected(reader, word, neighbours)
        place += 1
    return respelled


def _are_known(
    reader: IndexReader, words: Sequence[Word], counts: Sequence[int], synonyms: Synonyms
) -> list[bool]:
    """For each word, whether some item has the word, a completion of it, or a synonym."""
    are_known = [bool(count or word.completions) for count, word in zip(counts, words, strict=True)]
    for synonym, _ in indexed_terms(reader, list(synonym_forms(words, synonyms))):
        for place in range(synonym.start, synonym.end):
            are_known[place] = True
    return are_known


def _joined_and_completed(reader: IndexReader, word: Word, last: Word, before: str) -> Word | None:
    """The one word that these two may be the start of, as `tooth br` is of toothbrush."""
    if len(word.text) < _SHORTEST_JOINED or not may_join(word, last):
        return None
    completions = best_completions(reader, word.text + last.text, AdjacentWords(before, ""))
    if not completions:
        return None
    return Word(completions[0], word.piece, completions, is_corrected=True)


def _corrected(reader: IndexReader, word: Word, neighbours: AdjacentWords) -> list[Word]:
    """The word or words that were probably meant, or the word itself if it resembles none."""
    phrase = best_correction(reader, word.text, neighbours)
    if phrase is None:
        return [word]
    corrected = [Word(text, word.piece, is_corrected=True) for text in phrase]
    if phrase[0].startswith(word.text):  # it may as well be the start of another word
        corrected[0].completions = best_completions(reader, word.text, neighbours)
    return corrected
