"""A reusable array of zeros per thread, so that no request clears a catalogue-sized array."""

import threading

import numpy as np

from nearkin.arrays import Floats


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.zeros = np.zeros(0, np.float32)


_SCRATCH = _Scratch()


def zeros(size: int) -> Floats:
    """This thread's array of at least `size` zeros. Its user must leave it all zeros again."""
    if len(_SCRATCH.zeros) < size:
        _SCRATCH.zeros = np.zeros(size + size // 8, np.float32)
    return _SCRATCH.zeros
