"""Decides which of a placement's pins apply to one request, and at which places of its list.

A placement is the stored settings of one place on a page, and a pin fixes one item's position. A
pin never brings an item that the request could not get, such as one that its filter rules out.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Mask
from nearkin.live.id_normalizer import IdNormalizer
from nearkin.live.state import ServingState
from nearkin.pipeline.placement_items import pinned_row
from nearkin.pipeline.placement_shelves import PlacementShelves
from nearkin.pipeline.preparing import Prepared
from nearkin.query.placement import Pin
from nearkin.query.shelf import Shelf


class PlacedPin(NamedTuple):
    item: int
    label: str


def placed_pins(
    state: ServingState, shelves: PlacementShelves, pins: Sequence[Pin]
) -> dict[int, PlacedPin]:
    """The pins that apply, by place from 0. If two want one place, the later moves down."""
    if not pins:
        return {}
    normalizer = IdNormalizer(state.model.graph)
    items = [pinned_row(state.items, normalizer, pin.item) for pin in pins]
    if shelves.is_search:
        known = [item for item in items if item >= 0]
        may_be_pinned = _found_by_search(shelves.first, known, len(state.items))
    else:
        may_be_pinned = _eligible(shelves)

    placed: dict[int, PlacedPin] = {}
    taken = set()
    for pin, item in zip(pins, items, strict=True):
        if item < 0 or not may_be_pinned[item] or item in taken:
            continue
        place = pin.position - 1
        while place in placed:
            place += 1
        placed[place] = PlacedPin(item, pin.label)
        taken.add(item)
    return placed


def _eligible(shelves: PlacementShelves) -> Mask:
    """The items that the first shelf may hold. On the shelf `new`, a pin need not be new."""
    request = shelves.request
    eligible = shelves.first.query.eligible
    is_new_shelf = (shelves.substitute or request.shelf) == Shelf.NEW
    if not is_new_shelf or request.query:
        return eligible
    any_unseen = replace(request, shelf=None, include_seen=False)
    return eligible | shelves.prepare(any_unseen).query.eligible


def _found_by_search(search: Prepared, items: list[int], size: int) -> Mask:
    """A mask of `size` items: those of `items` that are eligible and match the search."""
    wanted = np.zeros(size, bool)
    wanted[items] = True
    matches = search.pipeline.first_stage.retrieve(search.query.within(wanted), len(items) or 1)
    found = np.zeros(size, bool)
    found[matches.items] = True
    return found
