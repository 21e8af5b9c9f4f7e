"""Baskets: the invoices, orders or sessions that rows belong to."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Interactions, Mask, Rows, Vocabulary
from nearkin_plugins.sources.tables import ids

_DIGITS = 20  # of the longest number in an id that is sorted by its value
_HASH_LENGTH = 32


@dataclass(frozen=True, eq=False)
class Baskets:
    """The basket of each row of a table."""

    names: Vocabulary
    rows: Rows  # of `names`
    codes: Rows  # rising in the natural order of the names; -1 where a row has no basket

    @classmethod
    def of(cls, names: Vocabulary, rows: Rows) -> Self:
        codes = np.empty(len(names), np.int32)
        has_gaps = names.ids[0].as_py() == ""  # which sorts first in either order
        codes[pc.sort_indices(_natural_keys(names.ids))] = np.arange(len(names)) - has_gaps
        return cls(names, rows, codes[rows])

    def as_users(self, log: Interactions, rows: Mask) -> Interactions:
        """Some rows of the table's log, with their baskets in the place of users."""
        log = replace(log, users=self.names, user=self.rows, id=None).select(rows)
        users, user = ids.without_decimals(log.users, log.user)
        return replace(log, users=users, user=user)


def _natural_keys(names: pa.Array) -> pa.Array:
    """Texts that sort as people expect, A9 before A10, because their numbers are padded."""
    named = names.filter(pc.not_equal(names, ""))
    shortest, longest = pc.min_max(pc.binary_length(named)).as_py().values()
    if not len(named) or shortest == longest >= _HASH_LENGTH:
        return names  # hashes and UUIDs are slow to pad, and hold no count
    if pc.all(pc.ascii_is_decimal(named)).as_py():
        return pc.ascii_lpad(names, longest, "0")
    padded = pc.replace_substring_regex(names, r"\d+", "0" * _DIGITS + r"\0")
    return pc.replace_substring_regex(padded, rf"0*(\d{{{_DIGITS},}})", r"\1")
