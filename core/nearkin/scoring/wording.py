"""How like an item's text is to those of a history."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats
from nearkin.scoring.clue import Clue
from nearkin.scoring.pool import Pool


@dataclass(frozen=True, eq=False)
class Wording(Clue):
    """Under each view of a history: the mean cosine, and the roots of two of its powers."""

    kind = "wording"
    relative = False
    knows_new_items = True

    def features(self, pool: Pool) -> Floats:
        assert pool.texts is not None
        recent, (count, width), size = pool.people.recent, pool.items.shape, pool.texts.width
        events = recent.events
        own, theirs = pool.texts.entries(events.items), pool.texts.entries(pool.items.ravel())
        # Each term of each person's gets a row, with a column for each of that person's events.
        event = np.arange(len(events.items)).repeat(np.diff(own.indptr))
        used, rows = np.unique(events.people[event] * size + own.indices, return_inverse=True)
        turns = np.arange(len(events.items)) - events.starts[events.people]
        weights = np.zeros((len(used), events.lengths.max()), np.float32)
        weights[rows, turns[event]] = own.data
        row_of = np.full(count * size, -1, np.int32)
        row_of[used] = np.arange(len(used))
        whose = (size * np.arange(count)).repeat(np.diff(theirs.indptr[::width]))
        found = np.flatnonzero((rows := row_of.take(whose + theirs.indices)) >= 0)
        shared = theirs.data[found], rows[found], found.searchsorted(theirs.indptr).astype(np.int32)
        cosines = sparse.csr_array(shared, (count * width, len(weights))) @ weights
        cosines = np.maximum(cosines.reshape(count, width, -1)[events.people, :, turns], 0)
        squares = cosines * cosines
        means = recent.pooled(np.hstack([cosines, squares, squares * squares * squares]))
        means = means.reshape(count, -1, 3, width)
        means[:, :, 1:] **= np.array([[1 / 2], [1 / 6]], np.float32)
        return means.reshape(count, -1, width)
