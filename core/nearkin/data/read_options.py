"""What a user can say about how their data is to be read."""

from dataclasses import dataclass

from nearkin.options import Configurable, option


@dataclass(frozen=True)
class ReadOptions(Configurable):
    """Whatever is left at None is found from the data."""

    name = "reading"
    user: str | None = option(None, "The user column: its name, or its position from 1.")
    item: str | None = option(None, "The item column.")
    weight: str | None = option(None, "The weight column.")
    time: str | None = option(None, "The time column.")
