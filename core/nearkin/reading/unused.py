"""Finds unused columns of a log that seem to hold times, users or items, for warnings to name.

Only the columns' names and a sample of their first rows are examined.
"""

import re
import shlex
from collections.abc import Sequence

from nearkin.data.catalog import Catalog
from nearkin.data.names import plain_name
from nearkin.plugin.source import Reading

_MOSTLY = 0.8  # the share of a column's sampled cells that must fit a role
_GAP = re.compile(r"(?i)|null|none|na[nt]?|#?n/a|\\N|-|undefined|\(not set\)|0000-00-00.*")

# These match a name without case or punctuation.
_USER_NAME = re.compile(
    r".*(user|customer|client|member|visitor|buyer|account|anonymous|cookie|distinct|kunden)"
    r"(pseudo)?(id|uuid|no|nr|number|nummer|key)|"
    r"user(name)?|customer|visitor|uid|deviceid|"
    r"(user|customer|buyer|billing|contact)?email(address|billing)?"
)
_ITEM_NAME = re.compile(r"item|product|variant|arti[ck]|sku|movie|book|isbn|ean|gtin|upc")
_MEASURE_NAME = re.compile(r"quantity|qty|count$|price|cost|total")

_DAY = r"(0?[1-9]|[12]\d|3[01])"
_YEAR = r"(19|20)\d\d"
_MONTH_NAME = r"[^\W\d_]{3,10}\.?"
_WEEKDAY = r"([^\W\d_]{2,10}\.?,? )?"
_DATES = (
    rf"\d{{4}}[-/.年] ?\d\d?[-/.月] ?{_DAY}日?",  # 2024-03-14
    rf"{_DAY}[-/.] ?{_DAY}[-/.] ?\d{{4}}",  # 14.3.2024
    rf"{_DAY}/{_DAY}/\d\d|[0-3]\d[-.][0-3]\d[-.]\d\d",  # 14/3/24, but not the version 1.2.10
    # Thursday, 14th March 2024
    rf"{_WEEKDAY}{_DAY}(\.|st|nd|rd|th|er)?( de)?[ /-]{_MONTH_NAME},?( de)?[ /-]{_YEAR}",
    rf"{_DAY}-[A-Za-z]{{3}}-\d\d",  # 14-Mar-24
    # Thu Mar 14 09:30:00 UTC 2024
    rf"{_WEEKDAY}{_MONTH_NAME} {_DAY}(st|nd|rd|th)?,? (\d\d:\S+ (\S+ )?)?{_YEAR}",
    rf"{_YEAR}(0[1-9]|1[0-2])[0-3]\d([01]\d|2[0-3]|\d{{4}}|\d{{6}})?",  # 20240314
)
_SINCE_1970 = r"1[2-9]\d{8}(\d{3}){0,3}(\.\d+)?"  # in seconds or a finer unit, from 2008 to 2033
_TIME = re.compile(rf"({'|'.join(_DATES)})([\sT,:].*)?|{_SINCE_1970}")


def columns_of_times(reading: Reading) -> list[str]:
    """The unused columns whose non-empty sampled cells are mostly dates or timestamps."""
    found = []
    for name, cells in reading.samples.items():
        values = _filled(cells)
        times = [value for value in values if _TIME.fullmatch(value)]
        if times and len(times) >= _MOSTLY * len(values):
            found.append(name)
    return found


def column_of_users(reading: Reading) -> str | None:
    """The fullest unused column that is named like a user id, if few of its cells are empty."""
    counts = {}
    for name, cells in reading.samples.items():
        if _USER_NAME.fullmatch(plain_name(name)):
            values = _filled(cells)
            if len(set(values)) > 1 and len(values) >= _MOSTLY * len(cells):
                counts[name] = len(values)
    return max(counts, key=lambda name: counts[name], default=None)


def column_of_items(reading: Reading, catalog: Catalog) -> str | None:
    """The unused column with the most catalog ids, if most of its distinct values are such ids."""
    counts = {}
    for name, cells in reading.samples.items():
        filled = _filled(cells)
        if len(filled) < len(cells) / 2:
            continue
        values = set(filled)
        if all(value.isdecimal() for value in values) and not _may_number_items(name):
            continue
        listed = sum(catalog.items.row(value) is not None for value in values)
        if listed > len(values) / 2:
            counts[name] = listed
    return max(counts, key=lambda name: counts[name], default=None)


def as_argument(name: str) -> str:
    """A column's name, quoted for a shell if necessary."""
    if re.fullmatch(r"[\w.-]+", name):
        return name
    if re.search(r'["$`\\!]', name):
        return shlex.quote(name)
    return f'"{name}"'


def _may_number_items(name: str) -> bool:
    """Whether a numeric column is named like an item id.

    The name matters because quantities and order numbers match numeric item ids by chance.
    """
    return bool(_ITEM_NAME.search(plain_name(name))) and not _MEASURE_NAME.search(plain_name(name))


def _filled(cells: Sequence[str]) -> list[str]:
    trimmed = (cell.strip() for cell in cells)
    return [cell for cell in trimmed if not _GAP.fullmatch(cell)]
