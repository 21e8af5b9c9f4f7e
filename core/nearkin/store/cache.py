"""This machine's copies of a bucket's versions, which can be mapped, and outlast an outage.

STORE/MODEL/versions/NAME/     a version
STORE/MODEL/manifests/NAME/    its manifest alone
STORE/MODEL/served.json        the state when its live version was last loaded
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from nearkin.errors import InputError, StoreError
from nearkin.files import replace_text
from nearkin.store.state import ModelState
from nearkin.store.storage import T
from nearkin.store.version import NewerFormatError


class Cache:
    def __init__(self, store: str) -> None:
        usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "nearkin")
        root = Path(os.path.expanduser(os.environ.get("NEARKIN_CACHE") or usual))  # noqa: PTH111
        self.folder = root.absolute() / hashlib.sha256(store.encode()).hexdigest()[:16]
        if not (size := os.environ.get("NEARKIN_CACHE_MIB", "10240")).isdecimal():
            raise InputError(f"NEARKIN_CACHE_MIB must be a whole number; got {size!r}.")
        self._largest = int(size) << 20

    def read(
        self, key: str, fetch: Callable[[Path], None], read: Callable[[Path], T], fresh: bool
    ) -> T:
        """`read` verifies the folder. A copy that it refuses is fetched again, once."""
        folder = self.folder / key
        copy, partial = _inode(folder), folder.with_name(".partial")
        if copy and not fresh:
            with suppress(OSError):
                os.utime(folder)
            try:
                return read(folder)
            except StoreError as error:
                if isinstance(error, NewerFormatError):
                    raise
        with self.writing(), FileLock(folder.with_name(".lock")):
            if _inode(folder) in (None, copy):  # or else another worker has just fetched it
                shutil.rmtree(partial, ignore_errors=True)
                try:
                    partial.mkdir()
                    fetch(partial)
                    if fresh and copy:  # a sound copy may be all that a restart has
                        return read(partial)
                    shutil.rmtree(folder, ignore_errors=True)
                    partial.rename(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
            return read(folder)

    def served(self, model: str) -> ModelState:
        path = self.folder / model / "served.json"
        with suppress(FileNotFoundError, KeyError, TypeError, ValueError):
            return ModelState.from_json(json.loads(path.read_bytes()), str(path))
        return ModelState()

    def keep(self, model: str, state: ModelState) -> None:
        """Remember a state whose live version is here."""
        with suppress(OSError), FileLock(self.folder / model / "served.lock"):
            replace_text(self.folder / model / "served.json", json.dumps(state.to_json()))

    def trim(self, model: str, state: ModelState) -> None:
        """Remove what the model no longer has, and the least used versions beyond the bound."""
        served = {
            self.folder / path.parent.name / "versions" / kept.versions.get(kept.live or 0, "")
            for path in self.folder.glob("*/served.json")
            for kept in [self.served(path.parent.name)]
        }
        with suppress(OSError):  # another worker is trimming
            for kind in "versions", "manifests":
                for folder in set((self.folder / model / kind).glob("[!.]*")) - served:
                    if folder.name not in state.versions.values():
                        shutil.rmtree(folder)
            sizes = {
                folder: sum(path.stat().st_size for path in folder.rglob("*"))
                for folder in self.folder.glob("*/versions/[!.]*")
            }
            for folder in sorted(sizes.keys() - served, key=lambda path: path.stat().st_mtime):
                if sum(sizes.values()) > self._largest:
                    shutil.rmtree(folder)
                    del sizes[folder]

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            yield
        except OSError as error:
            raise StoreError(
                f"Cannot write to the cache {self.folder.parent}: {error.strerror or error}. "
                "Mend that, or name another folder in NEARKIN_CACHE."
            ) from error


def _inode(path: Path) -> int | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        return path.stat().st_ino
    return None
