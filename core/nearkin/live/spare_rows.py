"""Rows for the items that a caller names and the model has never seen.

Filters and rules know items only by their rows, so a request borrows blank rows from a widened copy
of the snapshot. The copy is cached until the items change, rather than made for each request.
"""

from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from nearkin.live.items import Items
from nearkin.live.state import ServingState
from nearkin.scoring.cold_start import KeysFromText

_FEWEST = 32
_GROWTH = 4


class _Widened(NamedTuple):
    items: Items
    keys_from_text: KeysFromText


_WIDENED: WeakKeyDictionary[Items, dict[int, _Widened]] = WeakKeyDictionary()


def spare_id(number: int) -> str:
    """The placeholder id of a blank row. It cannot clash, since no real id contains NUL."""
    return f"\0{number}"


def with_spare_rows(state: ServingState, wanted: int) -> ServingState:
    """A copy of the state with at least `wanted` blank items after its own.

    Every item that an upsert has not hidden is shown: the caller vouches for the items that it
    names, even if the items table lacks them.
    """
    count = _FEWEST
    while count < wanted:
        count *= _GROWTH
    by_count = _WIDENED.setdefault(state.items, {})
    if count not in by_count:
        by_count[count] = _widened(state, count)
    items, keys_from_text = by_count[count]
    return replace(state, items=items, keys_from_text=keys_from_text)


def _widened(state: ServingState, count: int) -> _Widened:
    items = replace(state.items, search=None).including(map(spare_id, range(count)))
    changes = state.updates.items
    shown = np.ones(len(items), bool)
    shown[items.rows(changes["item"].filter(changes["hidden"]).to_pylist())] = False
    items = replace(items, shown=shown)
    return _Widened(items, replace(state.keys_from_text, size=len(items)))
