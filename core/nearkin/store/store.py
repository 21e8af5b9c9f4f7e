"""The store: a folder for each model.

MODEL/versions/N/         a version, which never changes
MODEL/CURRENT             the number of the live one
MODEL/promotions.jsonl    which went live when
MODEL/scratch/            a version on its way in or out
MODEL/checkpoints/        what lets a killed job resume
"""

import logging
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from nearkin.errors import ConflictError, InputError, NotFoundError, StoreError
from nearkin.files import flush, replace_text
from nearkin.manifest import Manifest, now
from nearkin.model import Model
from nearkin.plugin.registry import Registry
from nearkin.plugin.run import Progress
from nearkin.store.promotions import Promotion, read_promotions, way_back, write_promotions
from nearkin.store.version import read_identity, read_manifest, read_version, verify, write_version

_MODEL_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_PROMOTIONS = "promotions.jsonl"
_warn_once = cache(logging.getLogger(__name__).warning)


@dataclass(frozen=True)
class StoredModel:
    """One model's versions. Readers take no lock: they see a version whole or not at all."""

    name: str
    folder: Path

    def versions(self) -> list[int]:
        return sorted(int(p.name) for p in self.folder.glob("versions/*") if p.name.isdecimal())

    def live(self) -> int | None:
        """Where `CURRENT` is damaged, the version that the record of promotions names last."""
        try:
            return int((self.folder / "CURRENT").read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValueError:
            damage = f"The file CURRENT of the model {self.name} is damaged."
            if not (promotions := read_promotions(self.folder / _PROMOTIONS, live=0)):  # all stay
                raise StoreError(f"{damage} Promote a version.") from None
            last = promotions[-1].version
            _warn_once(
                f"{damage} Version {last} was promoted last, so it is live. Promote it again, "
                f"to mend {self.folder}."
            )
            return last

    def promotions(self) -> list[Promotion]:
        """Every promotion and rollback, oldest first."""
        return read_promotions(self.folder / _PROMOTIONS, self._last_live())

    def previous(self) -> int | None:
        """The version that a rollback would return to."""
        others = set(self.versions()) - {self._last_live()}
        return next((n for n in way_back(self.promotions()) if n in others), None)

    def require(self) -> None:
        """Refuse a model that has no versions."""
        if not self.versions():
            raise self._unknown()

    def manifest(self, version: int) -> Manifest:
        return read_manifest(self._existing(version), self._title(version))

    def identity(self, version: int) -> str:
        """Tells a version from another that had its number. It is cheap, and a copy keeps it."""
        return read_identity(self._existing(version), self._title(version))

    def load(self, registry: Registry, version: int | None = None) -> Model:
        """A version, by default the live one. Its arrays are mapped, not copied."""
        version = self.live() if version is None else version
        if version is None:
            raise self._unknown()
        return read_version(self._existing(version), self._title(version), registry)

    def add(self, model: Model, registry: Registry) -> int:
        """Store a model as the next version, without making it live."""
        with self._writing() as staging:
            version = max(self.versions(), default=0) + 1
            staging.mkdir()
            write_version(model, staging)
            read_version(staging, self._title(version), registry)
            staging.rename(self.folder / "versions" / str(version))
            flush(self.folder / "versions")
        return version

    def promote(self, version: int) -> None:
        """Make a version the live one, unless it is damaged."""
        self.require()
        with self._writing():
            self._go_live(version)

    def rollback(self, expected: int | None = None) -> int:
        """Return to the version that was live before, and give its number.

        With `expected`, only if that version is the live one.
        """
        self.require()
        with self._writing():
            if expected not in (None, live := self._last_live()):
                raise ConflictError(
                    f"The live version of the model {self.name} is {live}, not {expected}, so "
                    "nothing was rolled back. Look at its versions again."
                )
            if (version := self.previous()) is None:
                raise InputError(
                    f"The model {self.name} has no earlier live version to return to. "
                    "Choose one from `nearkin versions`, and promote it."
                )
            self._go_live(version, rollback=True)
        return version

    def prune(self, keep: int) -> list[int]:
        """Remove all but the newest `keep` versions, the live one and the one before it."""
        self.require()
        with self._writing() as bin_:
            spared = self.live(), self.previous()
            # The newest always stays, so no number is used twice.
            removed = [n for n in self.versions()[: -max(keep, 1)] if n not in spared]
            for version in removed:
                self._existing(version).rename(bin_)
                shutil.rmtree(bin_)
        return removed

    @contextmanager
    def turn_to_train(self, progress: Progress) -> Iterator[None]:
        """Jobs on one model take turns. Promotions and rollbacks need not wait for them."""
        lock = FileLock(self.folder / "job.lock")
        with self._explaining_failure():
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                progress(f"waiting for another job on the model {self.name}")
                lock.acquire()
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def checkpoints(self, job: str) -> Iterator[Path]:
        """A folder that is cleared once the job of this name succeeds, or another starts."""
        folder = self.folder / "checkpoints" / job
        with self._explaining_failure():
            for stale in set(folder.parent.glob("*")) - {folder}:
                shutil.rmtree(stale)
            folder.mkdir(parents=True, exist_ok=True)
        yield folder
        shutil.rmtree(folder.parent, ignore_errors=True)

    def _go_live(self, version: int, *, rollback: bool = False) -> None:
        verify(self._existing(version), self._title(version))
        if version != (replaced := self._last_live()):
            promotion = Promotion(version, replaced, now(), rollback)
            write_promotions(self.folder / _PROMOTIONS, [*self.promotions(), promotion])
        replace_text(self.folder / "CURRENT", f"{version}\n")

    def _last_live(self) -> int | None:
        """None where that cannot be told, so that a promotion can mend it."""
        try:
            return self.live()
        except StoreError:
            return None

    @contextmanager
    def _writing(self) -> Iterator[Path]:
        """Locks out other writers, and gives a free path that no reader looks at."""
        scratch = self.folder / "scratch"
        with self._explaining_failure():
            (self.folder / "versions").mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / "lock"):
                shutil.rmtree(scratch, ignore_errors=True)  # left by a job that was killed
                try:
                    yield scratch
                finally:
                    shutil.rmtree(scratch, ignore_errors=True)

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(
                f"Cannot write to {self.folder}: {error.strerror or error}. The stored versions "
                "are unharmed. Mend that, or choose another folder with --store."
            ) from error

    def _unknown(self) -> NotFoundError:
        return NotFoundError(
            f"The store {self.folder.parent} has no model {self.name}. Train one with "
            "`nearkin train DATA`, or name another with --store or --model."
        )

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
