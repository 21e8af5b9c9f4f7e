"""Writes that outlast a kill or a power cut."""

import os
from pathlib import Path


def flush(path: Path) -> None:
    """Put a file's contents, or a folder's entries, on the disk."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def replace_text(path: Path, text: str) -> None:
    """A reader finds the old text or the new, whenever it looks."""
    pending = path.with_name(f"{path.name}.next")
    try:
        pending.write_text(text)
        flush(pending)
        pending.replace(path)
    finally:
        pending.unlink(missing_ok=True)
    flush(path.parent)
