"""The tokenizer: splits text into hashed words, ignoring case, accents and English plurals."""

import html
import re
import unicodedata
import zlib
from functools import lru_cache
from itertools import pairwise

_LONGEST = 2000  # characters that are read of one text
_LONGEST_MARKUP = 20_000  # characters that are read before the markup is taken out
# The scripts that put no space between words: Thai, Lao, Burmese, Khmer, Japanese, Chinese, Korean.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
MARKS = "\u0900-\u0963\u0966-\u0dff"  # in India's scripts a vowel is a mark, and no letter
_WORD = re.compile(f"[{UNSPACED}]+|(?:[^\\W_{UNSPACED}]|[{MARKS}])+")
_IS_UNSPACED = re.compile(f"[{UNSPACED}]").match
# Combining accents, and the vowel points of Hebrew and Arabic.
_ACCENTS = *range(0x300, 0x370), *range(0x591, 0x5BE), 0x5C1, 0x5C2, *range(0x64B, 0x660)
_WITHOUT_ACCENTS = str.maketrans(
    dict.fromkeys([*map(chr, _ACCENTS), *"™®"])
    | {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"}
)
_NO_APOSTROPHES = str.maketrans("", "", "'’")
_ENTITY = re.compile(r"&#?\w+;")
# Where a compound can be split: at the apostrophe of d'argan, or between SPF and 30.
_JOINT = re.compile(r"['’](?=\w{3})|(?<=[^\W\d]{2})(?=\d)|(?<=\d)(?=[^\W\d]{2})")
_MARKUP = re.compile(r"(?is)<(script|style)\b.*?(</\1>|$)|<!--.*?(-->|$)|</?[a-z][^<>]*>")
_LINK = re.compile(
    r"(?i)\b(https?://|www\.)\S+|(?<!\S)\S+\.(jpe?g|png|gif|webp|svg|avif|mp4|pdf)\b(\?\S*)?"
)
_SIGNED = re.compile(r"(?i)(?<!\w)([a-z])(\+\+|#|♯)")  # C++, C# and F♯
_HYPHENATED = re.compile(r"(?<!\w)\w+(?:[-‐‑]\w+)+")
_HYPHEN = re.compile("[-‐‑]")
# Removed in this order, so that box and boxes, or bus and buses, get one stem.
_PLURAL_ENDINGS = [
    re.compile(f"(?<=...){end}$") for end in ("(?<!s)s", "(?<=[sxzhoivf])e", "(?<!s)s")
]


def term(text: str) -> int:
    """The 32-bit hash of a word, or of any other fact about an item."""
    return zlib.crc32(text.encode(errors="replace"))


@lru_cache(1 << 12)
def words(text: str) -> tuple[int, ...]:
    """A text's words as hashed terms. In unspaced scripts, each character and bigram is a word."""
    return tuple(found for run in _runs(text) for found in _terms(run))


def folded(text: str) -> str:
    """The text in lower case, without accents, and with one Unicode form of each character."""
    text = text.casefold()
    if text.isascii():
        return text
    text = (
        unicodedata.normalize("NFKD", text.translate(_WITHOUT_ACCENTS))
        .casefold()
        .translate(_WITHOUT_ACCENTS)
    )
    return unicodedata.normalize("NFC", text)


def _runs(text: str) -> list[str]:
    """The text's words, or in unspaced scripts its unbroken runs of characters."""
    text = _unescaped(text[:_LONGEST])
    return _WORD.findall(folded(text).translate(_NO_APOSTROPHES))


def words_and_parts(text: str) -> tuple[int, ...]:
    """The terms of an item's text, without markup and links, plus variants of its compounds.

    The variants are both parts of d'argan and SPF30, Wi-Fi as one word, and C++ with its signs.
    """
    text = prose(text)
    found = words(text)
    parted, joints = _JOINT.subn(" ", text)
    if joints:
        found += words(parted)
    if _HYPHEN.search(text):
        for compound in _HYPHENATED.findall(text):
            found += words(_HYPHEN.sub("", compound))
    return found + _signed(text)


def prose(text: str) -> str:
    """The start of a text, without markup and links."""
    text = _unescaped(text[:_LONGEST_MARKUP])
    if "<" in text:
        text = " ".join(_MARKUP.sub(" ", text).split())
    if "." in text or "/" in text:
        text = _LINK.sub(" ", text)
    return text[:_LONGEST]


def _signed(text: str) -> tuple[int, ...]:
    """The terms of names such as C++ and F#, whose signs `words` drops."""
    if "+" not in text and "#" not in text and "♯" not in text:
        return ()
    names = (letter.lower() + signs.replace("♯", "#") for letter, signs in _SIGNED.findall(text))
    return tuple(map(term, names))


def _unescaped(text: str) -> str:
    return _ENTITY.sub(lambda found: html.unescape(found[0]), text) if "&" in text else text


@lru_cache(1 << 16)
def _terms(run: str) -> tuple[int, ...]:
    if _IS_UNSPACED(run):
        bigrams = [first + second for first, second in pairwise(run)]
        return tuple(map(term, [*run, *bigrams]))
    for ending in _PLURAL_ENDINGS:
        run = ending.sub("", run)
    if len(run) > 3:  # berry and berries, leaf and leaves
        run = run[:-1] + {"y": "i", "v": "f"}.get(run[-1], run[-1])
    return (term(run),)
