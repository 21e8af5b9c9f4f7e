"""Recognizes the date columns of a table of items or users, and rewrites them as ISO dates.

The server's filters read only ISO dates, such as 2024-03-14.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Floats, InputError
from nearkin_plugins.sources.tables import date_texts, times
from nearkin_plugins.sources.tables.input_table import Column, brief

_YEAR = r"(1[89]|2[01])\d\d"
_YEAR_FIRST = rf"{_YEAR} ?[-/.年년] ?\d\d? ?[-/.月월] ?\d.*"  # 2024-03-14
_YEAR_LAST = rf"\d\d?[-/.] ?\d\d?[-/.] ?{_YEAR}(\D.*)?"  # 14.03.2024
_WITH_MONTH_NAME = (  # Thursday, 14 March 2024, or March 14th, 2024
    rf"(\pL+\.?,? )?(\d\d?\pL*\.?[ /-](de )?\pL+\.?|\pL+\.? \d\d?\pL*),?[ /-](de )?{_YEAR}(\D.*)?"
)
DATE = f"{_YEAR_FIRST}|{_YEAR_LAST}|{_WITH_MONTH_NAME}"
YEAR_OR_MONTH = rf"{_YEAR}(-(0[1-9]|1[0-2]))?"  # 2024 or 2024-03
# 14/03/24, which could also be a size or a version.
SHORT_DATE = r"\d\d?[-/. ](\d\d?|\pL{3,4})[-/. ]\d\d(\D.*)?"

_ISO_DATE = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)?)?"
# The numbers that are taken for dates: from 1954 to 2064 in Excel's days, and 1900 to 2099.
_RANGE_BY_FORMAT = {"excel": (20_000, 60_000), "%Y%m%d": (19_000_101, 21_000_101)}
_SECONDS_A_DAY = 86_400


def of_numbers(column: Column, numbers: pa.Array) -> pa.Array | None:
    """Read Excel serial dates such as 45600, or dates such as 20240314. None for other numbers."""
    smallest, largest = pc.min_max(numbers).as_py().values()
    for time_format, (low, high) in _RANGE_BY_FORMAT.items():
        if low <= smallest and largest < high:
            days = replace(column, values=pa.chunked_array([numbers]))
            with suppress(InputError):
                return _as_iso(times.seconds(days, time_format))
    return None


def of_text(column: Column, warn: Callable[[str], None]) -> pa.Array:
    """Rewrite a text column's dates. Cells that are no dates stay as they are."""
    cells = column.cells()
    texts = _as_first_days(cells.texts.cast(pa.string()))
    dashed = pc.replace_substring_regex(texts, r"^(\d{4})/(\d\d)/(\d\d)$", r"\1-\2-\3")
    if replace(cells, texts=dashed).matching(_ISO_DATE).all():
        return times.without_unset(dashed).take(cells.rows)
    texts = times.without_unset(texts)
    parsed = date_texts.parse(texts)
    ambiguous = parsed.ambiguous()
    if ambiguous.any():
        warn(
            f"In the column {brief(column.name)}, {texts[int(ambiguous.argmax())]} could have the "
            "day or the month first, so the column is read as text. To filter on its dates, "
            "export them with the year first, as in 2024-03-14."
        )
        return texts.take(cells.rows)
    return pc.coalesce(_as_iso(parsed.best()), texts).take(cells.rows)


def _as_first_days(texts: pa.Array) -> pa.Array:
    """Expand a bare year or month to the date of its first day."""
    texts = pc.replace_substring_regex(texts, f"^{_YEAR}$", r"\0-01")
    return pc.replace_substring_regex(texts, f"^{YEAR_OR_MONTH}$", r"\0-01")


def _as_iso(seconds: Floats) -> pa.Array:
    """Format times as 2024-03-14, or as 2024-03-14 09:30:00 in UTC if any has a time of day."""
    whole = np.floor(np.nan_to_num(seconds)).astype(np.int64)
    moments = pa.array(whole, pa.timestamp("s"), mask=np.isnan(seconds))
    if not (whole % _SECONDS_A_DAY).any():
        moments = moments.cast(pa.date32())
    return moments.cast(pa.string())
