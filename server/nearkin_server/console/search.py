"""The console's search boxes: finds items by their text, and users by a part of their id.

Items are found by the same search as in the API. A user's id matches whatever its case and accents.
"""

import unicodedata
from collections import defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Mask, Rows
from nearkin.errors import NotFoundError
from nearkin.pipeline.recommender import Recommender
from nearkin.pipeline.user_records import UserRecord, user_record
from nearkin.query.request import LONGEST_QUERY

_MOST_WORDS = 8  # of a search for users; further ones are ignored
_LONGEST_WORD = 100  # characters
_LAST_ACCENTED = 0x1FFF  # Latin, Greek and Cyrillic letters all come before it


class User(NamedTuple):
    id: str
    items: int  # how many they have had
    is_new: bool  # they came after training


def items_with(recommender: Recommender, words: str) -> Rows:
    """The items that the API's search finds, best first, even those that are not on offer."""
    return recommender.find(words[:LONGEST_QUERY], prefix=True)


def users_with(recommender: Recommender, words: str, without: str = "") -> pa.Array:
    """The ids that contain every word, except the id `without`.

    Users who came after training are first, then the trained ones from busy to quiet, and last
    those who have no likes.
    """
    graph = recommender.trained.graph
    deleted = recommender.state.updates.deleted

    def are_matches(ids: pa.Array) -> Mask:
        found = np.array(pc.not_equal(ids, without))
        for pattern in _patterns(words):
            found &= _containing(ids, pattern)
        return found

    def undeleted(ids: pa.Array) -> pa.Array:
        return ids.filter(~deleted.among(ids.to_pylist())) if deleted else ids

    rows = np.flatnonzero(are_matches(graph.users.ids))
    activity = np.diff(graph.matrix.indptr)[rows]
    trained = undeleted(graph.users.ids.take(rows[np.argsort(-activity, kind="stable")]))

    later = _later_users(recommender)
    later = _without(later.filter(are_matches(later)).sort(), trained)

    others = _stored_without_likes(recommender)
    others = undeleted(others.filter(are_matches(others)))
    others = _without(_without(others, trained), later)

    return _without(pa.concat_arrays([later, trained, others]), _merged(recommender, "source"))


def record_of(recommender: Recommender, user: str) -> UserRecord | None:
    """What `GetUser` gives, or None if nothing is known of them."""
    try:
        return user_record(recommender, user)
    except NotFoundError:
        return None


def user_meant(recommender: Recommender, typed: str) -> str:
    """The typed id, or if it is unknown, the one id that differs only in case or accents."""
    [user] = recommender.id_normalizer.users([typed])
    if record_of(recommender, user) is not None:
        return user
    ids = users_with(recommender, typed)
    whole_id = r"^\s*" + r"\s+".join(_patterns(typed)) + r"\s*$"
    alike = ids.filter(_containing(ids, whole_id))
    return str(alike[0].as_py()) if len(alike) == 1 else typed.strip()


def described(recommender: Recommender, ids: pa.Array) -> list[User]:
    users = recommender.state.users
    return [User(id, len(recommender.history(id)), users.row(id) < 0) for id in ids.to_pylist()]


def _later_users(recommender: Recommender) -> pa.Array:
    """Those with an event or an upsert since training."""
    updates = recommender.state.updates
    columns = [block.table["user"].unique() for block in updates.events]
    return _distinct([*columns, *updates.users["item"].chunks])


def _stored_without_likes(recommender: Recommender) -> pa.Array:
    """Those with attributes, a dislike or a merged id. Some may have likes too."""
    columns = [recommender.trained.graph.user_table.items.ids, _merged(recommender, "target")]
    if recommender.trained.feedback is not None:
        columns.append(recommender.trained.feedback.users.ids)
    return _distinct(columns)


def _merged(recommender: Recommender, side: str) -> pa.Array:
    """The ids that were merged into others, as `source`, or those others, as `target`."""
    return _distinct([block.table[side] for block in recommender.state.updates.merges.blocks])


def _distinct(columns: list[pa.Array]) -> pa.Array:
    texts = [column.cast(pa.large_string()) for column in columns]
    return pa.chunked_array(texts, pa.large_string()).unique()


def _patterns(words: str) -> list[str]:
    """A regular expression for each word, in which a letter matches all its accented forms."""
    typed = unicodedata.normalize("NFC", words).split()[:_MOST_WORDS]
    return ["".join(map(_any_form, word[:_LONGEST_WORD])) for word in typed]


def _any_form(letter: str) -> str:
    """A pattern for the letter with any accent: as one character, or with combining marks."""
    plain = _plain(letter)
    forms = plain + _accented().get(plain, "")
    escaped = "".join(rf"\x{{{ord(form):x}}}" for form in forms)
    return rf"[{escaped}]\p{{Mn}}*"


def _plain(letter: str) -> str:
    """The letter in lower case, without its accent."""
    if ord(letter) > _LAST_ACCENTED:
        return letter
    return unicodedata.normalize("NFD", letter.lower())[0]


@cache
def _accented() -> dict[str, str]:
    """For each plain letter, all its accented forms."""
    forms = defaultdict[str, str](str)
    for letter in map(chr, range(0x80, _LAST_ACCENTED + 1)):
        forms[_plain(letter)] += letter
    return dict(forms)


def _containing(ids: pa.Array, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(ids, pattern, ignore_case=True))


def _without(ids: pa.Array, others: pa.Array) -> pa.Array:
    return ids.filter(pc.invert(pc.is_in(ids, others))) if len(ids) and len(others) else ids
