"""A store of models, each with numbered versions and a state, in a folder or a bucket.

Each training adds a version, which never changes. The state says which version is live, that is
which one answers requests. `StoredModel` adds, loads, promotes and prunes versions, and leaves the
files and locks to a `Storage`.
"""

import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from os import PathLike, fspath
from pathlib import Path

from nearkin.errors import ConflictError, InputError, NotFoundError, StoreError
from nearkin.locations import is_bucket
from nearkin.manifest import Manifest
from nearkin.model import Model
from nearkin.plugin.registry import Registry
from nearkin.plugin.run import Progress
from nearkin.store.in_folder import FolderStorage
from nearkin.store.promotions import Promotion
from nearkin.store.state import ModelState
from nearkin.store.storage import Change, Need, Storage, T
from nearkin.store.version import read_identity, read_manifest, read_version, verify, write_version

_MODEL_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


@dataclass(frozen=True)
class StoredModel:
    """One model's versions. Readers see a version whole or not at all."""

    name: str
    storage: Storage

    @property
    def folder(self) -> Path:
        """The model's folder on this machine. For a store in a bucket, it is in the cache."""
        return self.storage.local / self.name

    def state(self) -> ModelState:
        return self.storage.state(self.name)

    def change(self, change: Change) -> ModelState:
        """Update the state; every change goes through here. `change` may be retried, or raise."""
        state = self.storage.change(self.name, change)
        self.storage.announce_change()
        return state

    def last_seen(self) -> "StoredModel":
        """The model as this machine last served it, for use while the store is unreachable."""
        return replace(self, storage=self.storage.last_seen())

    def versions(self) -> list[int]:
        return sorted(self.state().versions)

    def live(self) -> int | None:
        return _undamaged(self.state()).live

    def promotions(self) -> list[Promotion]:
        """Every promotion and rollback, oldest first."""
        return list(self.state().promotions)

    def previous(self) -> int | None:
        return self.state().previous

    def require(self) -> None:
        """Refuse a model that has no versions."""
        if not self.versions():
            raise self._not_found_error()

    def manifest(self, version: int) -> Manifest:
        return self._read(version, read_manifest, Need.MANIFEST)

    def identity(self, version: int) -> str:
        """A cheap checksum that tells apart versions with one number. Copying preserves it."""
        return self._read(version, read_identity, Need.MANIFEST)

    def load(self, registry: Registry, version: int | None = None) -> Model:
        """A version, by default the live one. Its arrays are mapped, not copied."""
        version = self.live() if version is None else version
        if version is None:
            raise self._not_found_error()
        return self.read(version, lambda folder, title: read_version(folder, title, registry))

    def read(self, version: int, read: Callable[[Path, str], T]) -> T:
        """`read` gets a version's folder and its title, and must verify the files."""
        return self._read(version, read, Need.FILES)

    def add(self, model: Model, registry: Registry) -> int:
        """Store a model as the next version, without making it live."""

        def fill(folder: Path) -> None:
            write_version(model, folder)
            read_version(folder, f"The new version of the model {self.name}", registry)

        with self.storage.staging(self.name) as stage:
            name = stage(fill)
            return self.change(lambda state: state.with_version(name)).newest

    def promote(self, version: int, compared_with: int | None = None) -> None:
        """Make a version the live one, unless it is damaged.

        With `compared_with`, only if that version is still live, so no rollback is undone.
        """

        def choose(state: ModelState) -> int:
            if compared_with is not None and state.live not in (compared_with, version):
                raise ConflictError(
                    f"Version {version} is stored, but not live: it was compared with version "
                    f"{compared_with}, and version {state.live} has gone live since. Train again, "
                    "or promote it."
                )
            return version

        self._go_live(choose)

    def rollback(self, expected: int | None = None) -> int:
        """Return to the version that was live before, and give its number.

        With `expected`, only if that version is the live one.
        """

        def choose(state: ModelState) -> int:
            if expected not in (None, state.live):
                raise ConflictError(
                    f"The live version of the model {self.name} is {state.live}, not {expected}, "
                    "so nothing was rolled back. Look at its versions again."
                )
            if state.previous is None:
                raise InputError(
                    f"The model {self.name} has no earlier live version to return to. "
                    "Promote one of its versions instead."
                )
            return state.previous

        return self._go_live(choose, rollback=True)

    def prune(self, keep: int) -> list[int]:
        """Remove all but the newest `keep` versions, the live one, the one before it, and arms."""
        self.require()
        before = self.versions()
        kept = self.change(lambda state: _undamaged(state).pruned(keep)).versions
        return [version for version in before if version not in kept]

    @contextmanager
    def turn_to_train(self, progress: Progress) -> Iterator[None]:
        """Hold the model's job lock, so jobs take turns. Promotions and rollbacks do not wait."""
        lock = self.storage.lock(f"{self.name}/job.lock")
        if not lock.take():
            progress(f"waiting for another job on the model {self.name}")
            while not lock.take():
                time.sleep(self.storage.seconds_between_looks)
        try:
            with self.storage.patiently():
                yield
        finally:
            lock.release()

    @contextmanager
    def checkpoints(self, job: str) -> Iterator[Path]:
        """The job's checkpoint folder. It is cleared once the job succeeds, or another starts."""
        folder = self.folder / "checkpoints" / f"{job}{self.state().erasure}"
        with self.storage.writing_locally():
            for stale in set(folder.parent.glob("*")) - {folder}:
                shutil.rmtree(stale)
            folder.mkdir(parents=True, exist_ok=True)
        yield folder
        shutil.rmtree(folder.parent, ignore_errors=True)

    def _go_live(self, choose: Callable[[ModelState], int], *, rollback: bool = False) -> int:
        """Verify the version that `choose` picks from the current state, and make it live."""
        version = 0
        verified: set[str] = set()

        def change(state: ModelState) -> ModelState:
            nonlocal version
            version = choose(state)
            name = self._name_in(state, version)
            if name not in verified:
                self._read(version, verify, Need.ORIGINALS)
                verified.add(name)
            sources = self._sources_of(state.live) if rollback else ""
            return state.with_live(version, rollback=rollback, sources=sources)

        self.require()
        self.change(change)
        return version

    def _sources_of(self, version: int | None) -> str:
        """The `sources` in a version's manifest, or "" if unreadable, so a rollback still works."""
        try:
            return "" if version is None else self.manifest(version).sources
        except (NotFoundError, StoreError):
            return ""

    def _read(self, version: int, read: Callable[[Path, str], T], need: Need) -> T:
        name = self._name_in(self.state(), version)
        title = f"Version {version} of the model {self.name}"
        try:
            return self.storage.read_version(
                self.name, name, need, lambda folder: read(folder, title)
            )
        except StoreError:
            self._name_in(self.state(), version)  # raises NotFoundError if it was just pruned
            raise

    def _name_in(self, state: ModelState, version: int) -> str:
        if version not in state.versions:
            raise NotFoundError(
                f"The model {self.name} has no version {version}. It has: "
                f"{', '.join(map(str, sorted(state.versions))) or 'none'}."
            )
        return state.versions[version]

    def _not_found_error(self) -> NotFoundError:
        return NotFoundError(
            f"The store {self.storage.location} has no model {self.name}. Train one with "
            "`nearkin train DATA`, or name another with --store or --model."
        )


