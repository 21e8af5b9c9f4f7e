"""A local cache of a bucket's versions, so they can be memory-mapped and served in an outage.

STORE/MODEL/versions/NAME/     a version
STORE/MODEL/manifests/NAME/    its manifest alone
STORE/MODEL/served.json        the model's state when its live version was last loaded
STORE/MODEL/checkpoints/       checkpoints of a job that runs here, or was killed here
STORE/MODEL.new/               a version on its way to the bucket
STORE/.uploaded/               a caller's file on its way to the bucket
"""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from nearkin.errors import InputError, StoreError
from nearkin.files import replace_text
from nearkin.store.folders import clear_if_unused, inode, locked_folder, remove_path
from nearkin.store.state import ModelState
from nearkin.store.storage import T
from nearkin.store.version import NewerFormatError

_KINDS_OF_COPY = "versions", "manifests"
UPLOADS = ".uploaded"  # SeaweedFS keeps the name `.uploads` to itself
_SECONDS_UNTIL_ABANDONED = 3600  # without a write, after which a partial upload is removed


class Cache:
    def __init__(self, store: str) -> None:
        default_root = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "nearkin")
        root = Path(os.path.expanduser(os.environ.get("NEARKIN_CACHE") or default_root))  # noqa: PTH111
        self.folder = root.absolute() / hashlib.sha256(store.encode()).hexdigest()[:16]
        size_mib = os.environ.get("NEARKIN_CACHE_MIB", "10240")
        if not size_mib.isdecimal():
            raise InputError(f"NEARKIN_CACHE_MIB must be a whole number; got {size_mib!r}.")
        self._max_bytes = int(size_mib) << 20

    def read(
        self, key: str, fetch: Callable[[Path], None], read: Callable[[Path], T], fresh: bool
    ) -> T:
        """Call `read` on the cached folder `key`, fetching it first if it is missing or `fresh`.

        `read` must verify the folder. A cached copy that it refuses is fetched again, once.
        """
        folder = self.folder / key
        cached_inode = inode(folder)  # None if nothing is cached
        if cached_inode and not fresh:
            with suppress(OSError):
                os.utime(folder)
            try:
                return read(folder)
            except StoreError as error:
                if isinstance(error, NewerFormatError):
                    raise
        with self.writing(), locked_folder(*_download_place(folder.parent)) as partial:
            if inode(folder) in (None, cached_inode):  # or else another worker has just fetched it
                fetch(partial)
                if fresh and cached_inode:  # a sound copy may be all that a restart has
                    return read(partial)
                shutil.rmtree(folder, ignore_errors=True)
                partial.rename(folder)
            return read(folder)

    def staging(self, model: str) -> AbstractContextManager[Path]:
        """An empty folder, in which a version is written before it is uploaded."""
        folder = self.folder / f"{model}.new"
        return locked_folder(folder, folder.with_suffix(".lock"))

    def models(self) -> set[str]:
        """The names of the models that have a cached version."""
        return {path.parent.parent.name for path in self.folder.glob("*/versions/[!.]*")}

    def served(self, model: str) -> ModelState:
        """The state that `keep` last saved, or an empty one."""
        path = self.folder / model / "served.json"
        with suppress(FileNotFoundError, KeyError, TypeError, ValueError):
            return ModelState.from_json(json.loads(path.read_bytes()), str(path))
        return ModelState()

    def keep(self, model: str, state: ModelState) -> None:
        """Save a state whose live version is cached. If that fails, drop an outdated saved one."""
        path = self.folder / model / "served.json"
        try:
            with FileLock(path.with_suffix(".lock")):
                replace_text(path, json.dumps(state.to_json()))
        except OSError:
            # A start during an outage would serve what it names, which may have been rolled back.
            if self.served(model).live_name != state.live_name:
                with suppress(OSError):
                    path.unlink()

    def follow(self, model: str, state: ModelState, read_again: Callable[[], ModelState]) -> None:
        """Remove what the model no longer has, and what killed processes have left."""
        outdated = self._outdated(model, state)
        if outdated:  # unless it is newer than `state`, and another process has just put it here
            for path in outdated & self._outdated(model, read_again()):
                remove_path(path)
        for kind in _KINDS_OF_COPY:
            clear_if_unused(*_download_place(self.folder / model / kind))
        for staged in self.folder.glob("*.new"):
            clear_if_unused(staged, staged.with_suffix(".lock"))
        for upload in self.folder.glob(f"{UPLOADS}/*"):
            with suppress(FileNotFoundError):
                if time.time() - upload.stat().st_mtime > _SECONDS_UNTIL_ABANDONED:
                    upload.unlink()

    def trim(self) -> None:
        """Evict the least recently used versions, except served ones, down to the size limit."""
        with suppress(OSError):  # another worker is trimming
            served = {
                self.folder / model / "versions" / self.served(model).live_name
                for model in self.models()
            }
            sizes = {
                folder: sum(path.stat().st_size for path in folder.rglob("*"))
                for folder in self.folder.glob("*/versions/[!.]*")
            }
            for folder in sorted(sizes.keys() - served, key=lambda path: path.stat().st_mtime):
                if sum(sizes.values()) > self._max_bytes:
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

    def _outdated(self, model: str, state: ModelState) -> set[Path]:
        """The cached versions, checkpoints and saved state that `state` has made obsolete."""
        folder = self.folder / model
        names = set(state.versions.values())
        copies = [copy for kind in _KINDS_OF_COPY for copy in folder.glob(f"{kind}/[!.]*")]
        outdated = {copy for copy in copies if copy.name not in names}
        is_removed = bool(copies) and not names
        for checkpoints in folder.glob("checkpoints/*"):
            if is_removed or not checkpoints.name.endswith(state.erasure):
                outdated.add(checkpoints)
        served = self.served(model).live_name
        if served and served not in names:
            outdated.add(folder / "served.json")
        return outdated


def _download_place(copies: Path) -> tuple[Path, Path]:
    """The folder that downloads into `copies` are written to, and its lock file."""
    return copies / ".partial", copies / ".lock"
