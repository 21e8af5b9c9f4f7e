"""Compiled loops for text similarity between a user's history and the candidates.

An item's text is a sparse row of weighted terms. A matrix of such rows is passed as the three
arrays of the CSR format: `values`, `terms` (the columns) and `starts` (the row pointers).
"""

import math

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.kernels.compiling import inlined, kernel


@inlined
def _span(starts: Rows, row: int) -> tuple[int, int]:
    """Where a row's entries begin and end. A row that does not exist has none."""
    if row < 0 or row >= len(starts) - 1:
        return 0, 0
    return int(starts[row]), int(starts[row + 1])


@kernel
def rows_of_layers(
    stored_values: Floats,
    stored_terms: Rows,
    stored_starts: Rows,
    later_values: Floats,
    later_terms: Rows,
    later_starts: Rows,
    later_rows: Rows,
    items: Rows,
) -> tuple[Floats, Rows, Rows]:
    """Gather the items' rows into one CSR matrix, from two matrices of which one overrides.

    An item gets its later row if it has one, else its stored row, else an empty one. `later_rows`
    has each item's row in the later matrix, or -1, and may be shorter than the items.
    """
    firsts = np.empty(len(items), np.int64)
    are_later = np.empty(len(items), np.bool_)
    starts = np.zeros(len(items) + 1, np.int32)
    for place in range(len(items)):
        item = items[place]
        are_later[place] = 0 <= item < len(later_rows) and later_rows[item] >= 0
        if are_later[place]:
            begin, end = _span(later_starts, later_rows[item])
        else:
            begin, end = _span(stored_starts, item)
        firsts[place] = begin
        starts[place + 1] = starts[place] + end - begin
    values = np.empty(starts[-1], np.float32)
    terms = np.empty(starts[-1], np.int32)
    for place in range(len(items)):
        start = np.uint64(starts[place])
        first = np.uint64(firsts[place])
        for entry in range(np.uint64(starts[place + 1] - starts[place])):
            if are_later[place]:
                values[start + entry] = later_values[first + entry]
                terms[start + entry] = later_terms[first + entry]
            else:
                values[start + entry] = stored_values[first + entry]
                terms[start + entry] = stored_terms[first + entry]
    return values, terms, starts


@kernel
def text_cosines(values: Floats, terms: Rows, starts: Rows, events: int, term_count: int) -> Floats:
    """(events, candidates): the cosine of each history text with each candidate's, at least 0.

    The first `events` rows of the matrix are the history's, and the rest the candidates'.
    """
    # Each term of the history gets a row, with its value in each event. Row 0 is for no term.
    row_of_term = np.zeros(term_count, np.uint32)
    by_term = np.zeros((starts[events] + 1, events), np.float32)
    used = 0
    for event in range(events):
        for entry in range(starts[event], starts[event + 1]):
            term = terms[entry]
            if not row_of_term[term]:
                used += 1
                row_of_term[term] = used
            by_term[row_of_term[term], event] = values[entry]
    cosines = np.zeros((events, len(starts) - 1 - events), np.float32)
    shared = np.empty(len(terms) + 1, np.uint32)  # the entries whose term the history has too
    owners = np.empty(len(terms) + 1, np.uint32)  # the candidate of each shared entry
    # Every entry is written, but `count` moves on only past a shared one. That avoids a branch.
    count = 0
    for candidate in range(cosines.shape[1]):
        for entry in range(starts[events + candidate], starts[events + candidate + 1]):
            shared[count] = entry
            owners[count] = candidate
            count += row_of_term[terms[entry]] > 0
    for place in range(count):
        value = values[shared[place]]
        row = row_of_term[terms[shared[place]]]
        for event in range(events):
            cosines[event, owners[place]] += value * by_term[row, event]
    for event in range(events):
        for candidate in range(cosines.shape[1]):
            cosines[event, candidate] = max(cosines[event, candidate], 0)
    return cosines


@kernel
def power_means(cosines: Floats, views: Floats) -> Floats:
    """(3 * views, candidates): summarize each candidate's cosines with the history.

    A view is one weighting of the events, such as all alike or only the last. Each gives the power
    means of order 1, 2 and 6. The higher the order, the more the closest event decides.
    """
    width = cosines.shape[1]
    means = np.zeros((3 * len(views), width), np.float32)
    for view in range(len(views)):
        plain = means[3 * view]
        squares = means[3 * view + 1]
        sixths = means[3 * view + 2]
        for event in range(len(cosines)):
            weight = views[view, event]
            for column in range(width if weight else 0):
                cosine = cosines[event, column]
                square = cosine * cosine
                plain[column] += weight * cosine
                squares[column] += weight * square
                sixths[column] += weight * square * square * square
        for column in range(width):
            squares[column] = math.sqrt(squares[column])
            if sixths[column]:
                sixths[column] = math.pow(sixths[column], np.float32(1 / 6))
    return means
