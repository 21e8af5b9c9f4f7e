"""The log's tables. Each entry of a model has a number, and they commit in that order.

A format only adds tables, and columns that may be null. `create` brings an older log up to date.
"""

import sqlalchemy as sa

from nearkin.errors import StoreError

FORMAT = 2
metadata = sa.MetaData()


def _entries(name: str, *columns: sa.schema.SchemaItem) -> sa.Table:
    model = sa.Column("model", sa.Text, primary_key=True)
    entry = sa.Column("entry", sa.BigInteger, primary_key=True, autoincrement=False)
    return sa.Table(name, metadata, model, entry, *columns)


formats = sa.Table(
    "nearkin_formats",
    metadata,
    sa.Column("format", sa.Integer, primary_key=True, autoincrement=False),
)

heads = sa.Table(
    "nearkin_heads",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("log", sa.Text, nullable=False),  # tells these entries' numbers from another log's
    sa.Column("entry", sa.BigInteger, nullable=False),  # the last number given out
)

events = _entries(
    "nearkin_events",
    sa.Column("user_id", sa.Text, nullable=False),
    sa.Column("item_id", sa.Text, nullable=False),
    sa.Column("weight", sa.Double, nullable=False),
    sa.Column("type", sa.Text),
    sa.Column("time", sa.Double, nullable=False),  # seconds since 1970
    sa.Column("event_id", sa.Text),
    sa.Column("effect", sa.SmallInteger),  # null for a like
    sa.Column("value", sa.Double),
    sa.Column("request_id", sa.Text),
    sa.UniqueConstraint("model", "event_id"),
    sa.Index("nearkin_events_by_user", "model", "user_id"),
)

# One row an item, holding all its changes so far; each change renumbers it.
items = _entries(
    "nearkin_items",
    sa.Column("item_id", sa.Text, nullable=False),
    sa.Column("attributes", sa.JSON, nullable=False),
    sa.Column("hidden", sa.Boolean, nullable=False),
    sa.UniqueConstraint("model", "item_id"),
)

deletions = _entries("nearkin_deletions", sa.Column("user_id", sa.Text, nullable=False))


def _of_experiments(name: str, *columns: sa.schema.SchemaItem) -> sa.Table:
    keys = (sa.Column(key, sa.Text, primary_key=True) for key in ("model", "request_id"))
    arm = (sa.Column(key, sa.Text, nullable=False) for key in ("experiment", "arm"))
    return sa.Table(name, metadata, *keys, *arm, *columns)


shown = _of_experiments(
    "nearkin_shown",
    sa.Column("user_id", sa.Text, nullable=False),  # or a visitor's
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("item_ids", sa.Text, nullable=False),  # one a line
    sa.Index("nearkin_shown_by_user", "model", "user_id", "time"),
)

dropped = _of_experiments("nearkin_dropped", sa.Column("lists", sa.Integer, nullable=False))


def exist(connection: sa.Connection, name: str) -> bool:
    """In the present format. It writes nothing, and refuses a newer one. `name` is the log's."""
    if not sa.inspect(connection).has_table(formats.name):
        return False
    found = connection.scalar(sa.select(sa.func.max(formats.c.format)))
    if found is not None and found > FORMAT:
        raise StoreError(
            f"The event log {name} has format {found}, and this nearkin reads up to {FORMAT}. "
            "Upgrade nearkin."
        )
    return bool(found == FORMAT)


def create(connection: sa.Connection, name: str) -> None:
    """To be called under a lock."""
    if not exist(connection, name):
        metadata.create_all(connection)
        for table in metadata.sorted_tables:
            for column in _lacking(connection, table):
                added = sa.schema.CreateColumn(column).compile(connection)
                connection.exec_driver_sql(f"ALTER TABLE {table.name} ADD COLUMN {added}")
        connection.execute(formats.insert().values(format=FORMAT))


def pretend(connection: sa.Connection, name: str) -> None:
    """Make an older SQLite log, which cannot be written, read as one of the present format."""
    if exist(connection, name):
        return
    connection.exec_driver_sql("PRAGMA temp_store = MEMORY")
    for table in metadata.sorted_tables:
        if lacking := _lacking(connection, table):
            nulls = ", ".join(f"NULL AS {column.name}" for column in lacking)
            is_whole = len(lacking) == len(table.c)
            rows = f"{nulls} LIMIT 0" if is_whole else f"*, {nulls} FROM main.{table.name}"
            connection.exec_driver_sql(f"CREATE TEMP VIEW {table.name} AS SELECT {rows}")


def _lacking(connection: sa.Connection, table: sa.Table) -> list[sa.Column[object]]:
    inspector = sa.inspect(connection)
    stored = inspector.get_columns(table.name) if inspector.has_table(table.name) else []
    return [column for column in table.c if column.name not in {c["name"] for c in stored}]
