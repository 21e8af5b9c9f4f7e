"""Writes, verifies and reads one version's folder, whose manifest has every file's checksum."""

import errno
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cattrs.preconf.json import make_converter

from nearkin.errors import StoreError, UnavailableError
from nearkin.files import flush
from nearkin.manifest import Manifest
from nearkin.model import Model
from nearkin.plugin.registry import Registry
from nearkin.scoring.part import ContractError, kinds
from nearkin.store.layout import read_model, write_model

FORMAT = 3
_MANIFEST = "manifest.json"
_SIGNS_OF_DAMAGE = None, errno.ENOENT, errno.ENOTDIR, errno.EISDIR  # None is a parser's error
_JSON = make_converter(detailed_validation=False)


class NewerFormatError(StoreError):
    """A later release wrote the version, so it may be sound although it cannot be read."""


def require_known_format(title: str, found: int, newest_known: int) -> None:
    if found > newest_known:
        raise NewerFormatError(
            f"{title} has format {found}, and this nearkin reads up to {newest_known}. "
            "Upgrade nearkin."
        )


def write_version(model: Model, folder: Path) -> None:
    """Fill an empty folder, and flush it to disk."""
    part_kinds = write_model(model.trained, folder)
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    checksums = {path.relative_to(folder).as_posix(): _checksum(path) for path in files}
    stored = {
        "format": FORMAT,
        "kinds": part_kinds,
        **asdict(model.manifest),
        "checksums": checksums,
    }
    (folder / _MANIFEST).write_text(json.dumps(stored | {"seal": _seal(stored)}, indent=1))
    for path in (*folder.rglob("*"), folder):
        flush(path)


def read_manifest(folder: Path, title: str) -> Manifest:
    """Read only the manifest. `title` names the version in an error."""
    with _refusing_damage(title):
        return _parse(folder, title)[0]


def read_identity(folder: Path, title: str) -> str:
    with _refusing_damage(title):
        return _checksum(folder / _MANIFEST)  # which holds the checksums of all else


def verify(folder: Path, title: str) -> Manifest:
    """Check every file's checksum, and return the manifest. FAISS would not notice corruption."""
    with _refusing_damage(title):
        manifest, checksums = _parse(folder, title)
        for name, checksum in checksums.items():
            if _checksum(folder / name) != checksum:
                raise ValueError(f"{name} does not have its checksum")
        return manifest


def read_version(folder: Path, title: str, registry: Registry) -> Model:
    manifest = verify(folder, title)
    with _refusing_damage(title):
        format = json.loads((folder / _MANIFEST).read_bytes())["format"]
        return Model(read_model(folder, format, registry), manifest)


def _parse(folder: Path, title: str) -> tuple[Manifest, dict[str, str]]:
    """The manifest, and the checksum of each other file by its name."""
    stored: dict[str, Any] = {**json.loads((folder / _MANIFEST).read_bytes())}
    found = stored["format"]
    require_known_format(title, found, FORMAT)
    if stored.pop("seal") != _seal(stored):
        raise ValueError(f"{_MANIFEST} does not have its checksum")
    unknown = set(stored["kinds"]) - kinds().keys() if found == FORMAT else None
    if unknown:
        raise NewerFormatError(
            f"{title} has a part of the kind {min(unknown)}, which this nearkin lacks. "
            "Upgrade nearkin."
        )
    return _JSON.structure(stored, Manifest), stored["checksums"]


@contextmanager
def _refusing_damage(title: str) -> Iterator[None]:
    """Raise `StoreError` for a damaged version, `UnavailableError` for this machine's faults."""
    try:
        yield
    except (ContractError, OSError, KeyError, TypeError, ValueError) as error:
        if isinstance(error, OSError) and error.errno not in _SIGNS_OF_DAMAGE:
            where = f" for {error.filename}" if error.filename else ""
            raise UnavailableError(
                f"{title} cannot be read: {os.strerror(error.errno or 0)}{where}. "
                "Mend that on this machine, and try again."
            ) from error
        raise StoreError(
            f"{title} is damaged: {error}. Promote another version, or train a new one."
        ) from error


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _seal(stored: dict[str, Any]) -> str:
    """The checksum of the manifest itself."""
    return hashlib.sha256(json.dumps(stored).encode()).hexdigest()
