"""`ReadOptions`: what a user can say about how to read their data.

Each field becomes a flag of the commands that read, and a key of a job file.
"""

import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from nearkin.errors import InputError
from nearkin.options import Configurable, option

MOST_VALUES = 16  # the most named values, such as a price, that the items of a shown list may carry

FORMATS = (
    *("csv", "json", "xml", "parquet", "excel", "adjacency", "baskets", "matrix"),
    *("graphml", "gexf", "gml", "edgelist"),
)
_OFFSET = r"[-+]([01][0-9]|2[0-3]):[0-5][0-9]"  # a time zone as an offset from UTC, such as +02:00


@dataclass(frozen=True)
class ReadOptions(Configurable):
    """Whatever is left at None is found from the data."""

    name = "reading"
    user: str | None = option(None, "The user column: its name, or its position from 1.")
    item: str | None = option(None, "The item column.")
    weight: str | None = option(None, "The weight column, or none to count each row once.")
    time: str | None = option(None, "The time column, or none.")
    event: str | None = option(None, "The column of event types, or none.")
    event_id: str | None = option(None, "The column of event ids, or none.")
    event_weight: dict[str, float] | None = option(
        None, "TYPE=WEIGHT for each type of event to keep.", minimum=0
    )
    min_weight: float | None = option(None, "Rows of a lower weight only count as seen.", minimum=0)
    format: str | None = option(None, f"{', '.join(FORMATS)}, or the name of a source plugin.")
    separator: str | None = option(None, "What stands between cells: such as ; or tab or space.")
    header: bool | None = option(None, "Whether the table's first row names its columns.")
    encoding: str | None = option(None, "The log's encoding if it is not UTF-8, such as cp1252.")
    decimal: str | None = option(None, "The decimal mark of weights.", choices=(".", ","))
    time_format: str | None = option(
        None, "How times are written: a pattern such as %d/%m/%Y, or s, ms, us, ns or excel."
    )
    sheet: str | None = option(None, "The sheet of a workbook.")
    table: str | None = option(None, "The table or view of a database.")
    query: str | None = option(None, "The SQL query whose rows are the log.")
    items_id: str | None = option(None, "The id column of the items' table.")
    items_title: str | None = option(None, "The title column of the items' table, or none.")
    items_table: str | None = option(None, "The items' database table, or their sheet.")
    _: KW_ONLY
    order: str | None = option(
        None, "The column of numbers that order a user's events. Equal numbers are one step."
    )
    basket: str | None = option(None, "The column of invoices, orders or sessions, or none.")
    event_effect: dict[str, str] | None = option(
        None,
        "TYPE=EFFECT: what a type of event does, in place of its default.",
        choices=("dislike", "undo", "seen", "ignore", "like"),
    )
    goal: str | None = option(None, "The type of event to predict, such as purchase.")
    context: tuple[str, ...] | None = option(
        None, "A column of the events' context, such as a device or a country. Repeatable."
    )
    segment: tuple[str, ...] | None = option(
        None, "A column of context whose value a request gives as its segment. Repeatable."
    )
    shown: str | None = option(
        None, "The column of the lists from which the items were chosen, in order, as in a|b|c."
    )
    shown_value: dict[str, str] | None = option(
        None, "NAME=COLUMN: a number for each item of the shown list, such as its price."
    )
    timezone: str | None = option(
        None, "The zone of times that name none, such as Europe/Berlin or +02:00. UTC by default."
    )
    items_encoding: str | None = option(None, "The encoding of the items' table, if not UTF-8.")
    items_partial: bool | None = option(
        None, "The items' table only describes: items of the log that it lacks are offered too."
    )
    items_group: str | None = option(
        None, "The column that ties variants to their product, which fills their gaps; or none."
    )
    items_decimal: str | None = option(
        None, "The decimal mark of the items' table, where it does not show.", choices=(".", ",")
    )
    status: str | None = option(
        None, "The column that marks refunded or cancelled orders, or none to count those too."
    )
    items_status: str | None = option(
        None, "The column that marks drafts and inactive items, or none to offer those too."
    )
    users_id: str | None = option(None, "The id column of the users' table.")
    users_table: str | None = option(None, "The users' database table, or their sheet.")
    users_encoding: str | None = option(None, "The encoding of the users' table, if not UTF-8.")
    users_decimal: str | None = option(
        None, "The decimal mark of the users' table, where it does not show.", choices=(".", ",")
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.timezone is not None:
            _check_zone(self.timezone)
        if self.shown_value and self.shown is None:
            raise InputError("--shown-value needs the lists. Name their column with --shown.")
        if len(self.shown_value or ()) > MOST_VALUES or "" in (self.shown_value or ()):
            raise InputError(f"Give --shown-value as NAME=COLUMN, at most {MOST_VALUES} times.")
        _check_spellings("--event-weight", self.event_weight or {})
        _check_spellings("--event-effect", self.event_effect or {})


def _check_zone(zone: str) -> None:
    if re.fullmatch(_OFFSET, zone):
        return
    try:
        ZoneInfo(zone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(
            f"There is no time zone {zone!r}. Give --timezone a name such as Europe/Berlin, or an "
            "offset such as +02:00."
        ) from None


def _check_spellings(flag: str, by_type: Mapping[str, object]) -> None:
    values: dict[str, object] = {}
    for name, value in by_type.items():
        if values.setdefault(name.lower(), value) != value:
            raise InputError(
                f"Case does not tell types apart, and {flag} gives {name.lower()} two values. "
                "Name the type once."
            )
