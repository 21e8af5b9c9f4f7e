"""Recognizes the usual names of event types, such as `add_to_cart` or `refund`.

A name gives the event's default effect (like, dislike, return or none) and its family.
"""

import re
from collections.abc import Callable
from enum import IntEnum
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from nearkin.data.effects import Effect
from nearkin.data.names import plain_name

_MOST_REMEMBERED = 256  # names of types whose look-ups are cached
_FEW = 24  # up to this many events, a look-up for each is cheaper than finding distinct types


class Family(IntEnum):
    """A group of related event types. A return cancels only a like of its own family.

    Stored versions hold these numbers, so they must not change.
    """

    PURCHASE = 0
    CART = 1
    WISHLIST = 2
    PRAISE = 3
    OTHER = 4


# The patterns are for a name in lower case, without punctuation or spaces.
_CART = "(shopping)?(cart|basket|bag)"
_WISHLIST = "(wish|watch)list"
_THING = "(product|item|order|purchase)?"
_LIKES = {
    Family.PURCHASE: (
        f"{_THING}(purchased?|buy|bought|order(ed)?|sale|transaction)|"
        "(order|purchase|checkout)(completed?|placed)|(placed?|completed?)(order|purchase)"
    ),
    Family.CART: f"{_THING}add(ed)?(to)?{_CART}|{_CART}(add(ed)?)?|(product|item)added",
    Family.WISHLIST: f"{_THING}add(ed)?(to)?{_WISHLIST}|{_WISHLIST}(add(ed)?)?|save|bookmark",
    Family.PRAISE: "like|fav|favou?rite|star|follow",
    Family.OTHER: f"(detail)?(page)?{_THING}(view|click)(ed)?{_THING}|pv|selectitem",
}
_RETURNS = {
    Family.PURCHASE: f"{_THING}(return|refund|cancell?)(s|ed|ation)?{_THING}",
    Family.CART: f"{_THING}removed?(from)?{_CART}|{_CART}remov(ed?|al)|(product|item)removed",
    Family.WISHLIST: (
        f"{_THING}removed?(from)?{_WISHLIST}|{_WISHLIST}remov(ed?|al)|un(save|bookmark)"
    ),
    Family.PRAISE: "un(like|fav|favou?rite|star|follow)",
}
_DISLIKES = "disliked?|thumbs?down|downvoted?|notinterested"
_IMPRESSIONS = (
    f"({_THING}|ad|list|recommendation)impressions?|exposure|"
    "view(itemlist|promotion)|(productlist|promotion)viewed"
)

# Each pattern's effect, where None is to do nothing.
_EFFECTS: dict[str, Effect | None] = {
    **dict.fromkeys(_RETURNS.values(), Effect.RETURN),
    _DISLIKES: Effect.DISLIKE,
    _IMPRESSIONS: None,
}


@lru_cache(_MOST_REMEMBERED)
def usual_effect(name: str) -> Effect | None:
    """A type's default effect: a like, unless the name is known otherwise. None means ignore it."""
    plain = plain_name(name)
    for pattern, effect in _EFFECTS.items():
        if re.fullmatch(pattern, plain):
            return effect
    return Effect.LIKE


@lru_cache(_MOST_REMEMBERED)
def usual_family(name: str) -> Family | None:
    """The family of a well-known type name, or None for any other name."""
    plain = plain_name(name)
    for family, pattern in [*_LIKES.items(), *_RETURNS.items()]:
        if re.fullmatch(pattern, plain):
            return family
    return None


def in_lower_case(types: pa.Array) -> pa.Array:
    """Lower-case the type names. Types are case-insensitive, so a log keeps one spelling."""
    encoded = _encoded(types)
    names = [name.lower() for name in encoded.dictionary.to_pylist()]
    return pa.array(names, pa.large_string()).take(encoded.indices)


def for_each_type(
    types: pa.Array | pa.ChunkedArray, value_of: Callable[[str], Any], dtype: DTypeLike
) -> NDArray[Any]:
    """Apply `value_of` to each event's type name. A missing type is passed as ""."""
    if len(types) <= _FEW:
        return np.array([value_of(name or "") for name in types.to_pylist()], dtype)
    encoded = _encoded(types)
    names = [*encoded.dictionary.to_pylist(), ""]
    values = np.array([value_of(name) for name in names], dtype)
    return np.asarray(values[np.asarray(encoded.indices.fill_null(len(names) - 1))])


def _encoded(types: pa.Array | pa.ChunkedArray) -> pa.DictionaryArray:
    text = types.cast(pa.large_string())
    if isinstance(text, pa.ChunkedArray):
        text = text.combine_chunks()
    return pc.dictionary_encode(text)
