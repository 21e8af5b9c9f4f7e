"""Loads a stored version, and makes it ready to answer requests.

A version is the result of one training of a model. It is ready once the events recorded since then
are applied, and its kernels are compiled. `LiveModel` then swaps it in.
"""

import time
from copy import copy
from dataclasses import dataclass
from typing import NamedTuple

from nearkin.data.updates import Updates
from nearkin.errors import NearkinError, StoreError, UnavailableError
from nearkin.events.log import EventLog
from nearkin.machine import release_freed_memory
from nearkin.manifest import Manifest
from nearkin.pipeline.recommender import Recommender
from nearkin.pipeline.warming import warm
from nearkin.plugin.registry import Registry
from nearkin.store.store import StoredModel
from nearkin.store.with_log import up_to_date

_FIRST_PAUSE = 1.0  # seconds between the tries of a version that fails
_LONGEST_PAUSE = 30.0


@dataclass(eq=False)
class Served:
    """A loaded version. A request holds one from start to end."""

    version: int
    identity: str  # tells it from a version of the same number in a model that was removed
    manifest: Manifest
    recommender: Recommender  # replaced as the log grows


class _Failure(NamedTuple):
    error: NearkinError
    time: float
    pause: float


class Loader:
    """Loads versions, with exponential backoff.

    For a pause after a failure, it raises the same error again and does not try to load.
    """

    def __init__(self, log: EventLog, registry: Registry) -> None:
        self._log = log
        self._registry = registry
        self._failures: dict[str, _Failure] = {}

    def load(self, stored: StoredModel, version: int, identity: str, read: Updates) -> Served:
        """Load a version, bring it up to date with the event log, and warm it up.

        `read` is the part of the log that this process already has.
        """
        last = self._failures.get(identity)
        if last is not None and time.monotonic() <= last.time + last.pause:
            raise copy(last.error)
        try:
            return self._load(stored, version, identity, read)
        except NearkinError as error:
            cause = copy(error)  # without the frames, which hold the arrays
        except Exception as error:  # an index plugin can raise anything
            cause = StoreError(f"Version {version} does not load: {error!r}.")
        pause = _FIRST_PAUSE
        if last is not None and not isinstance(cause, UnavailableError):  # an outage may end soon
            pause = min(2 * last.pause, _LONGEST_PAUSE)
        self._failures[identity] = _Failure(cause, time.monotonic(), pause)
        raise copy(cause)

    def _load(self, stored: StoredModel, version: int, identity: str, read: Updates) -> Served:
        model = up_to_date(stored.load(self._registry, version), self._log, read)
        warm(model.recommender)
        release_freed_memory()
        return Served(version, identity, model.manifest, model.recommender)
