"""What a user can say about how their data is to be read."""

from dataclasses import KW_ONLY, dataclass

from nearkin.options import Configurable, option

FORMATS = (
    *("csv", "json", "parquet", "excel", "adjacency", "baskets", "matrix"),
    *("graphml", "gexf", "gml", "edgelist"),
)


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
    encoding: str | None = option(None, "The encoding of text that is not UTF-8, such as cp1252.")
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
        None, "TYPE=dislike or TYPE=undo, for a type that is no like.", choices=("dislike", "undo")
    )
    goal: str | None = option(None, "The type of event to predict, such as purchase.")
    segment: str | None = option(None, "A column, such as a country, for strangers' lists.")
