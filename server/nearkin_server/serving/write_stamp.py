"""How one worker tells the others that it has written to the event log.

A worker is one process of a server. Before it answers, it reads the log if the stamp has changed.
So a recorded event counts in the next list, whichever worker gets that request.
"""

import ctypes
import multiprocessing
import secrets


class WriteStamp:
    """A word of shared memory, so that a request learns of writes without asking the database.

    Each write stores a new random value, which needs no lock: a reader only checks whether the
    value has changed.
    """

    def __init__(self) -> None:
        self._word = multiprocessing.get_context("spawn").RawValue(ctypes.c_uint64)

    def renew(self) -> None:
        self._word.value = secrets.randbits(64)

    @property
    def value(self) -> int:
        return int(self._word.value)
