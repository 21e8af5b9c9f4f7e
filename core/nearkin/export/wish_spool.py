"""Keeps all users' long lists on disk while items are rationed.

The lists are made user by user, but are granted rank by rank, and may not fit in memory.
"""

from collections.abc import Iterator
from typing import IO

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.export.pages import Pages


class WishSpool:
    """Each batch is stored as int32 of shape (depth, 2, users): items, and the bits of scores."""

    def __init__(self, file: IO[bytes], depth: int) -> None:
        self._file = file
        self._depth = depth
        self._batch_ends: list[int] = []  # in users

    def append(self, pages: Pages) -> slice:
        """Store the next users' lists, and return the positions of those users."""
        items, scores = pages.by_rank(self._depth)
        self._file.write(np.stack([items, scores.view(np.int32)], axis=1).data)
        start = self._batch_ends[-1] if self._batch_ends else 0
        self._batch_ends.append(start + len(pages.lengths))
        return slice(start, self._batch_ends[-1])

    def by_rank(self) -> Iterator[tuple[Rows, Floats]]:
        """Yield every user's first item and its score, then every user's second, and so on."""
        self._file.flush()
        cells = np.memmap(self._file, np.int32, "r")
        boundaries = 2 * self._depth * np.array(self._batch_ends[:-1], np.int64)
        batches = [batch.reshape(self._depth, 2, -1) for batch in np.split(cells, boundaries)]
        for rank in range(self._depth):
            items, score_bits = np.concatenate([batch[rank] for batch in batches], axis=1)
            yield items, score_bits.view(np.float32)
