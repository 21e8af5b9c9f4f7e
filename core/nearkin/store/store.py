"""The store: `STORE/MODEL/versions/N/`, and `STORE/MODEL/CURRENT`, which names the live one."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from nearkin.errors import InputError, NotFoundError, StoreError
from nearkin.manifest import Manifest
from nearkin.model import Model
from nearkin.plugin.registry import Registry
from nearkin.store.version import flush, read_manifest, read_version, write_version

_MODEL_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


@dataclass(frozen=True)
class StoredModel:
    """One model's versions. Readers take no lock: they see a version whole or not at all."""

    name: str
    folder: Path

    def versions(self) -> list[int]:
        return sorted(int(p.name) for p in self.folder.glob("versions/*") if p.name.isdecimal())

    def live(self) -> int | None:
        try:
            return int((self.folder / "CURRENT").read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValueError:
            raise StoreError(
                f"The file CURRENT of the model {self.name} is damaged. Promote a version."
            ) from None

    def manifest(self, version: int) -> Manifest:
        return read_manifest(self._existing(version), self._title(version))

    def load(self, registry: Registry, version: int | None = None) -> Model:
        """A version, by default the live one. Its arrays are mapped, not copied."""
        version = self.live() if version is None else version
        if version is None:
            raise NotFoundError(
                f"The store {self.folder.parent} has no model {self.name}. Train one with "
                "`nearkin train DATA`, or name another with --store or --model."
            )
        return read_version(self._existing(version), self._title(version), registry)

    def add(self, model: Model, registry: Registry) -> int:
        """Store a model as the next version, without making it live."""
        staging = self.folder / "staging"
        with self._writing():
            version = max(self.versions(), default=0) + 1
            shutil.rmtree(staging, ignore_errors=True)  # left by a job that was killed
            try:
                staging.mkdir()
                write_version(model, staging)
                read_version(staging, self._title(version), registry)
                staging.rename(self.folder / "versions" / str(version))
            finally:
                shutil.rmtree(staging, ignore_errors=True)
            flush(self.folder / "versions")
        return version

    def promote(self, version: int) -> None:
        """Make a version the live one."""
        self._existing(version)
        with self._writing():
            pending = self.folder / "CURRENT.next"
            pending.write_text(f"{version}\n")
            flush(pending)
            pending.replace(self.folder / "CURRENT")
            flush(self.folder)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            (self.folder / "versions").mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / "lock"):
                yield
        except OSError as error:
            raise StoreError(
                f"Cannot write to {self.folder}: {error.strerror or error}. The live version is "
                "unchanged. Free some space, or choose another folder with --store."
            ) from error

    def _existing(self, version: int) -> Path:
        folder = self.folder / "versions" / str(version)
        if not folder.is_dir():
            raise NotFoundError(
                f"The model {self.name} has no version {version}. `nearkin versions` lists them."
            )
        return folder

    def _title(self, version: int) -> str:
        return f"Version {version} of the model {self.name}"


@dataclass(frozen=True)
class Store:
    """A folder of models. It need not exist until something is written."""

    root: Path

    def model(self, name: str = "default") -> StoredModel:
        """Names come from requests, so none reaches a path unchecked."""
        if not _MODEL_NAME.fullmatch(name):
            raise InputError(
                f"{name[:80]!r} cannot be a model's name. Use up to 64 letters, digits, - and _, "
                "starting with a letter or digit."
            )
        return StoredModel(name, self.root / name)

    def models(self) -> list[StoredModel]:
        """Those that have a version."""
        names = sorted({path.parent.parent.name for path in self.root.glob("*/versions/*")})
        return [self.model(name) for name in names if _MODEL_NAME.fullmatch(name)]
