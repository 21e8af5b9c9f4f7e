"""Compiled loops that find ranks and the top k in each row of scores, without sorting it.

Training uses them to measure a method on held-out events, and the recall of an index.
"""

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.kernels.compiling import Out, inlined, kernel


@kernel
def count_ahead(scores: Floats, rows: Rows, columns: Rows) -> Rows:
    """For each cell `(rows[i], columns[i])`, how many others in its row score at least as high."""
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
def _replace_lowest(scores: Out[Floats], columns: Out[Rows], score: float, column: int) -> None:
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
        for place in range(count):
            best[row, place] = -1
        lowest = heap[0]
        for column in range(scores.shape[1]):
            if scores[row, column] > lowest:
                _replace_lowest(heap, best[row], scores[row, column], column)
                lowest = heap[0]
        _fill_with_excluded(best[row], scores[row])
    return best


@inlined
def _fill_with_excluded(best: Out[Rows], scores: Floats) -> None:
    """Where too few scores were above minus infinity, fill the places left at -1 with the rest."""
    column = 0
    for place in range(len(best)):
        if best[place] < 0:
            while scores[column] > -np.inf:
                column += 1
            best[place] = column
            column += 1
