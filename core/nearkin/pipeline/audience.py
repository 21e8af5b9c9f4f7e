"""The users most likely to want an item."""

from collections.abc import Iterable

import numpy as np

from nearkin.arrays import Floats
from nearkin.live.state import ServingState
from nearkin.pipeline.batches import matched_in_batches
from nearkin.pipeline.preparing import Prepared, prepare
from nearkin.pipeline.scores import scores_of
from nearkin.pipeline.shelves import Shelves
from nearkin.query.request import Basis, Request

_SCORED = 2000  # users at least, or twice as many as are asked for


def audience(
    shelves: Shelves, item: int, k: int, include_seen: bool
) -> tuple[list[str], list[float]]:
    """The best k and their scores. Of many users, only the most promising are scored."""
    state = shelves.state
    users = _promising(state, item, max(_SCORED, 2 * k), include_seen)
    request = Request()
    prepared: Iterable[Prepared] = (
        prepare(shelves, request, state.user_state(user)) for user in users
    )
    if state.model.ranker is not None:
        prepared = matched_in_batches(state.model, prepared, lambda one: one)
    scores = np.array([_score(one, item, include_seen) for one in prepared], np.float32)
    best = np.argsort(-scores, kind="stable")[: min(k, np.isfinite(scores).sum())]
    return [users[place] for place in best], scores[best].tolist()


def _score(prepared: Prepared, item: int, include_seen: bool) -> float:
    user = prepared.query.user
    has_seen = item in user.owned.items or item in user.passed
    if prepared.source is Basis.POPULAR or item in user.disliked or (has_seen and not include_seen):
        return -np.inf
    return float(scores_of(prepared, np.array([item]))[0])


def _promising(state: ServingState, item: int, count: int, include_seen: bool) -> list[str]:
    """In the order of their ids: the leaders by three cheap measures, and the lately active."""
    model = state.model
    graph = model.graph
    products = state.space.match.of_all(graph.pairs, item)
    measures = [products, products / (model.query_lengths + 1e-30)]
    has_it: Floats = np.zeros(len(graph.users), np.float32)
    if item < len(graph.items):
        lengths = np.maximum(np.diff(graph.matrix.indptr), 1).astype(np.float32)
        ones = graph.pairs.matrix(np.ones(graph.matrix.nnz, np.float32), len(graph.items))
        has_it = ones @ (np.arange(len(graph.items)) == item).astype(np.float32)
        alike = (has_it / lengths) @ ones / np.maximum(graph.popularity, 1)
        measures.append(ones @ alike / lengths**0.75)
    if include_seen or model.weighting.goal:
        has_it = np.zeros_like(has_it)
    places = np.min([np.lexsort((-measure, has_it)).argsort() for measure in measures], axis=0)
    leaders = graph.users.ids.take(np.argsort(places, kind="stable")[:count]).to_pylist()
    return sorted(set(state.updates.merges.owners([*leaders, *state.lately_active(count)])))
