"""From a text to its words, and from words to the terms that an index holds."""

import hashlib
import re
import threading
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import Stemmer

from nearkin.data.words import MARKS, UNSPACED, folded

_LETTER = rf"(?:[^\W\d_{UNSPACED}]|[{MARKS}])"
_SIGNED = r"(?<!\w)[a-z](?:\+\+|#)"  # C++ and C#
_NUMBER = r"\d+(?:[./]\d+)?"  # with its decimals, or as a fraction
_WORD = re.compile(f"[{UNSPACED}]+|{_SIGNED}|{_NUMBER}|{_LETTER}+")
_LETTERS = re.compile(f"{_LETTER}+")
_JOINT = "[-‐‑·'’]"
_COMPOUND = re.compile(rf"(?:{_LETTER}|\d)+(?:{_JOINT}(?:{_LETTER}|\d)+)*")
_ENDING = re.compile(rf"(?<={_LETTER})['’](?!{_LETTER}{{3}})")  # of men's, but not of d'argan
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_IS_UNSPACED = re.compile(f"[{UNSPACED}]").match
_TERM_BITS = (1 << 63) - 1

_STEMMER = Stemmer.Stemmer("english", 0)
_STEMMING = threading.Lock()  # a stemmer may serve only one thread at a time


class Token(NamedTuple):
    """What stands between two spaces."""

    words: tuple[str, ...]  # in order
    other_forms: tuple[str, ...]  # by which it is also found, such as wifi for Wi-Fi


@lru_cache(1 << 16)
def token(text: str) -> Token:
    """Digits stand apart from letters. In scripts without spaces, a word is two characters."""
    text = folded(text).replace("♯", "#")
    text = _THOUSANDS.sub("", _ENDING.sub("", text))
    words: list[str] = []
    other_forms: list[str] = []
    for run in _WORD.findall(text):
        if len(run) > 1 and is_unspaced(run):
            words += map(str.__add__, run, run[1:])
            other_forms += run
        else:
            words.append(run)
    for compound in _COMPOUND.findall(text) if len(words) > 1 else ():
        parts = _WORD.findall(compound)
        if len(parts) > 1:
            other_forms.append("".join(parts))
    return Token(tuple(words), tuple(other_forms))


def words_of(text: str) -> list[str]:
    return [word for piece in text.split() for word in token(piece).words]


def as_written(word: str, text: str) -> str:
    """A folded word with the accents that it has in a text, if the text has it."""
    for run in _LETTERS.findall(unicodedata.normalize("NFC", text)):
        if folded(run) == word:
            return str(run.lower())
    return word


def is_unspaced(word: str) -> bool:
    return _IS_UNSPACED(word) is not None


@lru_cache(1 << 16)
def word_term(word: str) -> int:
    """63 bits that stand for a word's stem."""
    with _STEMMING:
        stem = _STEMMER.stemWord(word)
    return hashed(stem)


def pair_term(first: int, second: int) -> int:
    """The term of two adjacent words, from their own."""
    return (first * 0x9E3779B97F4A7C15 + second) & _TERM_BITS


def name_term(words: Iterable[str]) -> int:
    """The term of a whole title, id or code, whatever its spaces and punctuation."""
    return hashed("=" + "".join(words))


def hashed(text: str) -> int:
    """63 bits, so that no two of a catalogue's texts are likely to share them."""
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "little") & _TERM_BITS
