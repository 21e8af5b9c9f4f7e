"""Whether an items table and a log are about the same items."""

import numpy as np

from nearkin.data.catalog import Catalog
from nearkin.data.interactions import Interactions
from nearkin.errors import InputError


def check_coverage(log: Interactions, catalog: Catalog) -> str | None:
    """Refuse a table that would take most of the log off offer, or else say what it leaves out."""
    if not len(catalog.items):
        return None
    log = log.aligned()
    events = log.ranks.sum(np.bincount(log.item, minlength=len(log.items)))
    covered = catalog.items.rows(log.items) >= 0 if catalog.partial else catalog.offers(log.items)
    if covered.all():
        return None
    share = events[~covered].sum() / events.sum()
    example = log.items[int(np.where(covered, -1, events).argmax())]
    if share > 0.5:
        mismatch = (
            f"The items table has only {covered.sum():,} of the log's {len(covered):,} items. The "
            f"log has ids such as {example}, and the table such as {catalog.items[0]}. Check "
            "--item and --items-id."
        )
        if catalog.partial:
            return mismatch
        raise InputError(
            f"{mismatch} Items outside the table are not offered, and these have {share:.0%} of "
            "the events. If the table only describes some items, give --items-partial."
        )
    if catalog.partial:
        return None
    return (
        f"The items table lacks {(~covered).sum():,} of the log's {len(covered):,} items, such as "
        f"{example}, with {share:.0%} of the events. They teach the model, and are not offered."
    )
