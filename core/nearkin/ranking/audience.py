"""The users most likely to want an item."""

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.ranking.current import Askers, Current
from nearkin.ranking.factors import aversion, scaled
from nearkin.ranking.second_stage import SecondStage

_SCORED = 2000  # users at least, or twice as many as are asked for
_AT_ONCE = 512


def scores_of(current: Current, askers: Askers, items: Rows) -> Floats:
    """(people, items): what each would have in their own list."""
    scores = np.tile(current.chart("").scores[items], (len(askers.seen), 1))
    if len(items) and len(places := np.flatnonzero(askers.known)):
        people, ranker = askers.people.take(places), current.servable.ranker
        if ranker is None:
            scores[places] = current.score.of(people, np.tile(items, (len(places), 1)))
        else:
            scores[places] = SecondStage(ranker).scores(current, people, items)
    if askers.disliked is not None:
        rows = np.broadcast_to(items, scores.shape)
        scores = scaled(scores, aversion(current, askers.disliked, rows))
    return scores


def audience(current: Current, item: int, k: int, again: bool) -> tuple[list[str], list[float]]:
    """The best k and their scores. Of many users, only the most promising are scored."""
    users = _promising(current, item, max(_SCORED, 2 * k), again)
    scores = np.empty(len(users), np.float32)
    for start in range(0, len(users), _AT_ONCE):
        askers = current.askers(users[start : start + _AT_ONCE])
        found, banned = scores_of(current, askers, np.array([item]))[:, 0], askers.banned(again)
        found[banned.people[banned.items == item]] = found[~askers.known] = -np.inf
        scores[start : start + _AT_ONCE] = found
    best = np.argsort(-scores, kind="stable")[: min(k, np.isfinite(scores).sum())]
    return [users[place] for place in best], scores[best].tolist()


def _promising(current: Current, item: int, count: int, again: bool) -> list[str]:
    """In the order of their ids: the leaders by three cheap measures, and the lately active."""
    graph, match = current.servable.graph, current.score.match
    products = match.of_all(graph.pairs, item)
    measures = [products, products / (current.servable.query_lengths + 1e-30)]
    has_it = np.zeros(len(graph.users), np.float32)
    if item < len(graph.items):
        lengths = np.maximum(np.diff(graph.matrix.indptr), 1).astype(np.float32)
        ones = graph.pairs.matrix(np.ones(graph.matrix.nnz, np.float32), len(graph.items))
        has_it = ones @ (np.arange(len(graph.items)) == item).astype(np.float32)
        alike = (has_it / lengths) @ ones / np.maximum(graph.popularity, 1)
        measures.append(ones @ alike / lengths**0.75)
    if again or current.servable.weighting.goal:
        has_it = np.zeros_like(has_it)
    places = np.min([np.lexsort((-measure, has_it)).argsort() for measure in measures], axis=0)
    leaders = graph.users.ids.take(np.argsort(places, kind="stable")[:count]).to_pylist()
    return sorted({*leaders, *current.lately_active(count)})
