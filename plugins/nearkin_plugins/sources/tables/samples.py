"""Samples a text column, so that its type can be judged without parsing every cell.

The readers of attributes use it. A sample is a `Cells`: the distinct texts, and each cell's place
among them (`rows`).
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin import Cells, Mask
from nearkin_plugins.sources.tables.input_table import Column

_SAMPLED_CELLS = 500
_MOSTLY = 0.8  # the share of the sampled cells that must fit a type


def of(column: Column) -> Cells:
    """Some of the filled cells, from the whole length of the column."""
    filled = np.flatnonzero(pc.binary_length(column.values).fill_null(0))
    rows = filled[:: len(filled) // _SAMPLED_CELLS + 1].tolist()
    return Cells.of(pa.array([column.values[row].as_py() for row in rows], pa.string()))


def share(sample: Cells, fitting: Mask) -> float:
    """The share of the non-empty cells that are `fitting`, a mask over the distinct texts."""
    filled = sample.filled[sample.rows]
    return float((fitting[sample.rows] & filled).sum() / max(filled.sum(), 1))


def mostly(sample: Cells, fitting: Mask) -> bool:
    return share(sample, fitting) >= _MOSTLY
