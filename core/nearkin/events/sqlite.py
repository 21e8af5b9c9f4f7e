"""The event log's SQLite backend. It copes with a replaced file, and a full or read-only disk.

A deleted user's bytes must leave the disk too. A scrub empties the write-ahead log, which still has
them, right after an erasure. A sweep later rewrites the whole file, for the few that remain.
"""

import errno
import math
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import sqlalchemy as sa
from filelock import FileLock, Timeout
from sqlalchemy.dialects import sqlite

from nearkin.errors import StoreError, UnavailableError
from nearkin.events import migration

_SECONDS_FOR_A_LOCK = 5
_SECONDS_BETWEEN_TRIES = 0.002  # for another process's lock
_SECONDS_FOR_READERS = 0.2  # how long a scrub waits for readers; writers wait meanwhile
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
        self.name = str(file)
        self._file = file
        self._wal = Path(f"{file}-wal")
        self._lock_file = Path(f"{file}.lock")
        self._writing = threading.Lock()
        self._writing_in_any_process = FileLock(self._lock_file, thread_local=False)
        self._engine = sa.create_engine(
            "sqlite://", creator=self._connect, poolclass=sa.QueuePool, hide_parameters=True
        )
        self._open_files: _Files | None = None
        self._opening = threading.Lock()
        # While this marker file exists, every process retries the scrub.
        self._scrub_marker = Path(f"{file}.scrub")
        # This marker's mtime is that of the first erasure since the last sweep.
        self._sweep_marker = Path(f"{file}.sweep")

    def exists(self) -> bool:
        return _inode(self._file) is not None

    @contextmanager
    def writing(self, idleness: int) -> Iterator[sa.Connection]:
        """A write transaction. `idleness` is ignored, as the system frees a dead writer's lock."""
        with (
            self._connection() as connection,
            self._write_lock(_SECONDS_FOR_A_LOCK),
            connection.begin(),
        ):
            yield connection
        self._scrub_if_owed()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._connection() as connection, connection.begin():
            yield connection
        self._scrub_if_owed()

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            if _has_code(error, _DAMAGED):
                raise StoreError(
                    f"The event log {self.name} is damaged: {error.orig}. Move it and its -wal "
                    "file away, and restore a backup."
                ) from error
            if _has_code(error, _UNWRITABLE):  # SQLite hides the cause, so ask the system for it
                with TemporaryFile(dir=self._file.parent) as file:
                    file.write(bytes(1 << 16))
            raise

    def scrub(self) -> None:
        """Overwrite deleted rows. If a reader hinders that, each transaction tries again."""
        self._note_an_erasure()
        self._checkpoint(_SECONDS_FOR_A_LOCK, _SECONDS_FOR_READERS)

    def sweep(self, before: float) -> None:
        """VACUUM the file, if rows were erased before this time, or if the time is infinite.

        When SQLite moves a row to another page, it may leave the old bytes in the first one's
        free space, where no deletion finds them. About one deleted id in a thousand stays so.
        """
        try:
            is_due = self._sweep_marker.stat().st_mtime < before
        except FileNotFoundError:
            is_due = before == math.inf and self.exists()
        if not is_due:
            return
        with self._connection() as connection, self._write_lock(_SECONDS_FOR_A_LOCK):
            self._scrub_marker.touch()
            connection.exec_driver_sql("VACUUM")
            self._sweep_marker.unlink(missing_ok=True)
        self._checkpoint(_SECONDS_FOR_A_LOCK, _SECONDS_FOR_READERS)

    def close(self) -> None:
        self._open_files = None
        self._engine.dispose()

    def _note_an_erasure(self) -> None:
        with suppress(OSError):
            self._scrub_marker.touch()
            self._sweep_marker.touch(exist_ok=False)

    def _scrub_if_owed(self) -> None:
        if self._scrub_marker.exists():
            self._checkpoint(0, 0)

    def _checkpoint(self, seconds_for_writers: float, seconds_for_readers: float) -> None:
        with (
            suppress(OSError, sqlite3.Error),
            self._write_lock(seconds_for_writers),
            closing(self._connect("mode=rw", seconds_for_readers)) as connection,
        ):
            is_busy = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            if not is_busy:
                self._scrub_marker.unlink(missing_ok=True)

    @contextmanager
    def _write_lock(self, timeout: float) -> Iterator[None]:
        """Writes and checkpoints take turns, among threads and among processes.

        Before 3.51.3, SQLite can corrupt a database if one connection writes while another makes
        a checkpoint. Its automatic checkpoints are part of a commit, so they happen in here too.
        """
        locked = TimeoutError(errno.ETIMEDOUT, "database is locked")
        if not self._writing.acquire(timeout=timeout):
            raise locked
        try:
            with self._writing_in_any_process.acquire(timeout, _SECONDS_BETWEEN_TRIES):
                yield
        except Timeout:
            raise locked from None
        finally:
            self._writing.release()

    @contextmanager
    def _connection(self) -> Iterator[sa.Connection]:
        """A connection to the files now at the log's path. It fails if they get replaced."""
        try:
            with self._opening:
                found = self._files()
                if found != self._open_files:
                    self._reopen(found)
                files = self._open_files
                connection = self._engine.connect()
        except (sa.exc.DBAPIError, OSError) as error:
            if not (
                self.exists() and (isinstance(error, OSError) or _has_code(error, _UNWRITABLE))
            ):
                raise
            with self._read_only() as connection:
                yield connection
            return
        with connection:
            yield connection
            self._require_unchanged(self._files() == files)

    @contextmanager
    def _read_only(self) -> Iterator[sa.Connection]:
        """A connection that writes nothing, not even the write-ahead log's index as readers do."""
        uri_options = "mode=ro&readonly_shm=1" if _inode(self._wal) else "immutable=1"
        engine = sa.create_engine(
            "sqlite://", creator=lambda: self._connect(uri_options), poolclass=sa.NullPool
        )
        changed = self._file.stat().st_mtime_ns
        with engine.connect() as connection:
            migration.emulate_current_format(connection, self.name)
            connection.rollback()
            yield connection
        self._require_unchanged(self._file.stat().st_mtime_ns == changed)

    def _reopen(self, found: _Files) -> None:
        """Reconnect, and create or migrate the tables under a lock, as workers start together."""
        if self._open_files and all(found) and found.wal == self._open_files.wal:
            raise StoreError(
                f"The event log {self.name} was replaced while it was open, and {self._wal.name} "
                "is still the old one's. Stop the servers, and then put the log in place with no "
                "other -wal and -shm files than its own."
            )
        self.close()
        with self._engine.connect() as connection:
            run = connection.exec_driver_sql
            has_wal = run("PRAGMA journal_mode").scalar() == "wal"
            if not (migration.is_current(connection, self.name) and has_wal):
                with FileLock(self._lock_file):
                    run("BEGIN IMMEDIATE")
                    had_tables = bool(sa.inspect(connection).get_table_names())
                    migration.migrate(connection, self.name)
                    connection.commit()
                    run("PRAGMA journal_mode = WAL")
                    run("PRAGMA schema_version")  # a read opens the write-ahead log
                    if had_tables:  # an older format's pages may hold deleted ids
                        self._note_an_erasure()
            self._open_files = self._files()

    def _connect(
        self, uri_options: str = "mode=rwc", timeout: float = _SECONDS_FOR_A_LOCK
    ) -> sqlite3.Connection:
        uri = f"{self._file.as_uri()}?{uri_options}"
        connection = sqlite3.connect(uri, timeout, check_same_thread=False, uri=True)
        try:
            connection.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _files(self) -> _Files:
        return _Files(_inode(self._file), _inode(self._wal, empty_too=True))

    def _require_unchanged(self, is_unchanged: bool) -> None:
        if not is_unchanged:
            raise UnavailableError(f"The event log {self.name} was replaced just now. Try again.")


def _inode(path: Path, *, empty_too: bool = False) -> int | None:
    try:
        found = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return found.st_ino if found.st_size or empty_too else None


def _has_code(error: sa.exc.DBAPIError, names: tuple[str, ...]) -> bool:
    return str(getattr(error.orig, "sqlite_errorname", "")).startswith(names)
