"""Heuristics that identify a log's columns from sampled values, where names would mislead.

`role_guessing.py` asks these which column holds the item, the event types or the time of day.
`free` is always the list of column names, with "" for each column that is not available.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from nearkin_plugins.sources.tables import names
from nearkin_plugins.sources.tables.input_table import InputTable

_MOSTLY = 0.8  # the share of the sample that must agree
_SMALL_STEP = 10  # the most that neighbouring lines' keys usually differ by
_MAX_DIGITS = 19  # of a line's number
_SHOP_ITEMS = ("product", "sku")  # and not an artist, who has many tracks
_DESCRIPTIONS = ("description", "itemdescription", "productdescription", "title")
_LINE_NAME = re.compile(r"(line|order)?item(id|no|nr|num|number)?")
# 2024-03-14, 14/03/24, 14-Mar-2024 or 14 March 2024, perhaps with a time of day.
_DATE = re.compile(r"\d{1,4}[-/.](\d\d?|[A-Za-z]{3})[-/.]\d{2,4}\b.*|\d\d? \w{3,9} \d{4}\b.*")
_OTHER_DATE = re.compile(r"(19|20)\d{6}|.*\w \d\d?, \d{4}")  # 20240314 or March 14, 2024
# 9:30, 09:30:15.5 or 9:30 p.m., perhaps with a zone.
_CLOCK = re.compile(r"(?i)\d\d?:\d\d(:\d\d(\.\d+)?)?\s?([ap]\.?m\.?)?( ?[a-z]{1,4}|[-+][\d:]+)?")
_HAS_CLOCK = re.compile(r"\d:\d\d")
_MIDNIGHT = re.compile(r"[ T]00:00(:00(\.0+)?)?$")
_ORDER_NUMBER = re.compile(r"#\w*\d+")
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


def holds_line_numbers(table: InputTable, position: int, basket: int | None) -> bool:
    """Whether a column such as `Item #` or `item_id` numbers the lines of orders, not products."""
    if not _LINE_NAME.fullmatch(names.plain(table.names[position])):
        return False
    cells = table.sampled_cells(position)
    if len(cells) < 3 or not all(cell.isdecimal() and len(cell) <= _MAX_DIGITS for cell in cells):
        return False
    product = product_column(table, position)
    if product is None:
        return False
    numbers = [int(cell) for cell in cells]
    lines = {
        (row[position], row[product]) for row in table.sample if row[position] and row[product]
    }
    if len(set(numbers)) == len(numbers):
        # Unique numbers are the lines' own keys if they count up or down while products recur.
        products_recur = len({name for _, name in lines}) < len(lines)
        is_shop = basket is not None or names.plain(table.names[product]).startswith(_SHOP_ITEMS)
        return is_shop and products_recur and _are_serial(numbers)
    one_number_has_many_products = len(lines) > len(set(cells))
    return one_number_has_many_products and _restarts(table, position, basket)


def _are_serial(numbers: list[int]) -> bool:
    """Whether the numbers move in small steps, mostly in one direction."""
    steps = [after - before for before, after in pairwise(numbers)]
    rising = sum(step > 0 for step in steps) / len(steps)
    return median(map(abs, steps)) <= _SMALL_STEP and max(rising, 1 - rising) >= _MOSTLY


def product_column(table: InputTable, position: int) -> int | None:
    """The column that identifies the product, other than the column at `position`."""
    others = table.names_except([position])
    descriptions = [n for n, name in enumerate(others) if names.plain(name) in _DESCRIPTIONS]
    found = names.candidates("item", others) or descriptions
    return found[0] if found else None


def _restarts(table: InputTable, position: int, basket: int | None) -> bool:
    """Whether the numbers run 1, 2, 3 or 10, 20, 30, from the start in each order."""
    numbers = [int(cell) for cell in table.sampled_cells(position)]
    first = min(numbers)
    step = first or 1
    if basket is None:
        return all(after in (first, before + step) for before, after in pairwise(numbers))
    numbers_by_order = defaultdict(list)
    for row in table.sample:
        if row[position]:
            numbers_by_order[row[basket]].append(int(row[position]))
    are_consecutive = [
        sorted(of_order) == list(range(first, first + step * len(of_order), step))
        for of_order in numbers_by_order.values()
    ]
    return sum(are_consecutive) >= _MOSTLY * len(are_consecutive)


def order_names(table: InputTable, free: Sequence[str]) -> list[int]:
    """The columns called `Name` that hold order numbers, such as Shopify's #1001."""
    is_shopify = any(names.plain(name).startswith("lineitem") for name in table.names)
    return [
        position
        for position, name in enumerate(free)
        if names.plain(name) == "name"
        and (is_shopify or _all_cells_match(table, position, _ORDER_NUMBER))
    ]


def types_column(table: InputTable, free: Sequence[str], by_name: int | None) -> int | None:
    """The column of event types: `by_name` if its values are plausible, or else found by value."""
    named_values = set() if by_name is None else set(table.sampled_cells(by_name))
    if any(map(_is_event_type, named_values)):
        return by_name
    is_vague = by_name is None or names.plain(table.names[by_name]) == "type"
    if len(named_values) > 1 and not is_vague:
        return by_name
    for position, name in enumerate(free):
        values = set(table.sampled_cells(position)) if name else set()
        known = sum(map(_is_event_type, values))
        if known >= 2 and known >= len(values) / 2:
            return position
    return by_name


def holds_dates(table: InputTable, position: int) -> bool:
    return _all_cells_match(table, position, _DATE)


def holds_clocks(table: InputTable, position: int) -> bool:
    """Whether the sampled cells are all times of day without dates."""
    return _all_cells_match(table, position, _CLOCK)


def clock_column(table: InputTable, free: Sequence[str], dates: int) -> int | None:
    """The column with the times of day that a column of dates lacks."""
    cells = table.sampled_cells(dates)
    if any(_HAS_CLOCK.search(_MIDNIGHT.sub("", cell)) for cell in cells):
        return None
    if not holds_dates(table, dates) and not _all_cells_match(table, dates, _OTHER_DATE):
        return None
    subject = names.without_time_words(table.names[dates])
    for position, name in enumerate(free):
        if position == dates or not name or not holds_clocks(table, position):
            continue
        if table.has_header:
            # `Time` and `Order Time` belong to `Order Date`, and `Ship Time` does not.
            belongs_to_dates = names.without_time_words(name) in ("", subject)
        else:
            belongs_to_dates = position == dates + 1
        if belongs_to_dates:
            return position
    return None


def _is_event_type(value: str) -> bool:
    plain = names.plain(value)
    return bool(_EVENT_TYPE.fullmatch(plain) or _FOREIGN_EVENT_TYPE.fullmatch(plain))


def _all_cells_match(table: InputTable, position: int, pattern: re.Pattern[str]) -> bool:
    cells = table.sampled_cells(position)
    return bool(cells) and all(re.fullmatch(pattern, cell) for cell in cells)
