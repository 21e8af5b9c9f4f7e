"""Heuristics that identify a log's columns from sampled values, where names would mislead.

`free` is always the list of column names, with "" for each column that is not available.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from nearkin_plugins.sources.tables import names
from nearkin_plugins.sources.tables.input_table import InputTable

_MOSTLY = 0.8
_SMALL_STEP = 10
_WARES = ("product", "sku")  # and not an artist, who has many tracks
_DESCRIPTIONS = ("description", "itemdescription", "productdescription", "title")
_LINE_NAME = re.compile(r"(line|order)?item(id|no|nr|num|number)?")
_DATE = re.compile(r"\d{1,4}[-/.](\d\d?|[A-Za-z]{3})[-/.]\d{2,4}\b.*|\d\d? \w{3,9} \d{4}\b.*")
_CLOCK = re.compile(r"(?i)\d\d?:\d\d(:\d\d(\.\d+)?)?\s?([ap]\.?m\.?)?( ?[a-z]{1,4}|[-+][\d:]+)?")
_HAS_CLOCK = re.compile(r"\d:\d\d")
_MIDNIGHT = re.compile(r"[ T]00:00(:00(\.0+)?)?$")
_EVENT_TYPE = re.compile(
    r"(product|item|page|detail)?(view|click|purchase|buy|bought|(dis|un)?like|impression|"
    r"(add|remove)(ed)?(to|from)?(cart|basket|wishlist)|cart|favou?rite|fav|pv|refund|checkout|"
    r"read|star|skip|play|share|listen|watch|download)"
    r"(e?d|item)?"
)
# Views, carts, purchases and wishes, in the commonest languages of Europe and East Asia.
_FOREIGN_EVENT_TYPE = re.compile(
    r"vist[ao]|visita|visualiza(ción|ção)|visualizzazione|vue|consultation|ansicht|aufruf|"
    r"angesehen|weergave|bekeken|visning|wyświetlenie|просмотр|clic|clique|kli(c?k|knięcie)|клик|"
    r"閲覧|クリック|浏览|点击|조회|클릭|"
    r"\w*(carrito|carrinho|carrello|panier|warenkorb|winkelwagen|varukorg|koszyka?|корзин[ау])|"
    r"カート(に?追加)?|加购|加入购物车|장바구니|"
    r"compra|acquisto|achat|kauf|gekauft|aankoop|gekocht|köp|zakup|покупка|購入|购买|구매|"
    r"favoritos?|favoris?|preferiti|merkliste|избранное|お気に入り|收藏"
)


def numbers_lines(table: InputTable, position: int, basket: int | None) -> bool:
    """Whether a column such as `Item #` or `item_id` numbers the lines of orders, not the goods."""
    cells = table.firsts(position)
    if not _LINE_NAME.fullmatch(names.plain(table.names[position])):
        return False
    if len(cells) < 3 or not all(cell.isdecimal() and len(cell) < 20 for cell in cells):
        return False
    goods = goods_column(table, position)
    if goods is None:
        return False
    pairs = {(row[position], row[goods]) for row in table.sample if row[position] and row[goods]}
    numbers = [int(cell) for cell in cells]
    if len(set(numbers)) == len(numbers):  # a line's own key rises, and the goods come again
        steps = [after - before for before, after in pairwise(numbers)]
        rising = sum(step > 0 for step in steps) / len(steps)
        are_small = median(map(abs, steps)) <= _SMALL_STEP
        goods_repeat = len({good for _, good in pairs}) < len(pairs)
        is_of_orders = basket is not None or names.plain(table.names[goods]).startswith(_WARES)
        return is_of_orders and goods_repeat and are_small and max(rising, 1 - rising) >= _MOSTLY
    names_many_goods = len(pairs) > len(set(cells))
    return names_many_goods and _restarts(table, position, basket)


def goods_column(table: InputTable, position: int) -> int | None:
    """The column that identifies the product, other than the column at `position`."""
    others = [name if n != position else "" for n, name in enumerate(table.names)]
    described = [n for n, name in enumerate(others) if names.plain(name) in _DESCRIPTIONS]
    return next(iter(names.candidates("item", others) or described), None)


def _restarts(table: InputTable, position: int, basket: int | None) -> bool:
    """Whether the numbers run 1, 2, 3 or 10, 20, 30, from the start in each order."""
    numbers = [int(cell) for cell in table.firsts(position)]
    first = min(numbers)
    step = first or 1
    if basket is None:
        return all(b in (first, a + step) for a, b in pairwise(numbers))
    lines = defaultdict(list)
    for row in table.sample:
        if row[position]:
            lines[row[basket]].append(int(row[position]))
    counted = [
        sorted(own) == list(range(first, first + step * len(own), step)) for own in lines.values()
    ]
    return sum(counted) >= _MOSTLY * len(counted)


def order_names(table: InputTable, free: Sequence[str]) -> list[int]:
    """The columns called `Name` that hold order numbers, such as Shopify's #1001."""
    is_shopify = any(names.plain(name).startswith("lineitem") for name in table.names)
    return [
        position
        for position, name in enumerate(free)
        if names.plain(name) == "name" and (is_shopify or _all(table, position, r"#\w*\d+"))
    ]


def types_column(table: InputTable, free: Sequence[str], by_name: int | None) -> int | None:
    """The column of event types: `by_name` if its values are plausible, or else found by value."""
    own = set() if by_name is None else set(table.firsts(by_name))
    if any(map(_is_event_type, own)):
        return by_name
    is_vague = by_name is None or names.plain(table.names[by_name]) == "type"
    if len(own) > 1 and not is_vague:
        return by_name
    for position, name in enumerate(free):
        values = set(table.firsts(position)) if name else set()
        known = sum(map(_is_event_type, values))
        if known >= 2 and known >= len(values) / 2:
            return position
    return by_name


def holds_dates(table: InputTable, position: int) -> bool:
    return _all(table, position, _DATE)


def holds_clocks(table: InputTable, position: int) -> bool:
    """Whether the sampled cells are all times of day without dates."""
    return _all(table, position, _CLOCK)


def clock_column(table: InputTable, free: Sequence[str], dates: int) -> int | None:
    """The column with the times of day that a column of dates lacks."""
    cells = table.firsts(dates)
    if any(_HAS_CLOCK.search(_MIDNIGHT.sub("", cell)) for cell in cells):
        return None
    if not holds_dates(table, dates) and not _all(table, dates, r"(19|20)\d{6}|.*\w \d\d?, \d{4}"):
        return None
    subject = names.without_time_words(table.names[dates])
    for position, name in enumerate(free):
        if position != dates and name and holds_clocks(table, position):
            is_beside = not table.headed and position == dates + 1
            if is_beside or (table.headed and names.without_time_words(name) in ("", subject)):
                return position
    return None


def _is_event_type(value: str) -> bool:
    plain = names.plain(value)
    return bool(_EVENT_TYPE.fullmatch(plain) or _FOREIGN_EVENT_TYPE.fullmatch(plain))


def _all(table: InputTable, position: int, pattern: str | re.Pattern[str]) -> bool:
    cells = table.firsts(position)
    return bool(cells) and all(re.fullmatch(pattern, cell) for cell in cells)
