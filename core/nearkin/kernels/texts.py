"""Cosines between rows of weighted terms, each given as the three arrays of the CSR format."""

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.kernels.compiling import kernel


@kernel
def text_cosines(
    history_values: Floats,
    history_terms: Rows,
    history_starts: Rows,
    values: Floats,
    terms: Rows,
    starts: Rows,
    term_count: int,
) -> Floats:
    """(candidates, events), and never below zero."""
    events = len(history_starts) - 1
    # Each term of the history gets a row, with its value in each event. Row 0 is for no term.
    row_of_term = np.zeros(term_count, np.int32)
    by_term = np.zeros((len(history_terms) + 1, events), np.float32)
    used = 0
    for event in range(events):
        for entry in range(history_starts[event], history_starts[event + 1]):
            term = history_terms[entry]
            if not row_of_term[term]:
                used += 1
                row_of_term[term] = used
            by_term[row_of_term[term], event] = history_values[entry]
    cosines = np.zeros((len(starts) - 1, events), np.float32)
    for candidate in range(len(starts) - 1):
        for entry in range(starts[candidate], starts[candidate + 1]):
            row = row_of_term[terms[entry]]
            for event in range(events if row else 0):
                cosines[candidate, event] += values[entry] * by_term[row, event]
        for event in range(events):
            cosines[candidate, event] = max(cosines[candidate, event], 0)
    return cosines
