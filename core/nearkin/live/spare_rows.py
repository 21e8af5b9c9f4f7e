"""Rows for the items that a caller names and the model has never seen.

Filters and rules know items only by their rows. So a request borrows blank rows from a copy of the
snapshot, which is made once for each change of the items, and not for each request.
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
    """That of a blank row. No real id holds NUL."""
    return f"\0{number}"


def with_spare_rows(state: ServingState, wanted: int) -> ServingState:
    """With so many blank items after its own, or more. Every item that is not hidden is on offer.

    The caller vouches for the items that it names, whatever the items table lacks.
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
