"""Memory-maps a stored array without keeping a file descriptor open."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy
from numpy.typing import NDArray


def map_array(path: Path) -> NDArray[Any]:
    """The read-only array of a `.npy` file.

    `np.load` would hold a descriptor for as long as the array lives. Arrow's mapping needs none.
    """
    with pa.memory_map(str(path)) as file:
        if npy.read_magic(file) == (1, 0):
            shape, is_fortran, dtype = npy.read_array_header_1_0(file)
        else:
            shape, is_fortran, dtype = npy.read_array_header_2_0(file)
        content = file.read_buffer()
    values = np.frombuffer(content, dtype, count=math.prod(shape))
    return values.reshape(shape, order="F" if is_fortran else "C")
