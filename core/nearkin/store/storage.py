"""What a store asks of the place where it lies. A folder and a bucket each provide it."""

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
Stage = Callable[[Callable[[Path], object]], str]

JOB_RECORDS = ".jobs"  # the folder in which servers describe their jobs, as JSON
_LAST_CHANGE = ".changed"


class Need(Enum):
    """What a reader needs of a version."""

    MANIFEST = auto()
    FILES = auto()
    ORIGINALS = auto()  # its files as others will get them, and no earlier copy


class Lock(Protocol):
    """Held by one process at most, and set free by its death."""

    def take(self) -> bool:
        """Whether it is held now. It does not wait, and may be asked again."""

    def release(self) -> None: ...


class Storage(ABC):
    """A key is a path from the store's root. A version's `name` is the one in its model's state."""

    location: str  # as the user gave it
    local: Path  # for what only this machine needs
    root: Path | None  # of a folder, which can hold the event log too
    uploads: str  # the folder of the files that callers sent to train on
    seconds_between_looks: float  # of a server that follows it

    @abstractmethod
    def writing_locally(self) -> AbstractContextManager[None]:
        """Explains a failure to write below `local`."""

    @abstractmethod
    def names(self) -> list[str]:
        """Of all that may be models."""

    @abstractmethod
    def state(self, model: str) -> ModelState: ...

    @abstractmethod
    def change(self, model: str, change: Change) -> ModelState:
        """Compare and swap. `change` is called again if another writer was quicker, and may raise.

        Versions that it adds appear with the new state, and those that it drops are removed.
        """

    @abstractmethod
    def staging(self, model: str) -> AbstractContextManager[Stage]:
        """Gives a way to store a version: it has an empty folder filled, and gives the name.

        The version counts once a change inside the block adds that name to the state.
        """

    @abstractmethod
    def read_version(self, model: str, name: str, need: Need, read: Callable[[Path], T]) -> T:
        """`read` gets a folder on this machine, and raises `StoreError` if that is damaged."""

    @abstractmethod
    def clear_leftovers(self, model: str) -> None:
        """Remove the files of versions that its state does not name. No job may be running."""

    @abstractmethod
    def remove_model(self, model: str) -> None:
        """Its state goes in one step, and then all its files. No job may be running."""

    @abstractmethod
    def read(self, key: str) -> bytes | None: ...

    @abstractmethod
    def write(self, key: str, content: bytes | Path) -> None:
        """Whole or not at all. A path lies below `local`, and may be moved."""

    @abstractmethod
    def times(self, folder: str) -> dict[str, float]:
        """When each key below a folder was written."""

    @abstractmethod
    def remove(self, keys: list[str]) -> None: ...

    @abstractmethod
    def address(self, key: str) -> Path | str:
        """By which a source reads it."""

    @abstractmethod
    def lock(self, key: str) -> Lock: ...

    def last_change(self) -> bytes | None:
        """A value that is another after any model has changed, so a server need read no more."""
        return self.read(_LAST_CHANGE)

    def announce_change(self) -> None:
        with suppress(NearkinError):  # a server finds the change later, as it finds one by hand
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
