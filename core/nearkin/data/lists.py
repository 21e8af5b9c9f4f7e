"""Splits the lists that exports write into one cell: `a|b`, `a, b`, `["a", "b"]`, `{a,b}` and more.

`list_detection.py` decides whether a column holds lists at all.
"""

import json
import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SEPARATORS = ("|", "\n", ";", ",", "、", "，", "；", "•", " · ", " / ")
BRACKETS = "[]"  # stands for the separator of a column whose lists are all in brackets

_BLOCK_BYTES = 1 << 16  # how much `may_hold` searches at once
_DELIMITER = "\x1f"  # a control character that is put between entries, as no text has it
# A whole list as JSON, PostgreSQL, Python or R writes it: `[...]`, `{...}`, `('a',)` or `c("a")`.
_BRACKETED = r"""(?s)^(\[.*\]|\{.*\}|(c?\(|set\()['"].*\)|\(\))$"""
# The start of an object such as `{"name": ...`, which is no list of words.
RECORD = r"""^[\[{\s]*\{\s*("[^"]*"|'[^']*'|\w+)\s*:"""
# One entry inside brackets: in double quotes, in single quotes, or bare.
_ENTRY = r"""[\s,]*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^,]+))[\s,]*"""
_QUOTED = r"""(?:"([^"]*)"|'([^']*)')"""


def split(texts: pa.Array, separator: str) -> pa.Array:
    """The trimmed entries of each text. Brackets are understood whatever the separator."""
    texts = texts.cast(pa.string())
    separator = "," if separator == BRACKETS else separator
    if any(may_hold(texts, sign) for sign in "[{(\\") or _any_starts_with_quote(texts):
        lists = pc.split_pattern(_delimited(texts, separator), _DELIMITER)
    else:
        lists = pc.split_pattern(texts, separator)
    entries = pc.utf8_trim_whitespace(lists.values)
    filled = np.asarray(pc.not_equal(entries, ""))
    if filled.all():
        return pa.ListArray.from_arrays(np.asarray(lists.offsets), entries, mask=texts.is_null())
    filled_before = np.append(0, np.cumsum(filled))
    offsets = filled_before[np.asarray(lists.offsets)].astype(np.int32)
    return pa.ListArray.from_arrays(offsets, entries.filter(filled), mask=texts.is_null())


def _delimited(texts: pa.Array, separator: str) -> pa.Array:
    """Put `_DELIMITER` between entries, but not for a separator that is quoted or escaped."""
    delimited = pc.replace_substring(texts, separator, _DELIMITER)
    # WooCommerce escapes a separator inside an entry with a backslash.
    delimited = pc.replace_substring(delimited, f"\\{_DELIMITER}", separator)
    if _any_starts_with_quote(texts):
        delimited = pc.coalesce(_unquoted(texts, separator), delimited)
    bracketed = are_bracketed(texts)
    return pc.replace_with_mask(delimited, bracketed, _unbracketed(texts.filter(bracketed)))


def _any_starts_with_quote(texts: pa.Array) -> bool:
    return any(pc.any(pc.starts_with(texts, quote)).as_py() for quote in "\"'")


def _unquoted(texts: pa.Array, separator: str) -> pa.Array:
    """The delimited entries of a text such as `"a", "b"`, and null for any other text."""
    entry = rf"{_QUOTED}\s*(?:\Q{separator.strip(' ')}\E\s*|$)"
    are_quoted = pc.match_substring_regex(texts, f"^({entry})+$")
    quoted = pc.if_else(are_quoted, texts, None)
    return pc.replace_substring_regex(quoted, entry, rf"\1\2{_DELIMITER}")


def may_hold(texts: pa.Array, sign: str) -> bool:
    """False only if no text has the sign. A search of the raw bytes is many times faster."""
    data = texts.buffers()[2]
    first_byte = sign.strip(" ").encode()[:1]
    starts = range(0, 0 if data is None else data.size, _BLOCK_BYTES)
    return any(first_byte in data[start : start + _BLOCK_BYTES].to_pybytes() for start in starts)


def split_entries(text: str, inside_entries: str) -> tuple[str, ...]:
    """Split one text by the first separator in it, other than those in `inside_entries`."""
    separators = [mark for mark in SEPARATORS if mark in text and mark not in inside_entries]
    texts = pa.array([text.strip().encode(errors="replace")]).cast(pa.string())
    return tuple(split(texts, separators[0] if separators else _DELIMITER)[0].as_py())


def are_bracketed(texts: pa.Array) -> pa.Array:
    bracketed = pc.match_substring_regex(texts, _BRACKETED)
    return pc.and_not(bracketed, pc.match_substring_regex(texts, RECORD)).fill_null(False)


def _unbracketed(texts: pa.Array) -> pa.Array:
    inner = pc.replace_substring_regex(texts, r"^(c|set)?[\[{(]|[\]})]$", "")
    delimited = pc.replace_substring_regex(inner, _ENTRY, rf"\1\2\3{_DELIMITER}")
    escaped = pc.match_substring(delimited, "\\")
    unescaped = pa.array(map(_unescaped, delimited.filter(escaped).to_pylist()), pa.string())
    return pc.replace_with_mask(delimited, escaped, unescaped)


def _unescaped(text: str) -> str:
    """Resolve backslash escapes as JSON does. Before any other character, drop the backslash."""

    def meaning(escape: re.Match[str]) -> str:
        with suppress(ValueError):
            return str(json.loads(f'"{escape[0]}"').encode(errors="replace").decode())
        return escape[0][1:]

    return re.sub(r"(\\u[0-9a-fA-F]{4})+|\\.", meaning, text)
