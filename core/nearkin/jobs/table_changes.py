"""Finds the upserted values that a new table of items or users supersedes.

An attribute can be set both by an upsert and by the table, and the later change wins. A table's
cell counts as changed when it differs from the one that the live version was trained with.
"""

import json
from dataclasses import replace
from typing import Any

from nearkin.data.catalog import Catalog
from nearkin.data.interactions import Interactions
from nearkin.data.superseding import Superseded, current_changes, upsert_times
from nearkin.ranks import Ranks
from nearkin.trained.model import TrainedModel


def after_table_changes(new: Catalog, live: Catalog | None, ranks: Ranks) -> Catalog:
    """`new`, without the upserts that its table supersedes.

    Of the `ranks`, the processes of a distributed training, only the first needs `live`.
    """
    superseded = ranks.agreed({} if live is None else _superseded(new, live))
    return replace(new, superseded=superseded, changes=current_changes(new.changes, superseded))


def after_user_changes(log: Interactions, live: TrainedModel | None) -> Interactions:
    """Apply `after_table_changes` to the log's users table."""
    if log.user_table is None:
        return log
    live_table = None if live is None else live.user_table
    return replace(log, user_table=after_table_changes(log.user_table, live_table, log.ranks))


def _superseded(new: Catalog, live: Catalog) -> Superseded:
    """The upserts whose table cell has changed since `live`, and those `live` had superseded.

    Dropping an item from the table supersedes all of its upserts, which takes it off offer.
    """
    says_what_is_offered = len(new.items) > 0 and not new.partial
    items = new.changes["item"]
    places = new.items.rows(items)
    rows = zip(
        items.to_pylist(),
        new.changes["attributes"].to_pylist(),
        new.changes["times"].to_pylist(),
        places >= 0,
        new.described(places),
        live.described(live.items.rows(items)),
        strict=True,
    )
    superseded: dict[str, dict[str, float]] = {}
    for item, attributes, times, is_in_table, cells, old_cells in rows:
        earlier = live.superseded.get(item, {})
        upserted = upsert_times(json.loads(attributes), times)
        if says_what_is_offered and not is_in_table:
            if item in live.items:
                superseded[item] = upserted
            elif item in live.superseded:
                superseded[item] = dict(earlier)
            continue
        for name, time in upserted.items():
            if not is_in_table or name not in cells:
                continue
            was_superseded = earlier.get(name) == time
            if was_superseded or _differ(cells[name], old_cells.get(name)):
                superseded.setdefault(item, {})[name] = time
    return superseded


def _differ(cell: Any, old: Any) -> bool:
    """Compare cells by content: another row can turn the column into text or lists."""
    return _entries(cell) != _entries(old)


def _entries(cell: Any) -> list[str]:
    if cell is None:
        return []
    entries = cell if isinstance(cell, list) else [cell]
    return [str(entry).removesuffix(".0") for entry in entries]
