"""HTML's entities, which shops and blogs leave in titles and categories: `Tops &amp; Tees`."""

import html
import re

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.data.lists import may_hold

_ENTITY = r"&(#\d+|#[xX][0-9a-fA-F]+|[a-zA-Z]\w{1,30});"  # without the `;`, it may be a link's
_TAG = r"</?[a-zA-Z][^<>]*>"


def unescaped(text: str) -> str:
    """A text with tags is markup, and stays as it is."""
    if re.search(_TAG, text):
        return text
    return re.sub(_ENTITY, lambda entity: html.unescape(entity[0]), text)


def all_unescaped(texts: pa.Array) -> pa.Array:
    if not may_hold(texts, "&"):
        return texts
    escaped = pc.match_substring_regex(texts, _ENTITY).fill_null(False)
    spellings = pc.dictionary_encode(texts.filter(escaped))
    meant = pa.array(map(unescaped, spellings.dictionary.to_pylist()), texts.type)
    return pc.replace_with_mask(texts, escaped, meant.take(spellings.indices))
