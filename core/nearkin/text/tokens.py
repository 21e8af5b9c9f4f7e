"""Splits a text into words for text search, and hashes words into the terms that the index holds.

A term is a 63-bit number. It stands for a word's stem, for two adjacent words, or for a whole name.
"""

import hashlib
import re
import threading
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import Stemmer

from nearkin.data.words import MARKS, UNSPACED, folded

_LETTER = rf"(?:[^\W\d_{UNSPACED}]|[{MARKS}])"  # of a script that puts spaces between its words
_SIGNED = r"(?<!\w)[a-z](?:\+\+|#)"  # C++ and C#
_NUMBER = r"\d+(?:[./]\d+)?"  # with its decimals, or as a fraction
_WORD = re.compile(f"[{UNSPACED}]+|{_SIGNED}|{_NUMBER}|{_LETTER}+")
_LETTERS = re.compile(f"{_LETTER}+")
_JOINT = "[-‐‑·'’]"  # hyphens and apostrophes
_COMPOUND = re.compile(rf"(?:{_LETTER}|\d)+(?:{_JOINT}(?:{_LETTER}|\d)+)*")  # Wi-Fi and 18V
_ENDING_APOSTROPHE = re.compile(rf"(?<={_LETTER})['’](?!{_LETTER}{{3}})")  # men's, not d'argan
_THOUSANDS_COMMA = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_IS_UNSPACED = re.compile(f"[{UNSPACED}]").match
_TERM_MASK = (1 << 63) - 1
_PAIR_MULTIPLIER = 0x9E3779B97F4A7C15  # large and odd, so that it spreads a term over all the bits

_STEMMER = Stemmer.Stemmer("english", 0)  # without its own cache, since `word_term` has one
_STEMMING = threading.Lock()  # a stemmer may serve only one thread at a time


class Token(NamedTuple):
    """What stands between two spaces."""

    words: tuple[str, ...]  # in order
    other_forms: tuple[str, ...]  # by which it is also found, such as wifi for Wi-Fi


@lru_cache(1 << 16)
def token(text: str) -> Token:
    """Split a text without spaces into words, ignoring case and accents.

    Digits stand apart from letters. In a script without spaces, each two adjacent characters are a
    word, and each single character is another form.
    """
    text = folded(text).replace("♯", "#")
    text = _ENDING_APOSTROPHE.sub("", text)
    text = _THOUSANDS_COMMA.sub("", text)
    words: list[str] = []
    other_forms: list[str] = []
    for run in _WORD.findall(text):
        if len(run) > 1 and is_unspaced(run):
            words += map("".join, pairwise(run))
            other_forms += run
        else:
            words.append(run)
    if len(words) > 1:
        other_forms += _joined_compounds(text)
    return Token(tuple(words), tuple(other_forms))


def _joined_compounds(text: str) -> list[str]:
    """Each compound of several words, written as one word."""
    compounds = map(_WORD.findall, _COMPOUND.findall(text))
    return ["".join(words) for words in compounds if len(words) > 1]


def words_of(text: str) -> list[str]:
    return [word for piece in text.split() for word in token(piece).words]


def as_written(word: str, text: str) -> str:
    """A folded word with the accents that it has in a text, if the text has it."""
    for run in _LETTERS.findall(unicodedata.normalize("NFC", text)):
        if folded(run) == word:
            return str(run.lower())
    return word


def is_unspaced(word: str) -> bool:
    """Whether the word is in a script without spaces, such as Chinese."""
    return _IS_UNSPACED(word) is not None


@lru_cache(1 << 16)
def word_term(word: str) -> int:
    """The term of a word's stem, which lamp and lamps share."""
    with _STEMMING:
        stem = _STEMMER.stemWord(word)
    return hashed(stem)


def pair_term(first: int, second: int) -> int:
    """The term of two adjacent words, from the terms of the two."""
    return (first * _PAIR_MULTIPLIER + second) & _TERM_MASK


def name_term(words: Iterable[str]) -> int:
    """The term of a whole title, id or code, whatever its spaces and punctuation."""
    return hashed("=" + "".join(words))  # no word has that sign, so no word has this term


def hashed(text: str) -> int:
    """A hash of 63 bits, so many that no two of a catalogue's texts are likely to share it."""
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "little") & _TERM_MASK
