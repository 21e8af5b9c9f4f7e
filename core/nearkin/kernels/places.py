"""Compiled loops that find ranks and the top k in each row of scores, without sorting it."""

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.kernels.compiling import Out, inlined, kernel


@kernel
def count_ahead(scores: Floats, rows: Rows, columns: Rows) -> Rows:
    """The rank from 0 of each cell `(rows[i], columns[i])` in its row. Ties count against it."""
    counts = np.empty(len(rows), np.int64)
    for cell in range(len(rows)):
        row = scores[rows[cell]]
        own = row[columns[cell]]
        count = 0
        for column in range(len(row)):
            count += row[column] >= own
        counts[cell] = count - 1
    return counts


@inlined
def _sink(scores: Out[Floats], columns: Out[Rows], score: float, column: int) -> None:
    """Replace the root of a min-heap of scores, and sift it down. `columns` moves with it."""
    parent = 0
    while 2 * parent + 1 < len(scores):
        child = 2 * parent + 1
        if child + 1 < len(scores) and scores[child + 1] < scores[child]:
            child += 1
        if scores[child] >= score:
            break
        scores[parent] = scores[child]
        columns[parent] = columns[child]
        parent = child
    scores[parent] = score
    columns[parent] = column


@kernel
def best_columns(scores: Floats, count: int) -> Rows:
    """(rows, count): the columns of each row's highest scores, in any order."""
    best = np.empty((len(scores), count), np.int64)
    heap = np.empty(count, scores.dtype)
    for row in range(len(scores)):
        heap[:] = -np.inf
        for column in range(count):
            best[row, column] = -1
        lowest = heap[0]
        for column in range(scores.shape[1]):
            if scores[row, column] > lowest:
                _sink(heap, best[row], scores[row, column], column)
                lowest = heap[0]
        spare = 0  # where too few scores are above minus infinity, the others fill the row
        for place in range(count):
            if best[row, place] < 0:
                while scores[row, spare] > -np.inf:
                    spare += 1
                best[row, place] = spare
                spare += 1
    return best
