"""A FAISS index in a folder."""

from pathlib import Path

import faiss

_NAME = "index.faiss"


def write_faiss(index: faiss.Index, folder: Path) -> None:
    # Through a Python file, a full disk is an OSError like any other.
    with (folder / _NAME).open("wb") as file:
        faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))  # type: ignore[attr-defined]


def read_faiss(folder: Path) -> faiss.Index:
    """Mapped, so that a server's workers share it."""
    return faiss.read_index(str(folder / _NAME), faiss.IO_FLAG_MMAP_IFC)
