"""Holds the basket (invoice, order or session) of each row of a log.

Baskets tell which items were bought together, and stand in for the user in rows that have none.
"""

from dataclasses import dataclass, replace
from typing import Self

from nearkin import Interactions, Mask, Rows, Vocabulary
from nearkin_plugins.sources.tables import ids


@dataclass(frozen=True, eq=False)
class Baskets:
    """The basket of each row of a table."""

    names: Vocabulary
    rows: Rows  # each table row's index in `names`
    codes: Rows  # rising in the natural order of the names; -1 where a row has no basket

    @classmethod
    def of(cls, names: Vocabulary, rows: Rows) -> Self:
        return cls(names, rows, names.natural_places()[rows])

    def as_users(self, log: Interactions, rows: Mask) -> Interactions:
        """The selected `rows` of the log, with each row's basket as its user."""
        log = replace(log, users=self.names, user=self.rows, id=None).select(rows)
        users, user = ids.without_decimals(log.users, log.user)
        return replace(log, users=users, user=user)
