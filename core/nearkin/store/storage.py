"""The interface to a store's backend, which `in_folder` and `in_bucket` implement."""

import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from enum import Enum, auto
from pathlib import Path
from typing import Protocol, TypeVar

from nearkin.errors import NearkinError
from nearkin.store.state import ModelState

T = TypeVar("T")
Change = Callable[[ModelState], ModelState]
# Takes a function that fills a folder with a version's files, and returns the version's name.
Stage = Callable[[Callable[[Path], object]], str]

JOB_RECORDS = ".jobs"  # the folder in which servers describe their jobs, as JSON
_LAST_CHANGE = ".changed"


class Need(Enum):
    """What a reader needs of a version."""

    MANIFEST = auto()
    FILES = auto()
    ORIGINALS = auto()  # the files as other machines will get them, not a cached copy


class Lock(Protocol):
    """A lock that one process holds at most, and that is released if the process dies."""

    def take(self) -> bool:
        """Try to take the lock without waiting, and say if it is held. Safe to call again."""

    def release(self) -> None: ...


class Storage(ABC):
    """A store's backend. Keys are paths from its root; version names come from `ModelState`."""

    location: str  # as the user gave it
    local: Path  # the folder for files that only this machine needs
    root: Path | None  # the store's folder, which can hold the event log too; None for a bucket
    uploads: str  # the folder of the files that callers sent to train on
    seconds_between_looks: float  # how often a server polls the store

    @abstractmethod
    def writing_locally(self) -> AbstractContextManager[None]:
        """A context that turns a failure to write below `local` into a helpful error."""

    @abstractmethod
    def names(self) -> list[str]:
        """The names of everything in the store that may be a model."""

    @abstractmethod
    def state(self, model: str) -> ModelState: ...

    @abstractmethod
    def change(self, model: str, change: Change) -> ModelState:
        """Compare and swap. `change` is called again if another writer was quicker, and may raise.

        Versions that it adds appear with the new state, and those that it drops are removed.
        """

    @abstractmethod
    def staging(self, model: str) -> AbstractContextManager[Stage]:
        """Yields `stage(fill)`, which stores a version and returns its name in the storage.

        `fill` writes the files into an empty folder. The version exists only once a `change`
        inside the block adds that name to the state.
        """

    @abstractmethod
    def read_version(self, model: str, name: str, need: Need, read: Callable[[Path], T]) -> T:
        """Call `read` on a local folder of the version. `read` raises `StoreError` on damage."""

    @abstractmethod
    def clear_leftovers(self, model: str) -> None:
        """Remove the files of versions that its state does not name. No job may be running."""

    @abstractmethod
    def remove_model(self, model: str) -> None:
        """Remove the model's state in one step, and then all its files. No job may be running."""

    @abstractmethod
    def read(self, key: str) -> bytes | None: ...

    @abstractmethod
    def write(self, key: str, content: bytes | Path) -> None:
        """Write a key atomically. A `Path` as content must lie below `local`, and may be moved."""

    @abstractmethod
    def times(self, folder: str) -> dict[str, float]:
        """When each key below a folder was written."""

    @abstractmethod
    def remove(self, keys: list[str]) -> None: ...

    @abstractmethod
    def address(self, key: str) -> Path | str:
        """The path or URL by which a data source can read the key."""

    @abstractmethod
    def lock(self, key: str) -> Lock: ...

    def last_change(self) -> bytes | None:
        """A token that changes whenever any model does, so a server can poll this key alone."""
        return self.read(_LAST_CHANGE)

    def announce_change(self) -> None:
        with suppress(NearkinError):  # servers still find it later, as they do a manual change
            self.write(_LAST_CHANGE, uuid.uuid4().hex.encode())

    def patiently(self) -> AbstractContextManager[None]:
        """Inside, this thread waits out a short outage, as failing would lose its work."""
        return nullcontext()

    def clear_older(self, folder: str, seconds: float) -> None:
        times = self.times(folder).items()
        self.remove([key for key, written in times if time.time() - written > seconds])

    def last_seen(self) -> "Storage":
        """What this machine can still serve while the storage cannot be reached."""
        return self
