"""Finds items and users by what someone types, whatever its case and accents."""

import unicodedata
from collections import defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Mask, Rows
from nearkin.pipeline.recommender import Recommender

_MOST_WORDS, _LONGEST_WORD = 8, 100
_LAST_ACCENTED = 0x1FFF  # Latin, Greek and Cyrillic letters all come before it


class User(NamedTuple):
    id: str
    items: int
    is_new: bool  # they came after training


def items_with(recommender: Recommender, words: str) -> Rows:
    """Those with every word in their id or title, the most popular first."""
    items = recommender.items
    ids = items.all_ids()
    found = np.ones(len(items), bool)
    for pattern in _patterns(words):
        found &= _containing(ids, pattern) | items.attributes.containing("title", pattern)
    rank = recommender.state.popularity.astype(float)
    rank[items.rows([words.strip()])] = np.inf
    rows = np.flatnonzero(found)
    return rows[np.argsort(-rank[rows], kind="stable")]


def users_with(recommender: Recommender, words: str) -> pa.Array:
    """Those with every word in their id: who came after training, and then from busy to quiet."""
    graph, updates = recommender.trained.graph, recommender.state.updates
    trained = graph.users.ids.take(np.argsort(-np.diff(graph.matrix.indptr), kind="stable"))
    if updates.deleted:
        trained = trained.filter(~updates.deleted.among(trained.to_pylist()))
    blocks = [block.table["user"].cast(trained.type) for block in updates.events]
    recorded = pa.chunked_array(blocks, trained.type).unique().sort()
    ids = pa.concat_arrays([_without(recorded, trained), trained])
    for pattern in _patterns(words):
        ids = ids.filter(_containing(ids, pattern))
    return ids


def user_meant(recommender: Recommender, typed: str) -> str:
    """The id as a request means it, unless it is unknown and only one id is spelled nearly so."""
    [user] = recommender.spelling.users([typed])
    if recommender.state.users.row(user) >= 0 or recommender.history(user):
        return user
    ids = users_with(recommender, typed)
    alike = ids.filter(_containing(ids, r"^\s*" + r"\s+".join(_patterns(typed)) + r"\s*$"))
    return str(alike[0].as_py()) if len(alike) == 1 else typed.strip()


def described(recommender: Recommender, ids: pa.Array) -> list[User]:
    users = recommender.state.users
    return [User(id, len(recommender.history(id)), users.row(id) < 0) for id in ids.to_pylist()]


def _patterns(words: str) -> list[str]:
    """For RE2. A letter stands for all its accented forms, so no column has to be rewritten."""

    def any_form(letter: str) -> str:
        forms = "".join(rf"\x{{{ord(form):x}}}" for form in letter + _accented().get(letter, ""))
        return rf"[{forms}]\p{{Mn}}*"

    typed = unicodedata.normalize("NFC", words).split()[:_MOST_WORDS]
    return ["".join(any_form(_plain(c)) for c in word[:_LONGEST_WORD]) for word in typed]


def _plain(letter: str) -> str:
    is_accented = ord(letter) <= _LAST_ACCENTED
    return unicodedata.normalize("NFD", letter.lower())[0] if is_accented else letter


@cache
def _accented() -> dict[str, str]:
    forms = defaultdict[str, str](str)
    for letter in map(chr, range(0x80, _LAST_ACCENTED + 1)):
        forms[_plain(letter)] += letter
    return dict(forms)


def _containing(ids: pa.Array, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(ids, pattern, ignore_case=True))


def _without(ids: pa.Array, others: pa.Array) -> pa.Array:
    return ids.filter(pc.invert(pc.is_in(ids, others)))
