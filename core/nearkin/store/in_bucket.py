"""A model store in an object storage bucket, read through a cache on the local disk.

A bucket cannot rename a folder atomically. So a version is uploaded first, and exists only once
a conditional write of the model's state names it.

MODEL/state.json        its state
MODEL/versions/NAME/    a version, under a name that no other writer takes
"""

import json
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from nearkin.bucket import Bucket, Tagged, patiently
from nearkin.errors import NearkinError, StoreError, UnavailableError
from nearkin.store.cache import UPLOADS, Cache
from nearkin.store.folders import remove_path
from nearkin.store.lease import Lease
from nearkin.store.state import ModelState
from nearkin.store.storage import Change, Lock, Need, Stage, Storage, T

_TRANSFERS = 8  # uploads or downloads at once
_TRIES = 100  # of a compare-and-swap that other writers keep winning
_REMEMBERED_CHANGES = 32  # how many ids of the latest changes the state keeps
_SECONDS_TO_UPLOAD = 86_400  # older files that no state names were left by a killed writer


class _StoredState(NamedTuple):
    """A model's `state.json`, as it was read."""

    raw: Tagged | None  # its bytes and tag, for a conditional write; None if it does not exist
    state: ModelState
    change_ids: list[str]  # of the latest changes


class BucketStorage(Storage):
    root = None
    uploads = UPLOADS
    seconds_between_looks = 1.0  # between polls for changes, since each request is billed

    def __init__(self, url: str) -> None:
        self._bucket = Bucket(url)
        self._cache = Cache(f"{self._bucket.endpoint} {self._bucket.url}")
        self.location = self._bucket.url
        self.local = self._cache.folder
        self._last_read: dict[str, Tagged] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.location,)  # a child process finds the credentials by itself

    def writing_locally(self) -> AbstractContextManager[None]:
        return self._cache.writing()

    def patiently(self) -> AbstractContextManager[None]:
        return patiently()

    def names(self) -> list[str]:
        # A model that is only in the cache was removed. Reading its state clears it from there.
        return list({*self._bucket.folders(), *self._cache.models()})

    def state(self, model: str) -> ModelState:
        return self._read(model).state

    def change(self, model: str, change: Change) -> ModelState:
        """Change the state by compare-and-swap, and delete the versions that it no longer names.

        Each change leaves its id in the state, so that one whose reply got lost is not made twice.
        """
        change_id = uuid.uuid4().hex
        dropped: set[str] = set()
        for _ in range(_TRIES):
            raw, old, change_ids = self._read(model)
            if change_id in change_ids:
                break
            new = change(old)
            if new == old:
                return new
            dropped = {*old.versions.values()} - {*new.versions.values()}
            latest_ids = [*change_ids, change_id][-_REMEMBERED_CHANGES:]
            content = new.to_json() | {"changes": latest_ids}
            if self._bucket.swap(f"{model}/state.json", raw, json.dumps(content).encode()):
                break
        else:
            raise UnavailableError(f"Other writers keep changing the model {model}. Try again.")
        if dropped:
            self._discard(model, dropped)
        return new

    @contextmanager
    def staging(self, model: str) -> Iterator[Stage]:
        names: set[str] = set()

        def stage(fill: Callable[[Path], object]) -> str:
            name = uuid.uuid4().hex
            names.add(name)
            with self._cache.writing(), self._cache.staging(model) as folder:
                fill(folder)
                self._upload(folder, f"{model}/versions/{name}")
            return name

        try:
            yield stage
        except UnavailableError:
            raise  # keep the uploads: a write of the state that names them may yet arrive
        except BaseException:
            self._discard(model, names)
            raise

    def read_version(self, model: str, name: str, need: Need, read: Callable[[Path], T]) -> T:
        place = f"{model}/versions/{name}"
        fetch = partial(self._download, place, need)
        if need is Need.MANIFEST:
            return self._cache.read(f"{model}/manifests/{name}", fetch, read, fresh=False)
        found = self._cache.read(place, fetch, read, fresh=need is Need.ORIGINALS)
        self._after_fetch(model, name)
        return found

    def clear_leftovers(self, model: str) -> None:
        self._remove_unnamed(model, lambda name, written: True)
        with self._cache.writing():
            self._sync_cache(model, self.state(model))

    def remove_model(self, model: str) -> None:
        self.remove([f"{model}/state.json"])
        self.remove(list(self.times(model)))
        with self._cache.writing():
            remove_path(self.local / model)

    def read(self, key: str) -> bytes | None:
        found = self._bucket.read(key)
        return found.content if found else None

    def write(self, key: str, content: bytes | Path) -> None:
        self._bucket.write(key, content)

    def times(self, folder: str) -> dict[str, float]:
        return {key: listed.written for key, listed in self._bucket.objects(folder).items()}

    def remove(self, keys: list[str]) -> None:
        self._bucket.remove(keys)

    def address(self, key: str) -> str:
        return f"{self.location}/{key}"

    def lock(self, key: str) -> Lock:
        return Lease(self._bucket, key)

    def last_seen(self) -> Storage:
        return _LastSeen(self.location)

    def _upload(self, folder: Path, place: str) -> None:
        """Write the files of a local folder below the key `place`."""

        def upload(path: Path) -> None:
            self._bucket.write(f"{place}/{path.relative_to(folder).as_posix()}", path)

        with ThreadPoolExecutor(_TRANSFERS) as pool:
            list(pool.map(upload, filter(Path.is_file, folder.rglob("*"))))

    def _download(self, place: str, need: Need, folder: Path) -> None:
        """Fetch what is needed of the version below the key `place` into a local folder."""

        def download(key: str) -> None:
            with suppress(FileNotFoundError):  # the version's reader names what is missing
                self._bucket.download(key, folder / Path(key).relative_to(place))

        keys = [f"{place}/manifest.json"] if need is Need.MANIFEST else list(self.times(place))
        with ThreadPoolExecutor(_TRANSFERS) as pool:
            list(pool.map(download, keys))

    def _read(self, model: str) -> _StoredState:
        """Read the model's state. If it has changed, bring this machine's cache into line."""
        before = self._last_read.get(model)
        found = self._bucket.read(f"{model}/state.json", before)
        stored = self._parse(model, found)
        if found is None or found != before:
            with suppress(OSError):  # a cache that cannot be written must not stop a reader
                self._sync_cache(model, stored.state)
        if found is None:
            self._last_read.pop(model, None)
        else:
            self._last_read[model] = found
        return stored

    def _parse(self, model: str, found: Tagged | None) -> _StoredState:
        if found is None:
            return _StoredState(None, ModelState(), [])
        state, change_ids = _parsed(found.content, self.address(f"{model}/state.json"))
        return _StoredState(found, state, change_ids)

    def _sync_cache(self, model: str, state: ModelState) -> None:
        def read_again() -> ModelState:
            return self._parse(model, self._bucket.read(f"{model}/state.json")).state

        self._cache.follow(model, state, read_again)

    def _after_fetch(self, model: str, name: str) -> None:
        """Keep a fetched version in the cache if it is live, drop it if it is gone, and trim."""
        state = self._parse(model, self._last_read.get(model)).state
        if name == state.live_name:
            self._cache.keep(model, state)
        if name not in state.versions.values():  # it was pruned while it was fetched
            with suppress(OSError, UnavailableError):
                self._sync_cache(model, state)
        self._cache.trim()

    def _discard(self, model: str, names: set[str]) -> None:
        """Delete these uploads unless the state names them, and any old abandoned ones.

        A failure is ignored, since a later call finds them by their age.
        """

        def is_due(name: str, written: float) -> bool:
            return name in names or time.time() - written > _SECONDS_TO_UPLOAD

        with suppress(NearkinError):
            self._remove_unnamed(model, is_due)

    def _remove_unnamed(self, model: str, is_due: Callable[[str, float], bool]) -> None:
        """Delete the files of versions that the state does not name, if `is_due(name, written)`."""
        times = self.times(f"{model}/versions")
        named = set(self.state(model).versions.values())
        due = []
        for key, written in times.items():
            name = key.split("/")[2]  # MODEL/versions/NAME/...
            if name not in named and is_due(name, written):
                due.append(key)
        self.remove(due)


class _LastSeen(BucketStorage):
    """The store as this machine's cache last saw it, read without asking the bucket."""

    def names(self) -> list[str]:
        return list(self._cache.models())

    def state(self, model: str) -> ModelState:
        return self._cache.served(model)

    def read_version(self, model: str, name: str, need: Need, read: Callable[[Path], T]) -> T:
        return read(self.local / model / "versions" / name)


@lru_cache
def _parsed(content: bytes, address: str) -> tuple[ModelState, list[str]]:
    try:
        stored = json.loads(content)
        return ModelState.from_json(stored, address), list(stored["changes"])
    except (KeyError, TypeError, ValueError) as error:
        raise StoreError(
            f"{address} is damaged: {error}. Delete it, and restore a backup."
        ) from error
