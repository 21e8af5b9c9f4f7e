"""What all the built-in sources share."""

from abc import abstractmethod
from contextlib import AbstractContextManager
from dataclasses import replace

from nearkin import Catalog, InputError, Reading, ReadOptions, Source
from nearkin_plugins.sources.tables.events import read_events
from nearkin_plugins.sources.tables.items import read_catalog
from nearkin_plugins.sources.tables.shapes import of_matrix
from nearkin_plugins.sources.tables.table import Table


class TableSource(Source):
    """A source that only has to open a table. Columns and values mean the same in all of them."""

    yields = True

    @abstractmethod
    def open(self, location: object, options: ReadOptions) -> AbstractContextManager[Table]:
        """The table at the location, readable until the context ends."""

    def read(self, location: object, options: ReadOptions) -> Reading:
        if options.format != "matrix":
            with self.open(location, options) as table:
                return read_events(table, options)
        with self.open(location, replace(options, header=options.header is not False)) as table:
            return read_events(of_matrix(table, options), replace(options, user=None))

    def read_items(self, location: object, options: ReadOptions) -> Catalog:
        # The log's separator, header, format and encoding say nothing about another file.
        own = ReadOptions(
            encoding=options.items_encoding,
            sheet=options.items_table,
            table=options.items_table,
            items_id=options.items_id,
            items_title=options.items_title,
        )
        try:
            with self.open(location, own) as table:
                return read_catalog(table, options)
        except InputError as refusal:
            raise type(refusal)(str(refusal).replace(" --encoding", " --items-encoding")) from None
