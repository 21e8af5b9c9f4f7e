"""One version's folder: a manifest, and the files that it vouches for."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from nearkin.errors import StoreError
from nearkin.manifest import Manifest
from nearkin.model import Model
from nearkin.plugin.registry import Registry
from nearkin.store.layout import read_servable, write_servable

FORMAT = 1
_MANIFEST = "manifest.json"


def write_version(model: Model, folder: Path) -> None:
    """Fill an empty folder, and flush it to disk."""
    write_servable(model.servable, folder)
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    checksums = {path.relative_to(folder).as_posix(): _checksum(path) for path in files}
    stored = {"format": FORMAT, **asdict(model.manifest), "checksums": checksums}
    (folder / _MANIFEST).write_text(json.dumps(stored, indent=1))
    for path in (*folder.rglob("*"), folder):
        flush(path)


def read_manifest(folder: Path, title: str) -> Manifest:
    """`title` names the version in an error."""
    with _refusing_damage(title):
        return _parse(folder, title)[0]


def read_version(folder: Path, title: str, registry: Registry) -> Model:
    """The model, once every file has its checksum: FAISS would load corrupt vectors silently."""
    with _refusing_damage(title):
        manifest, checksums = _parse(folder, title)
        for name, checksum in checksums.items():
            if _checksum(folder / name) != checksum:
                raise ValueError(f"{name} does not have its checksum")
        return Model(read_servable(folder, registry), manifest)


def flush(path: Path) -> None:
    """Make a file's contents, or a folder's entries, outlast a power cut."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _parse(folder: Path, title: str) -> tuple[Manifest, dict[str, str]]:
    stored: dict[str, Any] = {**json.loads((folder / _MANIFEST).read_bytes())}
    if (found := stored.pop("format")) > FORMAT:
        raise StoreError(
            f"{title} has format {found}, and this nearkin reads up to {FORMAT}. Upgrade nearkin."
        )
    checksums = stored.pop("checksums")
    return Manifest.from_json(stored), checksums


@contextmanager
def _refusing_damage(title: str) -> Iterator[None]:
    try:
        yield
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise StoreError(
            f"{title} is damaged: {error}. Promote another version, or train a new one."
        ) from error


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
