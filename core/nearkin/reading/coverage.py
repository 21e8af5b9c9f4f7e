"""Checks that the tables of items and users cover the ids in the event log.

An item that the items table lacks is not recommended, unless the table is marked partial. So a
wrong id column could silently hide most of the items.

A "rank" is one process of a distributed training, which holds a share of the users.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Mask
from nearkin.data.catalog import Catalog
from nearkin.data.cells import Cells
from nearkin.data.interactions import Interactions
from nearkin.data.vocabulary import Vocabulary
from nearkin.errors import InputError
from nearkin.plugin.source import Reading
from nearkin.reading.unused import as_argument, column_of_items


def with_matching_column(catalog: Catalog, reading: Reading) -> Catalog:
    """If the catalog lacks some of the log's items, note an unused log column that has its ids.

    `check_coverage` suggests that column for --item.
    """
    column = column_of_items(reading, catalog) if len(catalog.items) else None
    if column is None or (catalog.items.rows(reading.interactions.items) >= 0).all():
        return catalog
    return replace(catalog, log_column=column)


def check_coverage(log: Interactions, catalog: Catalog) -> str | None:
    """Return a warning about the log's items that the catalog lacks, or None.

    Raises `InputError` if the missing items have over half of the events, unless the catalog is
    partial.
    """
    if not len(catalog.items):
        return None
    log = log.aligned()
    events = log.ranks.sum(np.bincount(log.item, minlength=len(log.items)))
    covered = catalog.items.rows(log.items) >= 0 if catalog.partial else catalog.covers(log.items)
    if covered.all():
        return None
    share = events[~covered].sum() / events.sum()
    most_used_missing = int(np.where(covered, -1, events).argmax())
    example = log.items[most_used_missing]
    near_misses = _near_misses(log.items.ids.filter(~covered), catalog.items, log.items)
    if share > 0.5:
        mismatch = _describe_mismatch(catalog, covered, example, near_misses)
        if catalog.partial:
            return mismatch
        if catalog.log_column is None:
            mismatch += (
                f" Items outside the table are not offered, and these have {share:.0%} "
                "of the events. If the table only describes some items, give --items-partial."
            )
        raise InputError(mismatch)
    if catalog.partial:
        return near_misses.strip() or None
    return (
        f"The items table lacks {(~covered).sum():,} of the log's {len(covered):,} items, such as "
        f"{example}, with {share:.0%} of the events. They teach the model, and are not offered."
        f"{near_misses}"
    )


def _describe_mismatch(catalog: Catalog, covered: Mask, example: str, near_misses: str) -> str:
    problem = (
        f"The items table has only {covered.sum():,} of the log's {len(covered):,} items. The "
        f"log has ids such as {example}, and the table such as {catalog.items[0]}."
    )
    if catalog.log_column is None:
        return f"{problem} Check --item and --items-id.{near_misses}"
    return (
        f"{problem} The log's column {catalog.log_column} has the table's ids, so give "
        f"--item {as_argument(catalog.log_column)}."
    )


def user_table_warnings(log: Interactions) -> list[str]:
    """Warnings from reading the users table, and one if the table lacks most of the log's users."""
    table = log.user_table
    if table is None or not len(table.items):
        return []
    return [*filter(None, [_lacking_users(log, table)]), *table.warnings, *table.parse_warnings()]


def _lacking_users(log: Interactions, table: Catalog) -> str | None:
    """A warning if the table has under half of the log's users.

    The warning names no user, since warnings are stored with the model version.
    """
    is_described = table.items.rows(log.users) >= 0
    described = log.ranks.total(is_described.sum())
    users = log.ranks.total(len(log.users))
    if described >= users / 2:
        return None
    warning = (
        f"The users table has only {described:,} of the log's {users:,} users, and what attributes "
        "say of taste is learned from those alone. Check --user and --users-id."
    )
    lacking = Cells.bare_ids(log.users.ids.filter(~is_described))
    if pc.any(pc.is_in(lacking, Cells.bare_ids(table.items.ids))).as_py():
        warning += " Some ids differ only in case or zeros: export them as text, spelled alike."
    return warning


def _near_misses(lacking: pa.Array, table: Vocabulary, log: Vocabulary) -> str:
    """A sentence about missing ids that the table spells differently, or "" if there are none."""
    only_in_table = table.ids.filter(log.rows(table) < 0)
    places = pc.index_in(Cells.bare_ids(lacking), Cells.bare_ids(only_in_table))
    if places.null_count == len(places):
        return ""
    in_log = lacking.filter(places.is_valid())
    in_table = only_in_table.take(places.drop_null())
    return (
        f" The table has {len(in_log):,} of the log's ids in another form, such as {in_table[0]} "
        f"for {in_log[0]}. Export the ids as text, spelled alike in both."
    )
