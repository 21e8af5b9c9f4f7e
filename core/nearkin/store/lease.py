"""A lease: the lock of a store in a bucket. It does not depend on other machines' clocks.

A bucket has no file locks, so the lease is an object that is changed by conditional writes. It
makes training jobs on one model take turns, even on different machines.
"""

import threading
import time
import uuid
from contextlib import suppress

from nearkin.bucket import Bucket, Tagged
from nearkin.errors import NearkinError

SECONDS = 15.0  # another process may take a lease that is not renewed for this long


class Lease:
    """A lock whose holder keeps rewriting an object. It lapses once seen unchanged for `SECONDS`.

    So a frozen holder can overlap with the next. That wastes work, but no change of state is lost.
    """

    def __init__(self, bucket: Bucket, key: str) -> None:
        self._bucket = bucket
        self._key = key
        self._holder = uuid.uuid4().hex.encode()
        self._last_read: Tagged | None = None
        self._unchanged_since = 0.0
        self._renewing: threading.Thread | None = None
        self._released = threading.Event()

    def take(self) -> bool:
        found = self._bucket.read(self._key)
        if found != self._last_read:
            self._last_read = found
            self._unchanged_since = time.monotonic()
        is_released = not found or not found.content
        is_free = is_released or time.monotonic() - self._unchanged_since > SECONDS
        if not (self._is_own(found) or (is_free and self._claim(found))):
            return False
        if self._renewing is None:
            self._released.clear()
            self._renewing = threading.Thread(target=self._renew, daemon=True)
            self._renewing.start()
        return True

    def release(self) -> None:
        if self._renewing is not None:
            self._released.set()
            self._renewing.join()
            self._renewing = None
            with suppress(NearkinError):  # then it lapses
                found = self._bucket.read(self._key)
                if self._is_own(found):
                    self._bucket.swap(self._key, found, b"")

    def _renew(self) -> None:
        while not self._released.wait(SECONDS / 5):
            with suppress(NearkinError):
                found = self._bucket.read(self._key)
                if self._is_own(found):
                    self._claim(found)

    def _claim(self, found: Tagged | None) -> bool:
        """Write the holder and a new timestamp, unless the object has changed since `found`."""
        return self._bucket.swap(self._key, found, b"%b %d" % (self._holder, time.time_ns()))

    def _is_own(self, found: Tagged | None) -> bool:
        return found is not None and found.content.startswith(self._holder)
