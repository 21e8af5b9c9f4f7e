"""Temporary folders in a store. A file lock tells one in use from a killed writer's leftovers."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout


@contextmanager
def locked_folder(folder: Path, lock: Path) -> Iterator[Path]:
    """Take the lock, and yield an empty working folder, which is removed afterwards."""
    with FileLock(lock):
        shutil.rmtree(folder, ignore_errors=True)  # left by a writer that was killed
        try:
            folder.mkdir()
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def clear_if_unused(folder: Path, lock: Path) -> None:
    """Remove what a killed writer left in a `locked_folder`."""
    if folder.exists():
        with suppress(Timeout), FileLock(lock, blocking=False):
            remove_path(folder)


def remove_path(path: Path) -> None:
    """Remove a file or a folder, even while another process is removing it too."""
    if not path.is_dir():
        path.unlink(missing_ok=True)
        return
    shutil.rmtree(path, ignore_errors=True)
    with suppress(FileNotFoundError):
        shutil.rmtree(path)  # raises what hindered the first try


def inode(path: Path) -> int | None:
    """The inode number, or None if the path is missing. It changes if the path is replaced."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return path.stat().st_ino
    return None
