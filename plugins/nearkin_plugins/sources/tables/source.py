"""The base class of the built-in sources, which reads logs and catalogs from an opened table."""

from abc import abstractmethod
from contextlib import AbstractContextManager
from dataclasses import replace

from nearkin import Catalog, InputError, Reading, ReadOptions, Source
from nearkin_plugins.sources.tables.events import read_events
from nearkin_plugins.sources.tables.input_table import InputTable
from nearkin_plugins.sources.tables.items import read_catalog
from nearkin_plugins.sources.tables.keys import LogIds
from nearkin_plugins.sources.tables.roles import NONE
from nearkin_plugins.sources.tables.shapes import of_matrix

# Replacements that adapt an error message about a log to a table of items or users.
_ADVICE_FOR_TABLES = {
    " --encoding": " --{role}s-encoding",
    "--table (--items-table for items), or give --query": "--{role}s-table",
    "--sheet (--items-table for items)": "--{role}s-table",
    ", or name another separator with --separator": ", or put quotes around its cells",
    "Give --no-header, name the columns with --user and --item, or add a header": (
        "If it is a header, name the column of ids with --{role}s-id. If not, add a header"
    ),
    "each event": "each {role}",
}


class TableSource(Source):
    """A source that only has to open a table. Columns and values mean the same in all of them."""

    yields = True

    @abstractmethod
    def open(self, location: object, options: ReadOptions) -> AbstractContextManager[InputTable]:
        """The table at the location, readable until the context ends."""

    def read(self, location: object, options: ReadOptions) -> Reading:
        if options.format != "matrix":
            with self.open(location, options) as table:
                return read_events(table, options)
        with self.open(location, replace(options, header=options.header is not False)) as table:
            return read_events(of_matrix(table, options), replace(options, user=None))

    def read_items(self, location: object, options: ReadOptions) -> Catalog:
        return self._read_items(location, options, LogIds(options.item))

    def read_items_for(self, location: object, options: ReadOptions, log: Reading) -> Catalog:
        ids = LogIds(log.columns.get("item"), log.interactions.items)
        return self._read_items(location, options, ids)

    def read_users(self, location: object, options: ReadOptions, log: Reading) -> Catalog:
        """Read a users table as if it were an items table without titles or variants."""
        as_items = ReadOptions(
            items_id=options.users_id,
            items_table=options.users_table,
            items_encoding=options.users_encoding,
            items_decimal=options.users_decimal,
            items_title=NONE,
            items_group=NONE,
        )
        ids = LogIds(log.columns.get("user"), log.interactions.users, "user")
        return self._read_items(location, as_items, ids)

    def _read_items(self, location: object, options: ReadOptions, log: LogIds) -> Catalog:
        # The log's separator, header, format and encoding say nothing about another file.
        file_options = ReadOptions(
            user=NONE,
            item=NONE if log.role == "user" else None,
            basket=NONE,
            encoding=options.items_encoding,
            sheet=options.items_table,
            table=options.items_table,
            items_id=options.items_id,
            items_title=options.items_title,
        )
        try:
            with self.open(location, file_options) as table:
                return read_catalog(table, options, log)
        except InputError as error:
            message = str(error)
            for of_log, of_table in _ADVICE_FOR_TABLES.items():
                message = message.replace(of_log, of_table.format(role=log.role))
            raise type(error)(message) from None
