"""Aligns a new version's exported vectors with the live version's, by orthogonal Procrustes.

A fit's vectors are only fixed up to a rotation. Choosing the one nearest to the live version's lets
what users built on yesterday's vectors work with today's.

A model has two vector spaces, and each gets its own rotation: the method's user vectors (queries)
and item vectors (keys), and the "tastes", an SVD of the log by which similar users are found.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.terms import unit
from nearkin.data.vocabulary import Vocabulary
from nearkin.tastes.item_vectors import DIM, fit_item_vectors
from nearkin.tastes.tastes import Tastes
from nearkin.trained.model import TrainedModel

_MOST_ROWS = 50_000  # the most users, and the most items, that a rotation is fitted to
_ROWS_A_DIMENSION = 8  # the fewest rows to sample for each dimension of the vectors
_MOST_PRODUCTS = 1e10  # a budget for the work: rows times the square of the vectors' length
# Two versions share a space if the mean cosine of items' old and new vectors, weighted by their
# users, reaches this.
_LEAST_AGREEMENT = 0.8


class Aligned(NamedTuple):
    model: TrainedModel
    shares_space: bool  # whether its vectors lie so near the live ones that they can be mixed


def aligned(new: TrainedModel, live: TrainedModel, deleted: Vocabulary) -> Aligned:
    """The new model, with its vectors and tastes rotated as close as possible to the live ones.

    The vectors of `deleted` users are left out when the rotation is fitted.
    """
    items, live_items = in_both(new.graph.items, live.graph.items, _sample_size(new))
    if not len(items):
        return Aligned(new, shares_space=False)
    rotation = _rotation(new, live, deleted)
    new = replace(new, rotation=rotation, stored_tastes=_tastes(new, live))
    if rotation is None:
        return Aligned(new, shares_space=False)

    keys = new.exported(new.score.match.keys[items])
    live_keys = live.exported(live.score.match.keys[live_items])
    users = new.graph.popularity[items]
    agreement = min(
        _agreement(keys, live_keys, users),
        _agreement(new.tastes.items[items], live.tastes.items[live_items], users),
    )
    return Aligned(new, shares_space=agreement >= _LEAST_AGREEMENT)


def in_both(ours: Vocabulary, theirs: Vocabulary, most: int) -> tuple[Rows, Rows]:
    """An evenly spread sample of at most `most` common ids, as their rows in each vocabulary."""
    their_rows = theirs.rows(ours)
    rows = np.flatnonzero(their_rows >= 0)
    rows = rows[:: max(1, math.ceil(len(rows) / most))]
    return rows, their_rows[rows]


def _sample_size(model: TrainedModel) -> int:
    """How many users, and how many items, to align by. Long vectors get fewer."""
    dim = model.score.match.keys.shape[1]
    return min(max(int(_MOST_PRODUCTS / dim**2), _ROWS_A_DIMENSION * dim), _MOST_ROWS)


def _rotation(new: TrainedModel, live: TrainedModel, deleted: Vocabulary) -> Floats | None:
    """One rotation for both queries and keys, so that no dot product changes. None if none fits."""
    keys = new.score.match.keys
    live_keys = live.score.match.keys
    if keys.shape[1] != live_keys.shape[1]:
        return None
    items, live_items = in_both(new.graph.items, live.graph.items, _sample_size(new))
    products = _cross_products(keys[items], live.exported(live_keys[live_items]))
    users, live_users = in_both(new.graph.users, live.graph.users, _sample_size(new))
    not_deleted = deleted.rows(new.graph.users.ids.take(users)) < 0
    if not_deleted.any():
        live_queries = live.exported(live.queries(live_users[not_deleted]))
        products += _cross_products(new.queries(users[not_deleted]), live_queries)
    return _procrustes(products) if products.any() else None


def _tastes(new: TrainedModel, live: TrainedModel) -> Tastes:
    """The new tastes: warm-started from the live item vectors, then rotated towards them."""
    graph = new.graph
    live_rows = live.graph.items.rows(graph.items)
    are_known = live_rows >= 0
    start = np.zeros((len(graph.items), DIM), np.float32)
    start[are_known] = live.tastes.items[live_rows[are_known]]
    vectors = fit_item_vectors(graph.matrix, graph.popularity, start)
    start *= graph.popularity[:, None]  # an item counts as often as it is part of a taste
    vectors = vectors @ _procrustes(_cross_products(vectors, start))
    return Tastes.fit(graph, new.histories, vectors)


def _cross_products(vectors: Floats, targets: Floats) -> Floats:
    """Scaled so that users and items count alike, whatever their number and their lengths."""
    scale = np.linalg.norm(vectors) * np.linalg.norm(targets)
    return np.asarray(vectors.T @ targets / (scale or 1), np.float64)


def _procrustes(cross_products: Floats) -> Floats:
    """The rotation that brings some vectors closest to their targets."""
    left, _, right = np.linalg.svd(cross_products)
    return np.asarray(left @ right, np.float32)


def _agreement(vectors: Floats, targets: Floats, weights: Floats) -> float:
    """The weighted mean cosine of vectors and their targets. Two zero vectors count as 1."""
    cosines = np.vecdot(unit(vectors), unit(targets))
    cosines[~vectors.any(axis=1) & ~targets.any(axis=1)] = 1
    return float(np.average(cosines, weights=weights))
