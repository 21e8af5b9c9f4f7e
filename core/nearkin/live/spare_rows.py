"""Rows for the items that a caller names and the model has never seen.

Filters and rules know items only by their rows, so a request borrows blank rows from a widened copy
of the snapshot. The copy is cached until the items change, rather than made for each request.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.live.items import Items
from nearkin.live.snapshot_cache import SnapshotCache
from nearkin.live.state import ServingState
from nearkin.scoring.cold_start import KeysFromText

# The copies come in few sizes, so that requests share them: 32 spare rows, 128, 512 and so on.
_FEWEST_ROWS = 32
_GROWTH = 4
_CACHE = SnapshotCache(most=16)


class _Widened(NamedTuple):
    items: Items
    keys_from_text: KeysFromText


def spare_id(number: int) -> str:
    """The placeholder id of a blank row. It cannot clash, since no real id contains NUL."""
    return f"\0{number}"


def with_spare_rows(state: ServingState, wanted: int) -> ServingState:
    """A copy of the state with at least `wanted` blank items after its own.

    Every item that an upsert has not hidden is shown: the caller vouches for the items that it
    names, even if the items table lacks them.
    """
    count = _FEWEST_ROWS
    while count < wanted:
        count *= _GROWTH
    items, keys_from_text = _CACHE.get(state.items, count, lambda: _widened(state, count))
    return replace(state, items=items, keys_from_text=keys_from_text)


def _widened(state: ServingState, count: int) -> _Widened:
    items = replace(state.items, search=None)  # so that the placeholder ids are not indexed
    items = items.including(map(spare_id, range(count)))
    upserts = state.updates.items
    hidden_ids = upserts["item"].filter(upserts["hidden"]).to_pylist()
    shown = np.ones(len(items), bool)
    shown[items.rows(hidden_ids)] = False
    items = replace(items, shown=shown)
    return _Widened(items, replace(state.keys_from_text, size=len(items)))
