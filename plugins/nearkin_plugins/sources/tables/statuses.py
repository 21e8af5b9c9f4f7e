"""Orders that came to nothing: those that were refunded, cancelled or never paid."""

from collections.abc import Mapping

import numpy as np

from nearkin import Mask
from nearkin_plugins.sources.tables.baskets import Baskets
from nearkin_plugins.sources.tables.table import Column

REASON = "refunded or cancelled"

_VOID = (
    r"(?i)(wc-|order[ _]|fully[ _])?(refund(ed)?|void(ed)?|cancell?ed|failed|declined|fraud|"
    r"charge(d[ _])?back|trash|checkout-draft|storniert|(rück)?erstattet|abgebrochen|"
    r"fehlgeschlagen|annulée?|remboursée?|échouée?|(cancel|anul|reembols)ad[oa]|"
    r"(annull|rimbors)at[oa]|geannuleerd|terugbetaald)"
)
_TRUE_OR_TIME = (
    r"(?i)1|t|true|y|yes|\d{9,}|(.*\D)?(19[89]|2\d\d)\d[-/ T].*|.*[-/. ].*[-/. ]2\d{3}|\d+/\d+/.*"
)


def void_rows(columns: Mapping[str, Column], baskets: Baskets | None) -> Mask:
    """By any column of statuses, and by the date of a cancellation."""
    void = np.zeros(len(columns["item"].values), bool)
    for role, column in columns.items():
        if not role.startswith(("status", "cancelled")) or column.is_nested:
            continue
        cells = column.cells()
        filled = cells.filled[cells.rows]
        own = cells.matching(_TRUE_OR_TIME if role == "cancelled" else _VOID)[cells.rows] & filled
        void |= own
        if baskets is not None and own.any():
            void |= ~filled & _of_void_orders(own, baskets)
    return void


def _of_void_orders(void: Mask, baskets: Baskets) -> Mask:
    """Shopify writes an order's status on its first line only."""
    orders, first_lines = np.unique(baskets.codes, return_index=True)
    return np.isin(baskets.codes, orders[void[first_lines] & (orders >= 0)])
