"""Tracks which rows of a log are kept, and counts the skipped rows by reason."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Mask
from nearkin_plugins.sources.tables.input_table import Column


@dataclass
class RowFilter:
    """The rows still kept, and a count of the others by the first reason that applied."""

    kept: Mask
    skipped: dict[str, int] = field(default_factory=dict)
    anonymous: Mask | None = None  # rows with a basket and no user, not skipped for another reason

    def skip(self, reason: str, rows: Mask) -> Mask:
        """Skip `rows` for `reason`, and return the mask of the rows that were still kept before."""
        if self.anonymous is not None:
            self.anonymous = self.anonymous & ~rows
        rows = rows & self.kept
        if count := int(np.count_nonzero(rows)):
            self.skipped[reason] = count
            self.kept = self.kept & ~rows
        return rows

    def blank(self, column: Column, *, keep_anonymous: bool = False) -> Column:
        """The column with nulls in the skipped rows, so that those rows cause no parse error."""
        if not self.skipped or pa.types.is_nested(column.values.type):
            return column
        rows = self.kept
        if keep_anonymous and self.anonymous is not None:
            rows = rows | self.anonymous
        return replace(column, values=pc.if_else(rows, column.values, None))
