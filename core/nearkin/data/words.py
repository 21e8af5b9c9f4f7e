"""The words of a text, in a form that ignores case, accents and English plurals."""

import html
import re
import unicodedata
import zlib
from functools import lru_cache

_LONGEST = 2000  # characters that are read of one text
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_MARKS = "\u0900-\u0963\u0966-\u0dff"  # in India's scripts a vowel is a mark, and no letter
_WORD = re.compile(f"[{_UNSPACED}]+|(?:[^\\W_{_UNSPACED}]|[{_MARKS}])+")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match
_ACCENTS = *range(0x300, 0x370), *range(0x591, 0x5BE), 0x5C1, 0x5C2, *range(0x64B, 0x660)
_PLAIN = str.maketrans(
    dict.fromkeys([*map(chr, _ACCENTS), *"'’™®"])
    | {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"}
)
_ENTITY = re.compile(r"&#?\w+;")
_JOINT = re.compile(r"['’](?=\w{3})|(?<=[^\W\d]{2})(?=\d)|(?<=\d)(?=[^\W\d]{2})")
_ENDINGS = [re.compile(f"(?<=...){end}$") for end in ("(?<!s)s", "(?<=[sxzhoivf])e", "(?<!s)s")]


def term(text: str) -> int:
    """32 bits that stand for a word, or for any other fact about an item."""
    return zlib.crc32(text.encode(errors="replace"))


@lru_cache(1 << 12)
def words(text: str) -> tuple[int, ...]:
    """Each as a `term`. In scripts without spaces, each character and each pair is a word."""
    text = _ENTITY.sub(lambda found: html.unescape(found[0]), text[:_LONGEST])
    text = text.casefold().translate(_PLAIN)
    if not text.isascii():
        text = unicodedata.normalize("NFKD", text).casefold().translate(_PLAIN)
        text = unicodedata.normalize("NFC", text)
    return tuple(found for run in _WORD.findall(text) for found in _terms(run))


def words_and_parts(text: str) -> tuple[int, ...]:
    """With both sides of such a word as d'argan or SPF30, by which a query also finds it."""
    parted, joints = _JOINT.subn(" ", text[:_LONGEST])
    return words(text) + words(parted) if joints else words(text)


@lru_cache(1 << 16)
def _terms(run: str) -> tuple[int, ...]:
    if _IS_UNSPACED(run):
        return tuple(map(term, [*run, *map(str.__add__, run, run[1:])]))
    for ending in _ENDINGS:
        run = ending.sub("", run)
    if len(run) > 3:  # berry and berries, leaf and leaves
        run = run[:-1] + {"y": "i", "v": "f"}.get(run[-1], run[-1])
    return (term(run),)
