"""Lists in one cell: `a|b`, `a, b`, `a、b`, `a / b`, a line for each, `["a", "b"]` and `{a,b}`."""

import json
import re
from collections import Counter
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Mask

SEPARATORS = ("|", "\n", ";", ",", "、", "，", "；", "•", " · ", " / ")
BRACKETS = "[]"  # stands for the separator of a column whose lists are all in brackets

_SAMPLE = 500
_BLOCK_BYTES = 1 << 16
_LONGEST_ENTRY = 80  # characters, in a column whose name does not say that it holds lists
_MOST_WORDS = 4
_PARTING = "\x1f"
_BRACKETED = r"""(?s)^(\[.*\]|\{.*\}|(c?\(|set\()['"].*\)|\(\))$"""
_RECORD = r"""^[\[{\s]*\{\s*("[^"]*"|'[^']*'|\w+)\s*:"""
_ENTRY = r"""[\s,]*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^,]+))[\s,]*"""
_QUOTED = r"""(?:"([^"]*)"|'([^']*)')"""
_PROSE = re.compile(r"</?[a-zA-Z][^<>]*>|&#?\w+;|[^\W\d]{3}[.!?](\s|$)|。")

_PLURAL_NAMES = re.compile(
    r"(tags|categories|genres|keywords|labels|collections|colou?rs|sizes|materials|topics|themes|"
    r"ids|skus|images|urls|sells|flags|badges|allergens|amenities|languages|countries|platforms|"
    r"websites|list|kategorien|schlagw(ö|oe)rter|farben|gr(ö|oe)ssen|catégories|étiquettes|"
    r"motsclés|couleurs|tailles|categor[ií]as|etiquetas|colores|tallas|categorie|categorieën|"
    r"タグ|キーワード|标签)$"
)
_PLURAL_ENDING = re.compile(r"(?<![siu])s$|(gruppen|arten|ungen|ien|merkmale)$")
_PEOPLE = re.compile(r"author|artist|writer|director|creator|editor|composer")  # Woolf, Virginia
_CLAUSE = re.compile(r"^(and|but|or|with|for|not|und|aber|mit|et|mais|avec|y|pero|con) |^\d|\.$")
_SINGULAR_NAMES = re.compile(r"(tag|genre|keyword|colou?r|size|material|farbe|couleur)$")
_PATHS = re.compile(r"[ck]at[eé]gor|path|breadcrumb|type|taxonom|url|image")
_DECIMAL_WITH_UNIT = re.compile(r"\D*\d+,\d+[^,\d][^,]*")  # as in 4,5/5
_SHORT_WORDS = re.compile(r"[\w&'’-]+( [\w&'’-]+){0,3}")
_PROSE_NAMES = re.compile(
    r"(?<!tag)(title|name)$|descr|body|summary|text|note|comment|review|address|adresse|"
    r"beschreibung|bezeichnung|tit(el|re|olo|ulo)|商品名|タイトル|説明|住所"
)


def is_named_as_lists(name: str) -> bool:
    return bool(_PLURAL_NAMES.search(_plain(name)))


