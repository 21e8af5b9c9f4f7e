"""Decides whether a text column holds lists, and which separator they use.

A separator alone proves nothing: `red, green` is a list, but `Lyon, France`, `1,5 l` and a sentence
are not. So the column's name and a sample of its cells are both weighed.
"""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Rows
from nearkin.data.lists import BRACKETS, RECORD, SEPARATORS, are_bracketed, may_hold
from nearkin.data.names import plain_name

_SAMPLED_CELLS = 500
_LONGEST_ENTRY = 80  # characters, in a column whose name does not say that it holds lists
_MOST_WORDS = 4  # in an entry, on average

# Patterns for a column's name, without case or punctuation.
_LIST_NAMES = re.compile(
    r"(tags|categories|genres|keywords|labels|collections|colou?rs|sizes|materials|topics|themes|"
    r"ids|skus|images|urls|sells|flags|badges|allergens|amenities|languages|countries|platforms|"
    r"websites|list|kategorien|schlagw(ö|oe)rter|farben|gr(ö|oe)ssen|catégories|étiquettes|"
    r"motsclés|couleurs|tailles|categor[ií]as|etiquetas|colores|tallas|categorie|categorieën|"
    r"タグ|キーワード|标签)$"
)
_SINGULAR_LIST_NAMES = re.compile(r"(tag|genre|keyword|colou?r|size|material|farbe|couleur)$")
_PLURAL_ENDING = re.compile(r"(?<![siu])s$|(gruppen|arten|ungen|ien|merkmale)$")
_PEOPLE_NAMES = re.compile(r"author|artist|writer|director|creator|editor|composer")
_PATH_NAMES = re.compile(r"[ck]at[eé]gor|path|breadcrumb|type|taxonom|url|image")
_PROSE_NAMES = re.compile(
    r"(?<!tag)(title|name)$|descr|body|summary|text|note|comment|review|address|adresse|"
    r"beschreibung|bezeichnung|tit(el|re|olo|ulo)|商品名|タイトル|説明|住所"
)

# Patterns for a cell or an entry.
_HTML_OR_SENTENCE = re.compile(r"</?[a-zA-Z][^<>]*>|&#?\w+;|[^\W\d]{3}[.!?](\s|$)|。")
_CLAUSE = re.compile(r"^(and|but|or|with|for|not|und|aber|mit|et|mais|avec|y|pero|con) |^\d|\.$")
_DECIMAL = re.compile(r"\D*\d+,\d+\D*")  # as in 1,5 l
_DECIMAL_WITH_UNIT = re.compile(r"\D*\d+,\d+[^,\d][^,]*")  # as in 4,5/5
_SHORT_WORDS = re.compile(r"[\w&'’-]+( [\w&'’-]+){0,3}")


def is_named_as_lists(name: str) -> bool:
    return bool(_LIST_NAMES.search(plain_name(name)))


def find_separator(name: str, texts: pa.Array) -> str | None:
    """The separator of a column with these distinct texts, or None if they are no lists."""
    sample = _sample(texts, np.flatnonzero(texts.is_valid()))
    bracketed = len(sample.filter(are_bracketed(sample)))
    if bracketed and (bracketed > 0.8 * len(sample) or is_named_as_lists(name)):
        return BRACKETS
    if _PROSE_NAMES.search(plain_name(name)):
        return None
    rows_with = {separator: _rows_with(texts, separator) for separator in (*SEPARATORS, "/")}

    def priority(separator: str) -> tuple[bool, bool, int]:
        """The commonest first, but slashes last, since they also separate a path's levels."""
        return "/" in separator, separator == "/", -len(rows_with[separator])

    for separator in sorted(rows_with, key=priority):
        cells = _sample(texts, rows_with[separator]).to_pylist()
        if cells and _are_lists(name, cells, sample.to_pylist(), separator):
            return separator
    return None


def _are_lists(name: str, cells: list[str], sample: list[str], separator: str) -> bool:
    """Whether `cells`, which all contain the separator, are lists.

    `sample` is drawn from the whole column, and so includes the cells with a single entry.
    """
    lists = [[entry.strip() for entry in cell.split(separator)] for cell in cells]
    if "/" in separator:
        return _are_slash_lists(name, lists, sample, separator)
    if is_named_as_lists(name):
        return True
    if sum(map(_is_prose_or_record, cells)) > len(cells) / 3:
        return False
    entries = [entry for of_cell in lists for entry in of_cell if entry]
    if not entries or np.mean([len(entry) > _LONGEST_ENTRY for entry in entries]) > 0.1:
        return False
    if separator == "|":
        return True
    if separator in "、，；":  # these also end clauses, and no spaces show how long those are
        return _entries_change_places(lists, sample, separator)
    if np.mean([len(entry.split()) for entry in entries]) > _MOST_WORDS:
        return False
    if separator != "," or _SINGULAR_LIST_NAMES.search(plain_name(name)):
        return not all(map(_DECIMAL.fullmatch, cells))
    if all(map(_DECIMAL_WITH_UNIT.fullmatch, cells)):
        return False
    return _are_comma_lists(name, lists, sample)


def _is_prose_or_record(cell: str) -> bool:
    return bool(_HTML_OR_SENTENCE.search(cell) or re.match(RECORD, cell))


def _are_comma_lists(name: str, lists: list[list[str]], sample: list[str]) -> bool:
    entries = [entry for of_cell in lists for entry in of_cell if entry]
    if any(map(_CLAUSE.search, entries)):
        return _entries_change_places(lists, sample, ",")
    are_pairs = all(len(of_cell) == 2 for of_cell in lists)
    are_people = are_pairs and _PEOPLE_NAMES.search(plain_name(name))  # as in `Woolf, Virginia`
    is_plural = _PLURAL_ENDING.search(plain_name(name)) and not are_people
    are_keywords = all(entry.islower() and len(entry.split()) <= 2 for entry in entries)
    return bool(is_plural) or are_keywords or _entries_change_places(lists, sample, ",")


def _are_slash_lists(name: str, lists: list[list[str]], sample: list[str], separator: str) -> bool:
    """`red / green` is a list. `Home / Kitchen`, `AC/DC`, `1/2` and a link are not."""
    entries = [entry for of_cell in lists for entry in of_cell]
    if not all(map(_SHORT_WORDS.fullmatch, entries)) or _PATH_NAMES.search(plain_name(name)):
        return False
    if separator == "/":
        is_named = is_named_as_lists(name) or _SINGULAR_LIST_NAMES.search(plain_name(name))
        return bool(is_named) and _entries_change_places(lists, sample, separator)
    return is_named_as_lists(name) or _entries_change_places(lists, sample, separator)


def _entries_change_places(lists: list[list[str]], sample: list[str], separator: str) -> bool:
    """Whether later entries often come first in other cells, which `France` or `Inc.` never do."""
    first_entries = {text.partition(separator)[0].strip() for text in sample}
    later_entries = Counter[str]()
    for first, *later in lists:
        first_entries.add(first)
        later_entries.update(entry for entry in later if entry not in ("", first))
    also_first = sum(count for entry, count in later_entries.items() if entry in first_entries)
    return also_first > 0 and also_first >= later_entries.total() / 4


def _rows_with(texts: pa.Array, separator: str) -> Rows:
    if not may_hold(texts, separator):
        return np.empty(0, np.int64)
    return np.flatnonzero(pc.match_substring(texts, separator).fill_null(False))


def _sample(texts: pa.Array, rows: Rows) -> pa.Array:
    return texts.take(rows[:: len(rows) // _SAMPLED_CELLS + 1])
