"""The `Storage` of a store in a local folder. Writers take a lock; readers need none.

MODEL/versions/N/         a version, which never changes
MODEL/CURRENT             the number of the live version
MODEL/promotions.jsonl    which version went live when
MODEL/state.json          the rest of the model's state
MODEL/staging/, scratch/  versions that are being added, and being removed
"""

import json
import logging
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from nearkin.errors import StoreError
from nearkin.files import flush, replace_text, replacing
from nearkin.store.folders import clear_if_unused, inode, locked_folder, remove_path
from nearkin.store.promotions import Promotion, read_promotions, write_promotions
from nearkin.store.state import ModelState
from nearkin.store.storage import Change, Lock, Need, Stage, Storage, T

_IN_OTHER_FILES = "versions", "live", "promotions"  # the fields that `state.json` lacks
_REMOVED = ".removed"  # the folder that a model is moved to while it is removed
_warn_once = cache(logging.getLogger(__name__).warning)


class FolderStorage(Storage):
    uploads = ".uploads"
    seconds_between_looks = 0.25

    def __init__(self, root: Path) -> None:
        self.location = str(root)
        self.local = root
        self.root = root

    def writing_locally(self) -> AbstractContextManager[None]:
        return _explaining_write_errors(self.local)

    def names(self) -> list[str]:
        return [path.parent.name for path in self.local.glob("*/versions")]

    def state(self, model: str) -> ModelState:
        return _read_state(self.local / model, is_strict=False)

    def change(self, model: str, change: Change) -> ModelState:
        """Apply `change` under a lock, in an order that leaves a valid state after any crash.

        A version is added before anything can name it live, and is removed only afterwards.
        """
        folder = self.local / model
        with _exclusive_folder(folder / "scratch", "lock") as scratch:
            (folder / "versions").mkdir(exist_ok=True)
            old = _read_state(folder, is_strict=True)
            new = change(old)
            _write_state_file(folder, old, new)
            _add_staged_versions(folder, old, new, scratch)
            _write_live(folder, old, new)
            for number in old.versions.keys() - new.versions.keys():
                _move_away(folder, number, scratch)
        return replace(new, versions={number: str(number) for number in new.versions})

    @contextmanager
    def staging(self, model: str) -> Iterator[Stage]:
        def stage(fill: Callable[[Path], object]) -> str:
            folder = staging / uuid.uuid4().hex
            folder.mkdir()
            fill(folder)
            return folder.name

        with _exclusive_folder(self.local / model / "staging", "staging.lock") as staging:
            yield stage

    def read_version(self, model: str, name: str, need: Need, read: Callable[[Path], T]) -> T:
        return read(self.local / model / "versions" / name)

    def clear_leftovers(self, model: str) -> None:
        folder = self.local / model
        with _explaining_write_errors(folder):
            clear_if_unused(folder / "staging", folder / "staging.lock")
            with FileLock(folder / "lock"):
                remove_path(folder / "scratch")
            clear_if_unused(self.local / _REMOVED, self.local / f"{_REMOVED}.lock")

    def remove_model(self, model: str) -> None:
        folder = self.local / model
        with _exclusive_folder(self.local / _REMOVED, f"{_REMOVED}.lock") as removed:
            with FileLock(folder / "lock"):
                folder.rename(removed / model)
            flush(self.local)
            remove_path(removed / model)

    def read(self, key: str) -> bytes | None:
        return _content(self.local / key)

    def write(self, key: str, content: bytes | Path) -> None:
        path = self.local / key
        with _explaining_write_errors(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                content.replace(path)
            else:
                with replacing(path) as partial:
                    partial.write_bytes(content)

    def times(self, folder: str) -> dict[str, float]:
        found = {}
        with suppress(FileNotFoundError):  # another worker is clearing it
            for path in (self.local / folder).rglob("*"):
                with suppress(FileNotFoundError):
                    if path.is_file():
                        found[path.relative_to(self.local).as_posix()] = path.stat().st_mtime
        return found

    def remove(self, keys: list[str]) -> None:
        with _explaining_write_errors(self.local):
            for path in (self.local / key for key in keys):
                path.unlink(missing_ok=True)
                if path.parent.parent != self.local:  # a top-level folder stays, even if empty
                    with suppress(OSError):  # it is not empty
                        path.parent.rmdir()

    def address(self, key: str) -> Path:
        return self.local / key

    def lock(self, key: str) -> Lock:
        return _FileLock(self.local / key)


class _FileLock:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = FileLock(path, thread_local=False)
        self._inode: int | None = None  # of the file that was locked

    def take(self) -> bool:
        if self._lock.is_locked and self._inode != inode(self._path):
            self._lock.release()  # its model was removed, so others would lock a new file
        if not self._lock.is_locked:
            with _explaining_write_errors(self._path.parent), suppress(Timeout):
                self._lock.acquire(blocking=False)
                self._inode = inode(self._path)
        return self._lock.is_locked

    def release(self) -> None:
        self._lock.release()


@contextmanager
def _exclusive_folder(folder: Path, lock: str) -> Iterator[Path]:
    """`locked_folder`, with the lock file beside the folder, and with helpful errors."""
    with _explaining_write_errors(folder.parent), locked_folder(folder, folder.with_name(lock)):
        yield folder


def _write_state_file(folder: Path, old: ModelState, new: ModelState) -> None:
    fields = new.to_json(*_IN_OTHER_FILES)
    if fields != old.to_json(*_IN_OTHER_FILES):
        replace_text(folder / "state.json", json.dumps(fields))


def _add_staged_versions(folder: Path, old: ModelState, new: ModelState, scratch: Path) -> None:
    for number, staged_name in new.versions.items() - old.versions.items():
        if number in old.versions:  # a restore replaces it
            _move_away(folder, number, scratch)
        (folder / "staging" / staged_name).rename(folder / "versions" / str(number))
        flush(folder / "versions")


def _write_live(folder: Path, old: ModelState, new: ModelState) -> None:
    """Record the promotion, and then let `CURRENT` make it take effect."""
    if new.promotions != old.promotions:
        write_promotions(folder / "promotions.jsonl", new.promotions)
    current = folder / "CURRENT"
    if new.live is not None:
        text = f"{new.live}\n"
        if _content(current) != text.encode():  # also if the file is damaged
            replace_text(current, text)
    elif old.live is not None:
        current.unlink()


def _move_away(folder: Path, version: int, scratch: Path) -> None:
    """Hide a version from readers in one step. Its files are deleted with `scratch`."""
    (folder / "versions" / str(version)).rename(scratch / str(version))


def _read_state(folder: Path, *, is_strict: bool) -> ModelState:
    """Read a model's state. Unless `is_strict`, a damaged side file only logs a warning.

    If the live version cannot be told, the state's `damage` says why.
    """
    current = _content(folder / "CURRENT")
    promotions = _read_promotions(folder, is_strict=is_strict)
    live = None
    damage = ""
    try:
        live = None if current is None else int(current)
        if promotions and promotions[-1].replaced == live:  # a kill came before `CURRENT` changed
            promotions = promotions[:-1]
    except ValueError:
        cause = f"The file CURRENT of the model {folder.name} is damaged."
        if promotions:
            live = promotions[-1].version
            _warn_once(
                f"{cause} Version {live} was promoted last, so it is live. Promote it again, "
                f"to mend {folder}."
            )
        else:
            damage = f"{cause} Promote a version."
    names = (path.name for path in folder.glob("versions/*"))
    versions = {int(name): name for name in names if name.isdecimal()}
    rest = _read_state_file(folder / "state.json", is_strict=is_strict)
    return replace(rest, versions=versions, live=live, promotions=promotions, damage=damage)


def _read_promotions(folder: Path, *, is_strict: bool) -> tuple[Promotion, ...]:
    try:
        return read_promotions(folder / "promotions.jsonl")
    except StoreError as error:
        if is_strict:
            raise
        _warn_once(str(error))
        return ()


def _read_state_file(path: Path, *, is_strict: bool) -> ModelState:
    content = _content(path)
    if content is None:
        return ModelState()
    try:
        return ModelState.from_json(json.loads(content), str(path))
    except (KeyError, TypeError, ValueError) as error:
        problem = (
            f"{path} is damaged: {error}. Mend it, or delete it, which ends any experiment and "
            "forgets which event log is the model's."
        )
        if is_strict:  # a change would write over it, and prune the arms that it names
            raise StoreError(problem) from error
        _warn_once(problem)
        return ModelState()


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None


@contextmanager
def _explaining_write_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"Cannot write to {folder}: {error.strerror or error}. The stored versions "
            "are unharmed. Mend that, or choose another folder with --store."
        ) from error
