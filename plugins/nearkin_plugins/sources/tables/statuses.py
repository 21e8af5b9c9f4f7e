"""Finds the rows of void orders (refunded, cancelled or failed), so that they are skipped.

A shop's export lists such orders among its sales. `events.py` skips the rows that `void_rows`
marks.
"""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from nearkin import Mask
from nearkin_plugins.sources.tables.baskets import Baskets
from nearkin_plugins.sources.tables.input_table import Column, InputTable, brief

REASON = "refunded or cancelled"

# Statuses in the commonest languages of Europe and East Asia. `wc-` is WooCommerce's prefix.
_VOID = (
    r"(?i)(wc-|order[ _]|fully[ _])?(refund(ed)?|void(ed)?|cancell?ed|failed|declined|fraud|"
    r"charge(d[ _])?back|trash|checkout-draft|storniert|(rück)?erstattet|abgebrochen|"
    r"fehlgeschlagen|annulée?|remboursée?|échouée?|(cancel|anul|reembols)ad[oa]|"
    r"(annull|rimbors)at[oa]|geannuleerd|terugbetaald|estornad[oa]|anulowan[eoy]|отмен[её]н|"
    r"(注文)?(キャンセル|取り?消し?|返金)(済み?)?|已?(取消|退款)|(주문 ?)?취소|환불)"
)
_FULFILLED = (
    r"(?i)(wc-|order[ _])?(completed?|delivered|shipped|dispatched|fulfilled|paid|processing|"
    r"abgeschlossen|versendet|versandt|geliefert|bezahlt|(livr|expédi|pay|termin)ée?|entregue|"
    r"(entreg|envi|complet|pag|fatur)ad[oa]|pago|concluíd[oa]|(consegn|complet|pag)at[oa]|"
    r"spedit[oa]|verzonden|geleverd|afgerond|betaald|(発送|出荷|配送|入金)(済み?|完了)|"
    r"已(完成|发货|付款)|배송 ?완료)"
)
# The names of columns whose statuses are not the order's own, such as `email_status`.
_OF_OTHER_THINGS = re.compile(r"(?i)mail|sms|notif|messag|subscri|sync|export|survey|previous|last")
_MOST_STATUSES = 12  # distinct values in a column
# What a column such as `cancelled` or `cancelled_at` holds for a cancelled order.
_TRUE_OR_TIME = (
    r"(?i)1|t|true|y|yes|\d{9,}|(.*\D)?(19[89]|2\d\d)\d[-/ T].*|.*[-/. ].*[-/. ]2\d{3}|\d+/\d+/.*"
)


def void_rows(columns: Mapping[str, Column], baskets: Baskets | None) -> Mask:
    """Mask the rows that any status column or cancellation column marks as void."""
    void = np.zeros(len(columns["item"].values), bool)
    for role, column in columns.items():
        if not role.startswith(("status", "cancelled")) or column.is_nested:
            continue
        cells = column.cells()
        filled = cells.filled[cells.rows]
        pattern = _TRUE_OR_TIME if role == "cancelled" else _VOID
        says_void = cells.matching(pattern)[cells.rows] & filled
        void |= says_void
        if baskets is not None and says_void.any():
            void |= ~filled & _of_void_orders(says_void, baskets)
    return void


def columns_by_values(table: InputTable, free: Sequence[str]) -> list[int]:
    """The columns whose sampled values are mostly order statuses.

    A fulfilled status must occur too, since `cancelled` alone could describe a series or a
    membership.
    """
    found = []
    for position, name in enumerate(free):
        cells = _few_values(table, position) if name else []
        fulfilled = len(_matching(cells, _FULFILLED))
        known = fulfilled + len(_matching(cells, _VOID))
        if fulfilled and known > len(cells) / 2 and not _OF_OTHER_THINGS.search(name):
            found.append(position)
    return found


def warnings_about_unused(table: InputTable, unused: Mapping[str, int]) -> Iterator[str]:
    """Warn of each unused column that has void statuses in its first rows."""
    for name, position in unused.items():
        void = _matching(_few_values(table, position), _VOID)
        if void:
            yield (
                f"Rows with {brief(void[0])} in the column {brief(name)} count like any other. "
                "If they are orders that came to nothing, give "
                f"--status {shlex.quote(brief(name))}."
            )


def warnings_about_named(column: Column) -> Iterator[str]:
    """Warn if the column that --status names has no known status."""
    if not column.is_nested:
        cells = column.cells()
        if ((cells.matching(_VOID) | cells.matching(_FULFILLED)) & cells.filled).any():
            return
    yield (
        f"No value of the column {brief(column.name)} is a known status, so it skips no rows. "
        "Write cancelled or refunded for the orders that came to nothing, or leave them out."
    )


def _few_values(table: InputTable, position: int) -> list[str]:
    """The column's first cells, unless they vary too much to be statuses."""
    cells = [cell.strip() for cell in table.sampled_cells(position)]
    return cells if len(set(cells)) <= _MOST_STATUSES else []


def _matching(cells: list[str], pattern: str) -> list[str]:
    known = {cell for cell in set(cells) if re.fullmatch(pattern, cell)}
    return [cell for cell in cells if cell in known]


def _of_void_orders(void: Mask, baskets: Baskets) -> Mask:
    """Mask all rows of orders whose first row is void. Shopify writes the status only there."""
    orders, first_lines = np.unique(baskets.codes, return_index=True)
    return np.isin(baskets.codes, orders[void[first_lines] & (orders >= 0)])
