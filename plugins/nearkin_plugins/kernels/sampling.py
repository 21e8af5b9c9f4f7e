"""A random number generator and weighted sampling (the alias method) for compiled kernels."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nearkin import Floats, Rows
from nearkin_plugins.kernels.compiling import inlined, kernel

Dice: TypeAlias = NDArray[np.uint64]  # the one word of state of a SplitMix64 generator


def new_dice(rng: np.random.Generator) -> Dice:
    return rng.integers(2**64, size=1, dtype=np.uint64)


@inlined
def uniform(dice: Dice) -> float:
    """Draw a uniform number in [0, 1), and advance the generator's state."""
    bits = dice[0] + np.uint64(0x9E3779B97F4A7C15)
    dice[0] = bits
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


class Choices(NamedTuple):
    """An alias table for each row of a sparse matrix, to draw a column in constant time."""

    starts: Rows  # (rows + 1,)
    columns: Rows  # (entries,)
    keep: Floats  # (entries,) the chance that a slot gives its own column; empty if all are 1
    aliases: Rows  # (entries,) the column that it gives otherwise

    @classmethod
    def of_rows(cls, matrix: sparse.csr_array) -> "Choices":
        starts = matrix.indptr.astype(np.int64)
        columns = matrix.indices.astype(np.int32, copy=False)
        if (matrix.data == matrix.data[:1]).all():
            return cls(starts, columns, np.empty(0, np.float32), columns[:0])
        return cls(starts, columns, *_alias_tables(starts, columns, matrix.data.astype(np.float64)))

    @classmethod
    def among(cls, weights: Floats) -> "Choices":
        """A single alias table (row 0), which draws an index in proportion to `weights`."""
        return cls.of_rows(sparse.csr_array(weights[None, :]))


@inlined
def draw(choices: Choices, row: int, dice: Dice) -> int:
    """Draw a column of `row` in proportion to its weight. Returns -1 if the row is empty."""
    start = choices.starts[row]
    end = choices.starts[row + 1]
    if start == end:
        return -1
    spot = uniform(dice) * (end - start)
    slot = start + int(spot)
    if len(choices.keep) == 0:
        return int(choices.columns[slot])
    own = choices.columns[slot]
    alias = choices.aliases[slot]
    return int(own if spot - int(spot) < choices.keep[slot] else alias)


@kernel
def draw_each(choices: Choices, rows: Rows, dice: Dice) -> Rows:
    """Draw one column from each of `rows`."""
    drawn = np.empty(len(rows), np.int32)
    for place in range(len(rows)):
        drawn[place] = draw(choices, rows[place], dice)
    return drawn


@kernel
def _alias_tables(starts: Rows, columns: Rows, shares: Floats) -> tuple[Floats, Rows]:
    """Build `keep` and `aliases` of `Choices` by Vose's method. Overwrites `shares`.

    Each slot whose weight is below the row's mean is topped up from a slot above the mean.
    """
    keep = np.ones(len(columns), np.float32)
    aliases = columns.copy()
    for row in range(len(starts) - 1):
        start = starts[row]
        end = starts[row + 1]
        total = 0.0
        for slot in range(start, end):
            total += shares[slot]
        for slot in range(start, end):
            shares[slot] *= (end - start) / total
        donor = start
        for slot in range(start, end):
            short = slot
            while short <= slot and shares[short] < 1:
                while donor < end and shares[donor] < 1:
                    donor += 1
                if donor == end:  # only rounding is left over
                    break
                keep[short] = shares[short]
                aliases[short] = columns[donor]
                shares[donor] -= 1 - shares[short]
                short = donor  # if it is now short too, and already passed, fill it next
    return keep, aliases
