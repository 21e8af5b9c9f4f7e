"""Exports recommendation lists to an SQL table, replacing its rows in one transaction."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from tempfile import TemporaryFile

import pyarrow as pa
import sqlalchemy as sa

from nearkin.errors import InputError, StoreError
from nearkin.files import using_temporary_files

_URL = re.compile(r"(?!s3:)[a-z][\w+]+://", re.IGNORECASE)
# MySQL cannot index TEXT, and by default ignores the case of an id.
_ID_TYPE = sa.Text().with_variant(sa.VARCHAR(512, collation="utf8mb4_bin"), "mysql", "mariadb")


def is_database(location: str) -> bool:
    return bool(_URL.match(location))


@dataclass(frozen=True)
class ListTable:
    """The target table. It is emptied, not dropped, so its grants, indexes and views stay."""

    url: str
    name: str  # perhaps after a schema and a dot
    version: int

    def replace(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        engine = _engine(self.url)
        table = self._sql_table()
        place = f"the table {self.name} of {engine.url.set(query={})}"  # without the password
        try:
            with engine.connect() as connection:
                _check_columns(connection, table, place)
            # The lists are made first, so that the transaction is short.
            with using_temporary_files(), TemporaryFile() as spool:
                with pa.ipc.new_stream(spool, schema) as writer:
                    for batch in batches:
                        writer.write_batch(batch)
                spool.seek(0)
                with engine.begin() as connection:
                    table.create(connection, checkfirst=True)
                    connection.execute(table.delete())
                    for batch in filter(len, pa.ipc.open_stream(spool)):
                        rows = batch.to_pylist()
                        connection.execute(table.insert().values(version=self.version), rows)
        except sa.exc.SQLAlchemyError as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0].rstrip(".")
            raise StoreError(f"Cannot write {place}: {cause}. Its rows are as they were.") from None

    def _sql_table(self) -> sa.Table:
        schema, _, name = self.name.rpartition(".")
        return sa.Table(
            name,
            sa.MetaData(),
            sa.Column("user", _ID_TYPE, primary_key=True),
            sa.Column("rank", sa.Integer, primary_key=True, autoincrement=False),
            sa.Column("item", _ID_TYPE, nullable=False),
            sa.Column("score", sa.Float, nullable=False),
            sa.Column("version", sa.Integer, nullable=False),
            schema=schema or None,
        )


def _engine(text: str) -> sa.Engine:
    try:
        url = sa.make_url(text)
        if url.password is not None and "@" in f"{url.host}{url.database}":
            raise ValueError  # the rest of the password would be shown as the host
        if url.drivername in ("postgres", "postgresql"):
            url = url.set(drivername="postgresql+psycopg")
        if url.get_backend_name() == "sqlite" and url.database in (None, "", ":memory:"):
            raise ValueError
        return sa.create_engine(url, poolclass=sa.NullPool)
    except ImportError as error:
        package = "'nearkin[postgres]'" if error.name == "psycopg" else error.name
        raise InputError(f"The database's driver is not installed. Install {package}.") from None
    except (sa.exc.ArgumentError, ValueError):
        raise InputError(
            "--output is no URL of a database. Write postgresql://USER:PASSWORD@HOST/DATABASE, "
            "with %40 for any @ in the password, or sqlite:///FILE."
        ) from None


def _check_columns(connection: sa.Connection, table: sa.Table, place: str) -> None:
    """Refuse a table with other columns, so that a mistyped name cannot empty someone's orders."""
    inspector = sa.inspect(connection)
    if inspector.has_table(table.name, table.schema):
        found = [column["name"] for column in inspector.get_columns(table.name, table.schema)]
        if set(found) != set(table.c.keys()):
            raise InputError(
                f"Lists have the columns {', '.join(table.c.keys())}, but {place} has "
                f"{', '.join(found)}. It is left alone. Give --table another name."
            )
