"""What the columns' names and first rows suggest was meant, and was not read so."""

import re
from collections.abc import Iterator, Mapping

from nearkin import ReadOptions
from nearkin_plugins.sources.tables import names, roles
from nearkin_plugins.sources.tables.table import Table, shown

_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[./]\d\d?[./]\d{4}")


def about(table: Table, used: Mapping[str, int], options: ReadOptions) -> Iterator[str]:
    """Warnings. `used` has the position of each role's column."""
    user, item = table.names[used["user"]], table.names[used["item"]]
    taken = set(used.values())
    if names.candidates("item", [user]) and names.candidates("user", [item]):
        yield f"User and item look swapped: the user is {user}, and the item is {item}."
    if "time" not in used and options.time is None:
        yield from _of_dates(table, taken)
    if "time" not in used and options.order is None:
        for n in roles.unassigned(table, "order", taken)[:1]:
            yield (
                f"The events have no order. If {shown(table.names[n])} numbers each user's "
                "events, name it with --order."
            )
    if options.basket is None and "basket" not in used:
        if len(rivals := roles.unassigned(table, "basket", taken)) > 1:
            yield (
                f"No baskets were read, since they could be {roles.either(table, rivals)}. "
                "Name one with --basket, or give --basket none."
            )
    elif used.get("basket") == used["user"] and not options.user and len(taken) < len(table.names):
        yield (
            f"There is no user column, so each {shown(user)} counts as a user. "
            "If another column holds the users, name it with --user."
        )


def _of_dates(table: Table, taken: set[int]) -> Iterator[str]:
    for n, name in enumerate(table.names):
        if n not in taken and table.sample and all(_DATE.match(row[n]) for row in table.sample):
            yield (
                f"The column {name} seems to hold dates. If they are the events', name it with "
                "--time."
            )
