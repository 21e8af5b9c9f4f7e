"""Looks up and pages through the served catalogue: items table, trained items and upserts.

The server's catalogue service answers from these functions. An upsert is a call that adds an item,
or changes its attributes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from nearkin.arrays import Mask, Rows
from nearkin.live.descriptions import Description, descriptions
from nearkin.live.items import Items
from nearkin.query.filters import Filter


class Entry(NamedTuple):
    id: str
    attributes: Description
    hidden: bool  # the item is never recommended, for whatever reason


class Page(NamedTuple):
    rows: Rows
    total: int  # on all the pages
    has_more: bool


def rows_in_catalogue(items: Items, ids: Sequence[str]) -> Rows:
    """The rows of the ids that are in the catalogue, in the order given."""
    rows = items.rows(ids)
    return rows[_in_catalogue(items)[rows]]


def page_after(
    items: Items, after: str, count: int, filter: Filter | None = None, hidden: bool | None = None
) -> Page:
    """The first `count` matching items whose ids sort after `after`.

    Paging by id rather than by row makes pages fit together across workers, writes and versions.
    """
    wanted = _in_catalogue(items)
    if filter is not None:
        wanted &= items.attributes.matching(filter)
    if hidden is not None:
        wanted &= items.shown != hidden
    ids = items.all_ids()
    are_after = np.asarray(pc.greater(ids, after))
    later = np.flatnonzero(wanted & are_after)
    rows = later
    if len(later):
        lowest_ids = pc.bottom_k_unstable(ids.take(later), count)
        rows = later[np.asarray(lowest_ids, np.int64)]
    return Page(rows, total=int(wanted.sum()), has_more=len(later) > count)


def entries(items: Items, rows: Rows, attributes: Sequence[str] = ()) -> list[Entry]:
    """An entry for each row, with the named attributes, or with all if none are named."""
    for name in attributes:
        items.attributes.require(name)
    described = descriptions(items.attributes, rows, attributes or items.attributes.names)
    hidden = (~items.shown[rows]).tolist()
    return list(map(Entry, items.ids(rows), described, hidden))


def _in_catalogue(items: Items) -> Mask:
    """Which rows count as items. An id known only from later events counts only if it is shown."""
    known = items.shown | items.named
    known[: len(items.trained)] = True
    return known
