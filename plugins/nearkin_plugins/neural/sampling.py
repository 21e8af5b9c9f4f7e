"""Sampling for the neural methods: batches of user-item pairs, negative items, and neighbours."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearkin import Floats, Ranks, Rows


class Batch(NamedTuple):
    """The positive user-item pairs of one training step."""

    user: Rows
    item: Rows

    def share(self, ranks: Ranks) -> "Batch":
        """The pairs of this rank's (process's) users, or the whole batch if it would get none."""
        own = self.user % ranks.size == ranks.rank
        return Batch(self.user[own], self.item[own]) if own.any() else self


class Rivals(NamedTuple):
    """A batch's negatives.

    For a pairwise loss: one negative pair for each positive pair. For a softmax: the batch's
    distinct users, and the negative items that they share.
    """

    user: Rows
    item: Rows
    chances: Floats | None = None  # each shared item's probability of being drawn
    sizes: list[int] | None = None  # of the sets in `item`; an equal share of the users has each


def batches_of_pairs(
    links: sparse.csr_array, steps: int, rng: np.random.Generator
) -> Iterator[Batch]:
    """Every pair once, in random order."""
    user = np.repeat(np.arange(links.shape[0]), np.diff(links.indptr))
    for pairs in np.array_split(rng.permutation(links.nnz), min(steps, links.nnz)):
        yield Batch(user[pairs], links.indices[pairs])


def batches_of_users(
    links: sparse.csr_array, steps: int, rng: np.random.Generator
) -> Iterator[Batch]:
    """Every pair once. A user's pairs come in one batch, so that they can share negatives."""
    degrees = np.diff(links.indptr)
    active = rng.permutation(np.flatnonzero(degrees))
    for users in map(np.sort, np.array_split(active, min(steps, len(active)))):
        yield Batch(np.repeat(users, degrees[users]), links[users].indices)


def negative_chances(popularity: Floats, count: int) -> Floats:
    """Each item's probability of being among about `count` negatives.

    It is proportional to the square root of the item's popularity, and at most 1.
    """
    if len(popularity) <= count:
        return np.ones(len(popularity), np.float32)
    odds = np.sqrt(np.maximum(popularity, 1), dtype=np.float32)
    return np.asarray(np.minimum(count * odds / odds.sum(), 1))


def draws(chances: Floats, rng: np.random.Generator) -> Iterator[Rows]:
    """Yield endless sets of distinct rows, each row included with its probability in `chances`.

    This is systematic sampling, so a set's size is the sum of `chances`. One shuffle is reused for
    as many sets as add up to all the rows, so the cost of a set does not grow with the rows.
    """
    while True:
        order = rng.permutation(len(chances))
        ends = np.cumsum(chances[order], dtype=np.float64)
        for _ in range(int(len(chances) / ends[-1] + 0.5)):
            yield np.sort(order[ends.searchsorted(np.arange(rng.random(), ends[-1]), "right")])


def sample_rows(
    links: sparse.csr_array, rows: Rows, most: int, rng: np.random.Generator
) -> sparse.csr_array:
    """`links[rows]` as ones, with at most `most` entries a row, each as likely as the others.

    The picks are evenly spaced from a random offset, so a hub costs no more than any other row.
    """
    starts = links.indptr[rows]
    degrees = links.indptr[rows + 1] - links.indptr[rows]
    counts = np.minimum(degrees, most)
    indptr = np.concatenate([[0], np.cumsum(counts)])
    row = np.repeat(np.arange(len(rows)), counts)
    turn = np.arange(len(row)) - indptr[row]
    offset = rng.integers(np.maximum(degrees, 1))
    columns = links.indices[starts[row] + (turn * degrees[row] + offset[row]) // counts[row]]
    shape = len(rows), links.shape[1]
    return sparse.csr_array((np.ones(len(row), np.float32), columns, indptr), shape)
