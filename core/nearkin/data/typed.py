"""Cleans exported texts of HTML entities and odd Unicode, so that a typed filter matches them.

A shop's export may hold `Caf&eacute;` where a person types `Café`. Tables and upserts are cleaned
in the same way.
"""

import html
import re

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.data.lists import may_hold

# `&#233;`, `&#xE9;` or `&eacute;`. The `;` is required, so that `?a=1&copy=2` in a link is kept.
_ENTITY = r"&(#\d+|#[xX][0-9a-fA-F]+|[a-zA-Z]\w{1,30});"
_TAG = r"</?[a-zA-Z][^<>]*>"
_NO_BREAK_SPACE = "\xa0"
_ACCENT = r"[\x{300}-\x{36f}]"  # combining marks, which follow the letter that they sit on


def as_typed(texts: pa.Array) -> pa.Array:
    """Decode HTML entities, replace no-break spaces, and compose accents, which macOS may split."""
    if may_hold(texts, "&"):
        escaped = pc.match_substring_regex(texts, _ENTITY).fill_null(False)
        spellings = pc.dictionary_encode(texts.filter(escaped))
        decoded = pa.array(map(_unescaped, spellings.dictionary.to_pylist()), texts.type)
        texts = pc.replace_with_mask(texts, escaped, decoded.take(spellings.indices))
    if pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        return texts
    texts = pc.replace_substring(texts, _NO_BREAK_SPACE, " ")
    has_loose_accent = pc.match_substring_regex(texts, _ACCENT).fill_null(False)
    composed = pc.utf8_normalize(texts.filter(has_loose_accent), "NFC")
    return pc.replace_with_mask(texts, has_loose_accent, composed)


def one_as_typed(text: str) -> str:
    """`as_typed` for a single text."""
    if text.isascii() and "&" not in text:
        return text
    try:
        return str(as_typed(pa.array([text]))[0].as_py())
    except UnicodeError:  # the event log's checks report invalid text
        return text


def _unescaped(text: str) -> str:
    """Decode HTML entities, unless the text has tags: then it is markup, and stays as it is."""
    if re.search(_TAG, text):
        return text
    return re.sub(_ENTITY, lambda entity: html.unescape(entity[0]), text)
