"""Operations on whole event logs: list those of all models, or erase that of one.

A log's head is its row in the table `heads`, with its last entry and the store that owns it.
"""

import time

import sqlalchemy as sa

from nearkin.events import statements, tables
from nearkin.events.database import Database
from nearkin.events.log import Head
from nearkin.events.tables import events, heads

_ALL_HEADS = sa.select(*heads.c["model", "log", "entry", "claim", "store"])
_ROWS_AT_ONCE = 8192
_PAUSE = 0.1  # seconds between two batches of erasing


def read_heads(database: Database) -> dict[str, Head]:
    """Where each model's log ends and whose it is, in one query."""
    if not database.exists:
        return {}
    with database.reading() as connection:
        rows = connection.execute(_ALL_HEADS).all()
    return {model: Head(*head) for model, *head in rows}


def erase_log(database: Database, model: str) -> None:
    """Erase all of a model's rows. The head goes last, so a log that is half erased is noticed."""
    if not database.exists:
        return
    of_model = events.c.model == model
    batch = sa.select(events.c.entry).where(of_model).limit(_ROWS_AT_ONCE)
    erase_batch = events.delete().where(of_model, events.c.entry.in_(batch))
    while True:  # a little at a time, so that other models' writers get their turn
        with database.transaction() as connection:
            if connection.execute(erase_batch).rowcount < _ROWS_AT_ONCE:
                break
        time.sleep(_PAUSE)
    with database.transaction() as connection:
        connection.execute(statements.LOCK_HEAD, {"name": model})
        for table in tables.of_models():
            connection.execute(table.delete().where(table.c.model == model))
    database.scrub()
