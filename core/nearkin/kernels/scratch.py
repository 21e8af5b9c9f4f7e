"""Working space that belongs to the thread, so that no request clears a whole catalogue's."""

import threading

import numpy as np

from nearkin.arrays import Floats


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.zeros = np.zeros(0, np.float32)


_SCRATCH = _Scratch()


def zeros(size: int) -> Floats:
    """At least so many. The kernel that gets them must leave them as zeros."""
    if len(_SCRATCH.zeros) < size:
        _SCRATCH.zeros = np.zeros(size + size // 8, np.float32)
    return _SCRATCH.zeros
