"""Temporary folders that leave no user's data behind, however their process ends.

SIGTERM and SIGHUP remove the folders at once. After `kill -9` the next command removes them: the
owning process holds a lock in each folder, so a free lock shows that the owner has ended.
"""

import os
import shutil
import signal
import stat
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from filelock import BaseFileLock

_PREFIX = "nearkin-scratch-"
_FILES = "files"  # made only once the lock is held
_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

_owners: dict[Path, int] = {}  # the process of each open folder; a forked child owns none


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty, private folder for the block, in the system's temporary folder."""
    clear_abandoned()
    with _clearing_on_signals():
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
        _owners[folder] = os.getpid()
        try:
            with _lock(folder):
                (folder / _FILES).mkdir()
                try:
                    yield folder / _FILES
                finally:
                    shutil.rmtree(folder / _FILES, ignore_errors=True)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            del _owners[folder]


def clear_abandoned() -> None:
    """Remove what this user's killed processes left. What fails is left for the next call."""
    folders: list[Path] = []
    with suppress(OSError):  # a read-only machine has no temporary folder
        folders = list(Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"))
    for folder in folders:
        with suppress(OSError):  # such as the lock's `Timeout`, while the owner is at work
            if _is_this_users(folder) and (folder / _FILES).exists():
                with _lock(folder).acquire(blocking=False):
                    shutil.rmtree(folder / _FILES)
                shutil.rmtree(folder)


def clear_own() -> None:
    """Remove this process's folders, as it is about to end without leaving their blocks."""
    for folder, owner in list(_owners.items()):
        if owner == os.getpid():
            shutil.rmtree(folder / _FILES, ignore_errors=True)
            # Another thread may have written meanwhile. Then the lock stays, for the next command.
            if not (folder / _FILES).exists():
                shutil.rmtree(folder, ignore_errors=True)


def _lock(folder: Path) -> "BaseFileLock":
    from filelock import FileLock

    return FileLock(folder / "lock", thread_local=False)


def _is_this_users(folder: Path) -> bool:
    """Whether this is a real folder of the current user, not a link or another user's folder."""
    found = folder.lstat()
    return stat.S_ISDIR(found.st_mode) and (os.name != "posix" or found.st_uid == os.getuid())


@contextmanager
def _clearing_on_signals() -> Iterator[None]:
    """Within the block, remove this process's folders on SIGTERM or SIGHUP.

    The handlers are set only for the block, since a Python handler has to wait for compiled code to
    return. A signal that the program itself handles or ignores is left alone.
    """
    taken = []
    if threading.current_thread() is threading.main_thread():
        taken = [number for number in _SIGNALS if signal.getsignal(number) is signal.SIG_DFL]
    for number in taken:
        signal.signal(number, _clear_and_end)
    try:
        yield
    finally:
        for number in taken:
            if signal.getsignal(number) is _clear_and_end:
                signal.signal(number, signal.SIG_DFL)


def _clear_and_end(number: int, frame: FrameType | None) -> None:
    clear_own()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process outlives the signal
