"""A cheap approximation of validation, on which a method can compare thousands of settings.

Scoring every item for every validation user is slow. So one embedding picks each user's best few
items once, and each setting is then judged by how it orders only these candidates.

A `Ranks` is the processes of a distributed training, each with its own users. The rank of a hit is
its position in a list.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats, Rows
from nearkin.cached import cached
from nearkin.kernels.places import count_ahead
from nearkin.kernels.tables import table_row_sums
from nearkin.plugin.validation import Validation
from nearkin.ranks import ALONE, Ranks
from nearkin.scoring.embedding import Embedding
from nearkin.scoring.quantized import blocks_of
from nearkin.scoring.query_batch import QueryBatch

_CANDIDATES = 200  # for each user
# The sample has as many users as keep users × items near `_CELLS`, within these two bounds.
_CELLS = 1.6e8
_FEWEST_USERS = 1000
_MOST_USERS = 6000
_DEPTH = 60  # the rank at which a hit's gain has faded to nothing
# A lead must exceed `_USERS_AT_ONE_ERROR / users` standard errors, but at most `_MOST_ERRORS`.
_USERS_AT_ONE_ERROR = 75
_MOST_ERRORS = 2.5


@dataclass(frozen=True, eq=False)
class Candidates:
    """Some validation users, each with the items that one embedding ranks highest.

    Other scores for these items can then be judged without scoring the whole catalogue.
    """

    users: Rows
    items: Rows  # (users, candidates)
    own_scores: Floats  # (users, candidates); -inf where a user has too few items to choose from
    hits: tuple[Rows, Rows]  # the rows and columns of `items` that are held out
    hit_weights: Floats  # (hits,): 1 / (the ideal DCG of the hit's user × all users sampled)
    ranks: Ranks = ALONE

    @staticmethod
    def narrowed(validation: Validation) -> Validation:
        """The validation with only the users that `of` samples, so that no others need a query."""
        return validation.among(validation.first(_sample_size(validation)))

    @classmethod
    def of(cls, validation: Validation, embedding: Embedding) -> Self:
        ranks = validation.ranks
        sample = _sample_size(validation)
        users = validation.first(sample)
        items, scores = _best_items(validation, embedding, sample)
        held_out = validation.held_out[users]
        is_hit = _pick(held_out, items) > 0
        n_held_out = np.diff(held_out.indptr)
        ideal_dcg = _discounts().cumsum()[np.minimum(n_held_out, _DEPTH) - 1]
        useful = is_hit.any(axis=1)  # a user without a hit scores 0 in any order
        rows, places = map(np.ascontiguousarray, np.nonzero(is_hit[useful]))
        hit_weights = 1 / ideal_dcg[useful][rows] / ranks.total(len(users))
        return cls(users[useful], items[useful], scores[useful], (rows, places), hit_weights, ranks)

    def merit(self, scores: Floats) -> float:
        """Like NDCG, but fading out gradually, which makes it less noisy. Ties count as losses."""
        of_this_rank = self.merits(scores).sum()
        [total] = self.ranks.sum(np.array([of_this_rank]))
        return float(total)

    def merits(self, scores: Floats) -> Floats:
        """(users,): each user's part of `merit`."""
        if self._has_gaps:
            scores = np.where(np.isneginf(self.own_scores), -np.inf, scores)
        ahead = count_ahead(np.ascontiguousarray(scores), *self.hits)
        gains = _discounts()[np.minimum(ahead, _DEPTH)] * self.hit_weights
        user_of_hit, _ = self.hits
        return np.asarray(np.bincount(user_of_hit, gains, len(self.users)), np.float64)

    @cached
    def _has_gaps(self) -> bool:
        return bool(np.isneginf(self.own_scores).any())

    def is_better(self, merits: Floats, than: Floats) -> bool:
        """Whether these `merits` lead by more than chance explains.

        With thousands of users nearly any lead will do, since small true gains add up. With few,
        the best of many settings is mostly luck, and would differ with every added row.
        """
        leads = merits - than
        lead, variance, users = self.ranks.sum(np.array([leads.sum(), leads @ leads, len(leads)]))
        errors = min(_USERS_AT_ONE_ERROR / max(users, 1), _MOST_ERRORS)
        return bool(lead > errors * np.sqrt(variance))

    def scores(self, embedding: Embedding, validation: Validation) -> Floats:
        """An embedding's scores: (users, candidates)."""
        score = embedding.score
        people = QueryBatch.of(validation.graph, self.users, in_order=score.reads_order)
        return score.of(people, self.items)

    def pick(self, rows: sparse.csr_array, times: sparse.csr_array | None = None) -> Floats:
        """The candidates' entries of `rows`, or of `rows @ times`: (users, candidates)."""
        if times is None:
            return _pick(rows, self.items)
        return _pick_of_product(rows, times, self.items)


def _sample_size(validation: Validation) -> int:
    return int(np.clip(_CELLS / len(validation.graph.items), _FEWEST_USERS, _MOST_USERS))


def _best_items(validation: Validation, embedding: Embedding, sample: int) -> tuple[Rows, Floats]:
    """Each sampled user's best items and their scores, both (users, candidates)."""
    graph = validation.graph
    top_items = []
    top_scores = []
    for block in validation.blocks(sample):
        scores = embedding.scores(graph, block)
        items = validation.top(scores, block, min(_CANDIDATES, len(graph.items)))
        top_items.append(items)
        top_scores.append(np.take_along_axis(scores, items, axis=1))
    return np.vstack(top_items), np.vstack(top_scores)


def _pick(rows: sparse.csr_array, items: Rows) -> Floats:
    """`rows[n, items[n]]` for each row n, through one dense row that is reused."""
    picked = np.empty(items.shape, np.float32)
    dense = np.zeros(rows.shape[1], np.float32)
    for row, own in enumerate(items):
        entries = slice(rows.indptr[row], rows.indptr[row + 1])
        dense[rows.indices[entries]] = rows.data[entries]
        picked[row] = dense[own]
        dense[rows.indices[entries]] = 0
    return picked


def _pick_of_product(rows: sparse.csr_array, table: sparse.csr_array, items: Rows) -> Floats:
    picked = np.empty(items.shape, np.float32)
    arrays = table.indptr, table.indices, table.data, table.shape[1]
    starts = rows.indptr.astype(np.int64)
    for block in blocks_of(len(items), table.shape[1]):
        own_starts = starts[block.start : block.stop + 1]
        sums = table_row_sums(*arrays, own_starts, rows.indices, rows.data)
        picked[block] = np.take_along_axis(sums, items[block], axis=1)
    return picked


def _discounts() -> Floats:
    """DCG's discount for each rank, faded linearly to zero at `_DEPTH`."""
    ranks = np.arange(_DEPTH + 1)
    return np.asarray((1 - ranks / _DEPTH) / np.log2(ranks + 2))
