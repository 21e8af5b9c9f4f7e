"""Creates the log's tables, and brings those of an older format up to date.

1  events, item changes and deletions
2  effects, values, and the lists that experiments showed
3  deleted ids as keyed hashes; an event id may come with several items; the log's store;
   events' contexts, and which came from tokens; when each attribute was set; lists' visitors,
   placements and candidates
"""

import time

import sqlalchemy as sa

from nearkin.data.deletions import keyed_hash
from nearkin.errors import StoreError
from nearkin.events import tables


def is_current(connection: sa.Connection, name: str) -> bool:
    """Whether the log has the current format. Raises for a newer one, and writes nothing.

    `name` is the log's name, for the error.
    """
    if not sa.inspect(connection).has_table(tables.formats.name):
        return False
    found = connection.scalar(sa.select(sa.func.max(tables.formats.c.format)))
    if found is not None and found > tables.FORMAT:
        raise StoreError(
            f"The event log {name} has format {found}, and this nearkin reads up to "
            f"{tables.FORMAT}. Upgrade nearkin."
        )
    return bool(found == tables.FORMAT)


def migrate(connection: sa.Connection, name: str) -> None:
    """Upgrade the schema. Call it under a lock, in one transaction. Each step is idempotent."""
    if is_current(connection, name):
        return
    tables.metadata.create_all(connection)
    _add_columns(connection)
    _allow_shared_event_ids(connection)
    for table in tables.metadata.sorted_tables:
        for index in table.indexes:
            index.create(connection, checkfirst=True)
    _hash_deleted_ids(connection)
    _fill_claims(connection)
    connection.execute(tables.formats.insert().values(format=tables.FORMAT))


def emulate_current_format(connection: sa.Connection, name: str) -> None:
    """Make an older, read-only SQLite log look current, through temporary views."""
    if is_current(connection, name):
        return
    connection.exec_driver_sql("PRAGMA temp_store = MEMORY")
    for table in tables.metadata.sorted_tables:
        missing = _missing_columns(connection, table)
        if missing:
            nulls = ", ".join(f"NULL AS {column.name}" for column in missing)
            table_is_missing = len(missing) == len(table.c)
            rows = f"{nulls} LIMIT 0" if table_is_missing else f"*, {nulls} FROM main.{table.name}"
            connection.exec_driver_sql(f"CREATE TEMP VIEW {table.name} AS SELECT {rows}")


def _add_columns(connection: sa.Connection) -> None:
    for table in tables.metadata.sorted_tables:
        for column in _missing_columns(connection, table):
            added = sa.schema.CreateColumn(column).compile(connection)
            connection.exec_driver_sql(f"ALTER TABLE {table.name} ADD COLUMN {added}")


def _allow_shared_event_ids(connection: sa.Connection) -> None:
    """Formats 1 and 2 had one constraint on the events: each id once."""
    name = tables.events.name
    run = connection.exec_driver_sql
    for constraint in sa.inspect(connection).get_unique_constraints(name):
        if connection.dialect.name == "postgresql":
            quoted = connection.dialect.identifier_preparer.quote(str(constraint["name"]))
            run(f"ALTER TABLE {name} DROP CONSTRAINT {quoted}")
        else:  # SQLite cannot drop a constraint, so the table is made anew
            columns = ", ".join(column.name for column in tables.events.c)
            run(f"ALTER TABLE {name} RENAME TO {name}_old")
            connection.execute(sa.schema.CreateTable(tables.events))
            run(f"INSERT INTO {name} ({columns}) SELECT {columns} FROM {name}_old")
            run(f"DROP TABLE {name}_old")


def _hash_deleted_ids(connection: sa.Connection) -> None:
    """Replace plain deleted ids with keyed hashes. Their time was not kept, so it becomes now.

    The key is the log's random identity, so that a log and its backups get the same hashes.
    """
    plain = tables.deletions.c.hash_key.is_(None)
    rows = connection.execute(tables.deletions.select().where(plain)).all()
    if not rows:
        return
    models = {row.model for row in rows}
    heads = connection.execute(tables.heads.select())
    keys = {head.model: head.log for head in heads if head.model in models}
    now = time.time()
    hashed = []
    for row in rows:
        key = keys[row.model]
        changes = {"user_id": keyed_hash(key, row.user_id), "hash_key": key, "time": now}
        hashed.append(row._asdict() | changes)
    connection.execute(tables.deletions.delete().where(plain))
    connection.execute(tables.deletions.insert(), hashed)
    key_rows = [{"model": model, "hash_key": key} for model, key in keys.items()]
    connection.execute(tables.hash_keys.insert(), key_rows)


def _fill_claims(connection: sa.Connection) -> None:
    """Fill `heads.claim`, which formats 1 and 2 did not have, with a random value."""
    unclaimed = tables.heads.update().where(tables.heads.c.claim.is_(None))
    connection.execute(unclaimed.values(claim=tables.new_identity()))


def _missing_columns(connection: sa.Connection, table: sa.Table) -> list[sa.Column[object]]:
    inspector = sa.inspect(connection)
    stored = inspector.get_columns(table.name) if inspector.has_table(table.name) else []
    names = {column["name"] for column in stored}
    return [column for column in table.c if column.name not in names]