class Store:
    """A store at a folder or a bucket URL. A folder need not exist until something is written."""

    def __init__(self, place: str | PathLike[str] | Storage) -> None:
        self.storage = place if isinstance(place, Storage) else _storage_at(fspath(place))

    def model(self, name: str = "default") -> StoredModel:
        return StoredModel(checked_name(name), self.storage)

    def models(self) -> list[StoredModel]:
        """The models that have a version, or whose state cannot be read."""
        names = sorted(filter(_MODEL_NAME.fullmatch, self.storage.names()))
        return [stored for stored in map(self.model, names) if _exists(stored)]

    def last_seen(self) -> "Store":
        return Store(self.storage.last_seen())


def checked_name(name: str) -> str:
    """Validate a model's name. Names come from requests, so none may reach a path unchecked."""
    if not _MODEL_NAME.fullmatch(name):
        raise InputError(
            f"{name[:80]!r} cannot be a model's name. Use up to 64 letters, digits, - and _, "
            "starting with a letter or digit."
        )
    return name


def _storage_at(location: str) -> Storage:
    if is_bucket(location):
        from nearkin.store.in_bucket import BucketStorage

        return BucketStorage(location)
    return FolderStorage(Path(location))


def _exists(stored: StoredModel) -> bool:
    with suppress(StoreError, PermissionError):
        return bool(stored.versions())
    return True


def _undamaged(state: ModelState) -> ModelState:
    if state.damage:
        raise StoreError(state.damage)
    return state