def find_separator(name: str, texts: pa.Array) -> str | None:
    """What parts the entries in a column with these different texts; None if they are no lists."""
    sample = _sample(texts)
    in_brackets = sample.filter(_are_bracketed(sample))
    if len(in_brackets) and (len(in_brackets) > 0.8 * len(sample) or is_named_as_lists(name)):
        return BRACKETS
    if _PROSE_NAMES.search(_plain(name)):
        return None
    having = {mark: np.flatnonzero(_holding(texts, mark)) for mark in (*SEPARATORS, "/")}
    # A slash also parts the levels of a path, so any other separator comes first.
    for separator in sorted(
        having, key=lambda mark: ("/" in mark, mark == "/", -len(having[mark]))
    ):
        rows = having[separator]
        cells = texts.take(rows[:: len(rows) // _SAMPLE + 1]).to_pylist()
        if cells and _are_lists(name, cells, sample.to_pylist(), separator):
            return separator
    return None


def split(texts: pa.Array, separator: str) -> pa.Array:
    """The trimmed entries of each text. Brackets are understood whatever the separator."""
    texts = texts.cast(pa.string())
    separator = "," if separator == BRACKETS else separator
    if any(may_hold(texts, sign) for sign in "[{(\\") or _any_starts_with_quote(texts):
        lists = pc.split_pattern(_parted(texts, separator), _PARTING)
    else:
        lists = pc.split_pattern(texts, separator)
    entries = pc.utf8_trim_whitespace(lists.values)
    filled = np.asarray(pc.not_equal(entries, ""))
    if filled.all():
        return pa.ListArray.from_arrays(np.asarray(lists.offsets), entries, mask=texts.is_null())
    offsets = np.append(0, np.cumsum(filled))[np.asarray(lists.offsets)].astype(np.int32)
    return pa.ListArray.from_arrays(offsets, entries.filter(filled), mask=texts.is_null())


def _parted(texts: pa.Array, separator: str) -> pa.Array:
    """With `_PARTING` between the entries, where brackets, quotes or escapes hold separators."""
    parted = pc.replace_substring(texts, separator, _PARTING)
    parted = pc.replace_substring(parted, f"\\{_PARTING}", separator)  # as WooCommerce escapes it
    if _any_starts_with_quote(texts):
        parted = pc.coalesce(_unquoted(texts, separator), parted)
    bracketed = _are_bracketed(texts)
    return pc.replace_with_mask(parted, bracketed, _unbracketed(texts.filter(bracketed)))


def _any_starts_with_quote(texts: pa.Array) -> bool:
    return any(pc.any(pc.starts_with(texts, quote)).as_py() for quote in "\"'")


def _unquoted(texts: pa.Array, separator: str) -> pa.Array:
    """The parted entries of a text such as `"a", "b"`, and null for any other."""
    entry = rf"{_QUOTED}\s*(?:\Q{separator.strip(' ')}\E\s*|$)"
    are_quoted = pc.match_substring_regex(texts, f"^({entry})+$")
    quoted = pc.if_else(are_quoted, texts, None)
    return pc.replace_substring_regex(quoted, entry, rf"\1\2{_PARTING}")


def may_hold(texts: pa.Array, sign: str) -> bool:
    """A search of the bytes, which is many times faster than one of each text."""
    data = texts.buffers()[2]
    first_byte = sign.strip(" ").encode()[:1]
    starts = range(0, 0 if data is None else data.size, _BLOCK_BYTES)
    return any(first_byte in data[start : start + _BLOCK_BYTES].to_pybytes() for start in starts)


def _holding(texts: pa.Array, sign: str) -> Mask:
    if not may_hold(texts, sign):
        return np.zeros(len(texts), bool)
    return np.asarray(pc.match_substring(texts, sign).fill_null(False))


def entries_of(text: str, known: str) -> tuple[str, ...]:
    """The entries of one text. `known` has the separators that are part of its column's entries."""
    separators = [mark for mark in SEPARATORS if mark in text and mark not in known]
    texts = pa.array([text.strip().encode(errors="replace")]).cast(pa.string())
    return tuple(split(texts, separators[0] if separators else _PARTING)[0].as_py())


def _are_lists(name: str, cells: list[str], others: list[str], separator: str) -> bool:
    """Whether the separator in these cells parts entries, and not clauses or `Lyon, France`."""
    if "/" in separator:
        return _are_parted_by_slashes(name, cells, others, separator)
    if is_named_as_lists(name):
        return True
    if sum(bool(_PROSE.search(cell) or re.match(_RECORD, cell)) for cell in cells) > len(cells) / 3:
        return False
    lists = [[entry.strip() for entry in cell.split(separator)] for cell in cells]
    entries = [entry for entries in lists for entry in entries if entry]
    if not entries or np.mean([len(entry) > _LONGEST_ENTRY for entry in entries]) > 0.1:
        return False
    if separator == "|":
        return True
    if separator in "、，；":  # they also part clauses, and no spaces show how long those are
        return _entries_move(lists, others, separator)
    if np.mean([len(entry.split()) for entry in entries]) > _MOST_WORDS:
        return False
    if separator != "," or _SINGULAR_NAMES.search(_plain(name)):
        return not all(re.fullmatch(r"\D*\d+,\d+\D*", cell) for cell in cells)  # as in 1,5 l
    are_decimals = all(_DECIMAL_WITH_UNIT.fullmatch(cell) for cell in cells)
    return not are_decimals and _are_parted_by_commas(name, lists, others)


def _are_parted_by_commas(name: str, lists: list[list[str]], others: list[str]) -> bool:
    entries = [entry for own in lists for entry in own if entry]
    if any(_CLAUSE.search(entry) for entry in entries):
        return _entries_move(lists, others, ",")
    are_people = _PEOPLE.search(_plain(name)) and all(len(own) == 2 for own in lists)
    is_plural = _PLURAL_ENDING.search(_plain(name)) and not are_people
    are_keywords = all(entry.islower() and len(entry.split()) <= 2 for entry in entries)
    return bool(is_plural) or are_keywords or _entries_move(lists, others, ",")


def _are_parted_by_slashes(name: str, cells: list[str], others: list[str], separator: str) -> bool:
    """`red / green` is a list. `Home / Kitchen`, `AC/DC`, `1/2` and a link are not."""
    lists = [[entry.strip() for entry in cell.split(separator)] for cell in cells]
    entries = [entry for own in lists for entry in own]
    if not all(_SHORT_WORDS.fullmatch(entry) for entry in entries) or _PATHS.search(_plain(name)):
        return False
    if separator == "/":
        is_named = is_named_as_lists(name) or _SINGULAR_NAMES.search(_plain(name))
        return bool(is_named) and _entries_move(lists, others, separator)
    return is_named_as_lists(name) or _entries_move(lists, others, separator)


def _entries_move(lists: list[list[str]], others: list[str], separator: str) -> bool:
    """An entry of a list turns up in any place, which `France` or `Inc.` after a comma does not."""
    firsts = {text.partition(separator)[0].strip() for text in others} | {own[0] for own in lists}
    later = Counter(entry for own in lists for entry in own[1:] if entry not in ("", own[0]))
    moving = sum(count for entry, count in later.items() if entry in firsts)
    return moving > 0 and moving >= later.total() / 4


def _are_bracketed(texts: pa.Array) -> pa.Array:
    bracketed = pc.match_substring_regex(texts, _BRACKETED)
    return pc.and_not(bracketed, pc.match_substring_regex(texts, _RECORD)).fill_null(False)


def _unbracketed(texts: pa.Array) -> pa.Array:
    inner = pc.replace_substring_regex(texts, r"^(c|set)?[\[{(]|[\]})]$", "")
    parted = pc.replace_substring_regex(inner, _ENTRY, rf"\1\2\3{_PARTING}")
    escaped = pc.match_substring(parted, "\\")
    unescaped = pa.array(map(_unescaped, parted.filter(escaped).to_pylist()), pa.string())
    return pc.replace_with_mask(parted, escaped, unescaped)


def _unescaped(text: str) -> str:
    def meaning(escape: re.Match[str]) -> str:
        with suppress(ValueError):
            return str(json.loads(f'"{escape[0]}"').encode(errors="replace").decode())
        return escape[0][1:]

    return re.sub(r"(\\u[0-9a-fA-F]{4})+|\\.", meaning, text)


def _sample(texts: pa.Array) -> pa.Array:
    given = np.flatnonzero(texts.is_valid())
    return texts.take(given[:: len(given) // _SAMPLE + 1])


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
