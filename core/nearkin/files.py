"""Durable, atomic file writes, and clear errors for a full disk."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nearkin.errors import InputError, StoreError

NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG  # the machine's fault, not the input's


def flush(path: Path) -> None:
    """Sync a file's contents, or a folder's entries, to the disk."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that then atomically replaces `path`, unless the block fails."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.touch()
        yield partial
        flush(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    flush(path.parent)


def replace_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, "utf-8")


@contextmanager
def using_temporary_files() -> Iterator[None]:
    """Report a full temporary folder as such, even if the block mistook it for bad input."""
    try:
        yield
    except (InputError, OSError) as error:
        cause: BaseException | None = error
        while cause and not (isinstance(cause, OSError) and cause.errno in NO_ROOM):
            cause = cause.__context__
        if not isinstance(cause, OSError):
            raise
        raise StoreError(
            f"Cannot write to the temporary folder {tempfile.gettempdir()}: {cause.strerror}. "
            "Free some space, or name another folder in TMPDIR."
        ) from error
