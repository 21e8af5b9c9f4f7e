"""The log in an SQLite file, which may be replaced while it is open, or lie on a full disk."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import sqlalchemy as sa
from filelock import FileLock
from sqlalchemy.dialects import sqlite

from nearkin.errors import StoreError, UnavailableError
from nearkin.events import tables

_SECONDS_FOR_A_LOCK = 5
_SECONDS_FOR_READERS = 0.2  # writers wait meanwhile
_UNWRITABLE = "SQLITE_CANTOPEN", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY"
_DAMAGED = "SQLITE_CORRUPT", "SQLITE_NOTADB"


class _Files(NamedTuple):
    """The inodes of the database and of its write-ahead log."""

    database: int | None
    wal: int | None


class Sqlite:
    SNAPSHOT = "BEGIN"
    insert = staticmethod(sqlite.insert)

    def __init__(self, file: Path) -> None:
        self._file, self._wal, self.name = file, Path(f"{file}-wal"), str(file)
        self._engine = sa.create_engine(
            "sqlite://", creator=self._connect, poolclass=sa.QueuePool, hide_parameters=True
        )
        self._open: _Files | None = None
        self._opening = threading.Lock()
        self._owed = Path(f"{file}.scrub")  # while it exists, any process is to try again

    def exists(self) -> bool:
        return _inode(self._file) is not None

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        with self._connection() as connection, connection.begin():
            yield connection
        if self._owed.exists():
            self.scrub(patience=0)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            if _is(error, _DAMAGED):
                raise StoreError(
                    f"The event log {self.name} is damaged: {error.orig}. Move it and its -wal "
                    "file away, and restore a backup."
                ) from error
            if _is(error, _UNWRITABLE):  # SQLite hides the cause, so ask the system for it
                with TemporaryFile(dir=self._file.parent) as file:
                    file.write(bytes(1 << 16))
            raise

    def scrub(self, patience: float = _SECONDS_FOR_READERS) -> None:
        """Leave no copy of deleted rows. If a reader hinders that, each transaction tries again."""
        with suppress(OSError):
            self._owed.unlink(missing_ok=True)
            is_busy = True
            with suppress(sqlite3.Error), closing(self._connect("mode=rw", patience)) as connection:
                is_busy = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            if is_busy:
                self._owed.touch()

    def close(self) -> None:
        self._open = None
        self._engine.dispose()

    @contextmanager
    def _connection(self) -> Iterator[sa.Connection]:
        """One to the files that have the log's name now, and still have it at the end."""
        try:
            with self._opening:
                if (found := self._files()) != self._open:
                    self._reopen(found)
                files, connection = self._open, self._engine.connect()
        except (sa.exc.DBAPIError, OSError) as error:
            if not (self.exists() and (isinstance(error, OSError) or _is(error, _UNWRITABLE))):
                raise
            with self._read_only() as connection:
                yield connection
            return
        with connection:
            yield connection
            self._require(self._files() == files)

    @contextmanager
    def _read_only(self) -> Iterator[sa.Connection]:
        """An ordinary reader writes an index of the write-ahead log. This one writes nothing."""
        how = "mode=ro&readonly_shm=1" if _inode(self._wal) else "immutable=1"
        engine = sa.create_engine(
            "sqlite://", creator=lambda: self._connect(how), poolclass=sa.NullPool
        )
        changed = self._file.stat().st_mtime_ns
        with engine.connect() as connection:
            tables.pretend(connection, self.name)
            connection.rollback()
            yield connection
        self._require(self._file.stat().st_mtime_ns == changed)

    def _reopen(self, found: _Files) -> None:
        """Create the tables too, under a lock, as workers start together."""
        if self._open and all(found) and found.wal == self._open.wal:
            raise StoreError(
                f"The event log {self.name} was replaced while it was open, and {self._wal.name} "
                "is still the old one's. Stop the servers, and then put the log in place with no "
                "other -wal and -shm files than its own."
            )
        self.close()
        with self._engine.connect() as connection:
            run = connection.exec_driver_sql
            has_wal = run("PRAGMA journal_mode").scalar() == "wal"
            if not (tables.exist(connection, self.name) and has_wal):
                with FileLock(f"{self._file}.lock"):
                    run("BEGIN IMMEDIATE")
                    tables.create(connection, self.name)
                    connection.commit()
                    run("PRAGMA journal_mode = WAL")
                    run("PRAGMA schema_version")  # a read opens the write-ahead log
            self._open = self._files()

    def _connect(
        self, how: str = "mode=rwc", patience: float = _SECONDS_FOR_A_LOCK
    ) -> sqlite3.Connection:
        uri = f"{self._file.as_uri()}?{how}"
        connection = sqlite3.connect(uri, patience, check_same_thread=False, uri=True)
        try:
            connection.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _files(self) -> _Files:
        return _Files(_inode(self._file), _inode(self._wal, empty_too=True))

    def _require(self, is_unchanged: bool) -> None:
        if not is_unchanged:
            raise UnavailableError(f"The event log {self.name} was replaced just now. Try again.")


def _inode(path: Path, *, empty_too: bool = False) -> int | None:
    try:
        found = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return found.st_ino if found.st_size or empty_too else None


def _is(error: sa.exc.DBAPIError, names: tuple[str, ...]) -> bool:
    return str(getattr(error.orig, "sqlite_errorname", "")).startswith(names)
