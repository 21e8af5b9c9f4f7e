"""The gate's comparisons of a new version's data with the live one's, to catch a broken export.

The gate (`gate.py`) decides whether the new version may replace the one that is being served. These
functions measure the sizes of the data, the user-item pairs that have gone, and the attributes that
were lost. The data of users who have been deleted since does not count as missing.
"""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Mask
from nearkin.data.catalog import Catalog
from nearkin.data.graph import Graph
from nearkin.data.vocabulary import Vocabulary
from nearkin.manifest import Manifest
from nearkin.model import Model

_SCANNED_PAIRS = 10_000_000  # of the live version, to find those that the new data should have
_LOOKED_UP_PAIRS = 100_000  # of those, in the new data


def manifest_sizes(manifest: Manifest) -> dict[str, int]:
    data = manifest.data
    return {"events": data.events, "users": data.users, "items": data.items}


def sizes(model: Model, without: Vocabulary | None = None) -> dict[str, int]:
    """How much data a model has, `without` some of its users."""
    graph = model.trained.graph
    counts = manifest_sizes(model.manifest)
    sold = np.ones(len(graph.items), bool)
    if without:
        rows = graph.users.rows(without)
        buyers = np.bincount(graph.matrix[rows].indices, minlength=len(graph.items))
        sold = graph.popularity > buyers
        counts["events"] -= int(model.trained.histories.lengths[rows].sum())
        counts["users"] -= len(rows)
        counts["items"] = int(sold.sum())
    table = graph.catalog.items
    if len(table):
        counts["rows of the items table"] = len(table)
        counts["sold items in that table"] = int((table.rows(graph.items)[sold] >= 0).sum())
    if len(graph.user_table.items):
        is_described = graph.user_table.items.rows(graph.users) >= 0
        if without:
            is_described[graph.users.rows(without)] = False
        counts["users with a row in the users table"] = int(is_described.sum())
    return counts


def missing_share(new: Graph, live: Graph, deleted: Vocabulary) -> float:
    """The share of the live pairs that the new graph should have, and has not.

    Pairs older than all the new data have left a moving window, and are excused. If that is all
    of them, only their items are looked for.
    """
    pairs = np.arange(0, live.matrix.nnz, live.matrix.nnz // _SCANNED_PAIRS + 1)
    live_users = np.searchsorted(live.matrix.indptr, pairs, "right") - 1
    new_items = new.items.rows(live.items)[live.matrix.indices[pairs]]  # -1 where it lacks one
    not_deleted = deleted.rows(live.users)[live_users] < 0
    if not not_deleted.any():
        return 0.0
    expected = not_deleted
    if new.times is not None and live.times is not None:
        expected = not_deleted & (live.times[pairs] >= new.times.min())
    if not expected.any():
        return float(np.mean(new_items[not_deleted] < 0))

    sample = np.flatnonzero(expected)
    sample = sample[:: math.ceil(len(sample) / _LOOKED_UP_PAIRS)]
    users = new.users.rows(live.users)[live_users[sample]]
    items = new_items[sample]
    is_kept = (users >= 0) & (items >= 0) & (new.matrix[users, items] > 0)
    return float(1 - is_kept.mean())


def lost_attributes(new: Catalog, live: Catalog, subject: str = "item") -> Iterator[str]:
    """A description of each attribute that the live table has and the new one has lost."""
    for name in live.attributes.column_names:
        before = _filled_share(live, name)
        after = _filled_share(new, name)
        # An attribute that few items have, such as a discount, may come and go on most of them.
        was_usual = before >= 0.5
        if before and not after:
            yield f"{name} is missing or blank"
        elif was_usual and after < before / 2:
            yield f"{name} is blank for {1 - after:.0%} of the {subject}s"
        elif before and name in live.quantities and name not in new.quantities:
            yield f"{name} no longer holds numbers"
    if live.vector and not new.vector:
        yield f"{live.vector} is missing or blank"


def _filled_share(catalog: Catalog, name: str) -> float:
    if name not in catalog.attributes.column_names or not len(catalog.items):
        return 0.0
    return float(_has_value(catalog.attributes[name]).mean())


def _has_value(column: pa.ChunkedArray) -> Mask:
    if pa.types.is_floating(column.type):
        filled = pc.is_finite(column)
    elif pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        filled = pc.greater(pc.list_value_length(column), 0)
    else:
        filled = pc.not_equal(column.cast(pa.large_string()), "")
    return np.asarray(filled.fill_null(False))
