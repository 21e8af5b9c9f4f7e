"""Parses the cells of a log's columns (ids, weights, times and so on) into `Interactions`.

Every row of the table stays in the result, at its own position. The rows that are no events are
only noted in a `RowFilter`, and `events.py` removes them at the end.
"""

from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Floats, InputError, Interactions, ReadOptions, Rows
from nearkin_plugins.sources.tables import ids, numbers, roles, times, totals, weighing
from nearkin_plugins.sources.tables.baskets import Baskets
from nearkin_plugins.sources.tables.ids import EncodedIds
from nearkin_plugins.sources.tables.input_table import Column
from nearkin_plugins.sources.tables.row_filter import RowFilter

_NUMERIC_ROLES = ("weight", "time", "order")
_MAX_SHARED_EVENT_IDS = 0.1  # the share of rows whose event id another user may have too


@dataclass
class EventParser:
    """Parses one log. A guessed column that proves unfit for its role is removed from `columns`."""

    columns: dict[str, Column]  # by role
    row_filter: RowFilter
    options: ReadOptions
    point_is_decimal: bool  # whether 1.200 is surely 1.2
    warn: Callable[[str], None]

    def parse(self) -> tuple[Interactions, Baskets | None]:
        """All rows, skipped or not, as a log, and their baskets."""
        columns = self.columns
        with ThreadPoolExecutor(min(2, pa.cpu_count())) as pool:  # Arrow and NumPy release the GIL
            user, item = pool.map(ids.encode, (columns["user"], columns["item"]))
            baskets = self._baskets(user)
            self._skip_rows_without_ids(user, item, baskets)
            numeric = self._numeric_columns(pool)
        self._drop_empty_guesses(numeric)
        weight = numeric.get("weight")
        log = Interactions(
            users=user.vocabulary,
            items=item.vocabulary,
            user=user.rows,
            item=item.rows,
            weight=np.ones(len(user.rows), np.float32) if weight is None else weight,
            time=numeric.get("time"),
            type=weighing.read_types(columns["event"]) if "event" in columns else None,
            id=self._event_ids(user.rows),
            order=numeric.get("order"),
            basket=None if baskets is None else baskets.codes,
            shown=self._shown_lists(),
        )
        context_columns = [column for role, column in columns.items() if roles.is_context(role)]
        return log.with_context({column.name: column.text() for column in context_columns}), baskets

    def _baskets(self, user: EncodedIds) -> Baskets | None:
        """Read the basket column. A faulty column is an error only if --basket named it."""
        column = self.columns.get("basket")
        if column is None:
            return None
        is_named = self.options.basket is not None
        try:
            encoded = user if column is self.columns["user"] else ids.encode(column)
            baskets = Baskets.of(encoded.vocabulary, encoded.rows)
            if is_named or baskets.codes.max() >= 0:
                return baskets
        except InputError as error:
            if is_named:
                raise
            self.warn(f"No baskets were read. {error}")
        del self.columns["basket"]
        return None

    def _skip_rows_without_ids(
        self, user: EncodedIds, item: EncodedIds, baskets: Baskets | None
    ) -> None:
        """Skip the rows that lack a user or an item, repeat the header, or hold totals."""
        row_filter = self.row_filter
        has_no_user = row_filter.skip("no user", user.equal(""))
        if baskets is not None and has_no_user.any():
            row_filter.anonymous = has_no_user & (baskets.codes >= 0)
        row_filter.skip("no item", item.equal(""))
        user_heading = self.columns["user"].name
        item_heading = self.columns["item"].name
        if not user_heading.isdecimal():  # a table without a header numbers its columns
            row_filter.skip("repeated header", user.equal(user_heading) & item.equal(item_heading))
        row_filter.skip("totals", totals.in_log(user, item))

    def _numeric_columns(self, pool: Executor) -> dict[str, Floats]:
        """The weights, times and order numbers by role, as far as the table has them."""
        present = [role for role in _NUMERIC_ROLES if role in self.columns]
        clocks = self._kept_cells("clock") if "clock" in self.columns else None

        def parse(role: str) -> Floats:
            return self._parse_numeric(role, clocks)

        try:
            parsed = list(pool.map(parse, present))
        except InputError as error:
            if self.row_filter.anonymous is None:
                raise
            self.row_filter.anonymous = None  # a bad anonymous row must not fail the whole read
            parsed = list(pool.map(parse, present))
            self.warn(f"The baskets without a user are left out. {error}")
        return dict(zip(present, parsed, strict=True))

    def _parse_numeric(self, role: str, clocks: Column | None) -> Floats:
        column = self._kept_cells(role)
        options = self.options
        if role == "weight":
            return numbers.weights(column, options.decimal, self.point_is_decimal)
        if role == "order":
            return numbers.order(column, options.decimal, self.point_is_decimal)
        if clocks is None:
            return times.seconds(column, options.time_format, options.timezone)
        return times.with_clocks(column, clocks, options.time_format, options.timezone)

    def _kept_cells(self, role: str) -> Column:
        return self.row_filter.blank(self.columns[role], keep_anonymous=True)

    def _drop_empty_guesses(self, numeric: dict[str, Floats]) -> None:
        """Drop each column that no flag named and that is empty, as it would skip every row."""
        for role, values in list(numeric.items()):
            is_guessed = getattr(self.options, role) is None
            if is_guessed and not (~np.isnan(values) & self.row_filter.kept).any():
                del numeric[role]
                del self.columns[role]

    def _event_ids(self, user: Rows) -> pa.Array | None:
        if "event_id" not in self.columns:
            return None
        event_ids = _trimmed_texts(self.row_filter.blank(self.columns["event_id"]))
        if self.options.event_id is not None or not _are_shared_by_users(event_ids, user):
            return event_ids
        del self.columns["event_id"]  # shared ids identify something else, such as concerts
        return None

    def _shown_lists(self) -> pa.Array | None:
        """The unparsed cells of the shown lists as a struct: the ids, then each value column."""
        if "shown" not in self.columns:
            return None
        fields = {"": self.columns["shown"]}
        for role, column in self.columns.items():
            if role.startswith(roles.SHOWN_VALUE):
                fields[role.removeprefix(roles.SHOWN_VALUE)] = column
        cells = [column.list_cells().combine_chunks() for column in fields.values()]
        return pa.StructArray.from_arrays(cells, list(fields))


def _trimmed_texts(column: Column) -> pa.Array:
    """The cells without surrounding spaces, and null for an empty cell."""
    texts = pc.utf8_trim_whitespace(column.text())
    texts = pc.if_else(pc.equal(texts, ""), None, texts)
    return texts.cast(pa.large_string()).combine_chunks()


def _are_shared_by_users(event_ids: pa.Array, user: Rows) -> bool:
    """Whether too many rows have an event id that also occurs with another user."""
    encoded = pc.dictionary_encode(event_ids.drop_null())
    codes = np.asarray(encoded.indices)
    users = user[np.asarray(event_ids.is_valid())]
    last_user_of_id = np.empty(len(encoded.dictionary), user.dtype)
    last_user_of_id[codes] = users
    shared_codes = codes[last_user_of_id[codes] != users]
    return bool(np.isin(codes, shared_codes).sum() > _MAX_SHARED_EVENT_IDS * len(codes))
