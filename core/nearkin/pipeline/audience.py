"""An item's audience: the users most likely to take the item next.

A user's score is their taste for the item, times how active they are.
"""

import math
from functools import partial

import numpy as np
import pyarrow.compute as pc

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.effects import Effect
from nearkin.data.ids import hashes
from nearkin.data.terms import unit
from nearkin.kernels.pairs import have_item
from nearkin.live.recent_users import current_pairs
from nearkin.live.state import ServingState
from nearkin.pipeline.user_search import FoundUsers, Lift, UserSearch
from nearkin.query.filters import Filter
from nearkin.query.query import Query
from nearkin.query.user_embedding import UserEmbedding
from nearkin.retrievers.similar import SimilarRetriever
from nearkin.tastes.tastes import TASTE_WEIGHT
from nearkin.trained.model import TrainedModel

_STAND_INS = 10  # similar trained items whose vectors stand in for a new item's


def audience(
    search: UserSearch, item: int, k: int, filter: Filter | None, *, include_seen: bool
) -> tuple[list[str], list[float]]:
    """The ids and scores of the best k users. A user of average activity and taste scores 1."""
    state = search.state
    model = state.model
    has_repeats = model.shelves is not None and model.shelves.repurchase is not None
    may_return = model.weighting.goal or (include_seen and has_repeats)
    lift = _lift_of_own_users(search, item) if may_return else None
    query = np.append(_direction(state, item), np.float32(1))
    admits = partial(_may_get, state, item, include_seen)
    ids, products = search.best(query, k, filter, admits, lift)
    return ids, np.exp(TASTE_WEIGHT * products).tolist()


def _direction(state: ServingState, item: int) -> Floats:
    """The item's unit vector in taste space. A new item borrows from similar trained items."""
    vectors = state.model.tastes.items
    if item < len(vectors):
        return np.asarray(unit(vectors[np.array([item])])[0])
    space = state.space
    nobody = state.users.as_trained(-1)
    are_trained = np.arange(space.size) < space.trained_size
    query = Query(space, nobody, UserEmbedding(space, nobody), are_trained)
    retriever = SimilarRetriever(state.model, space, state.popularity, np.array([item]))
    alike = retriever.retrieve(query, _STAND_INS)
    weights = np.maximum(alike.scores, 0)[None]
    return np.asarray(unit(weights @ unit(vectors[alike.items]))[0])


def _lift_of_own_users(search: UserSearch, item: int) -> Lift:
    """A score bonus for the users who already have an event on the item.

    They are far likelier to take the item than others, the more so the fewer they are.
    """
    state = search.state
    graph = state.model.graph
    entries = np.flatnonzero(graph.matrix.indices == item)
    trained = graph.matrix.indptr.searchsorted(entries, "right") - 1

    changed = graph.users.ids.take(trained[~search.recent.unchanged[trained]]).to_pylist()
    [item_id] = state.items.ids(np.array([item]))
    for block in state.updates.events:
        on_item = block.table["user"].filter(pc.equal(block.table["item"], item_id))
        changed += on_item.unique().to_pylist()
    changed = list(set(state.updates.merges.owners(changed)))
    pairs = current_pairs(state, changed)
    recent = [changed[place] for place in pairs.people[pairs.items == item].tolist()]

    rarity = (len(graph.users) + 1) / max(float(state.popularity[item]), 1)
    return Lift(trained, recent, max(math.log(rarity), 0) / TASTE_WEIGHT)


def _may_get(state: ServingState, item: int, include_seen: bool, found: FoundUsers) -> Mask:
    """Which found users have not disliked the item nor, unless `include_seen`, had or seen it."""
    [item_id] = state.items.ids(np.array([item]))
    recent = (found.rows < 0).nonzero()[0]
    recent_ids = [found.ids[place] for place in recent.tolist()]
    rows = found.rows.copy()
    rows[recent] = state.model.graph.users.rows_of(recent_ids)
    have_it = _had_in_training(state.model, rows, item)

    # Likes settle it for most users. The others need their whole state.
    unsettled = _with_feedback_on(state, item_id, found)
    if recent_ids:
        took_it, need_state = _since_training(state, item_id, recent_ids)
        have_it[recent] |= took_it
        unsettled = np.union1d(unsettled, recent[need_state])
    may_get = ~have_it | include_seen
    for place in unsettled.tolist():
        user = state.user_state(found.ids[place])
        has_seen = item in user.owned.items or item in user.passed
        may_get[place] = item not in user.disliked and (include_seen or not has_seen)
    return may_get


def _had_in_training(model: TrainedModel, users: Rows, item: int) -> Mask:
    """Which users had the item in training. If the model has a goal, only that type counts."""
    pairs = model.graph.matrix
    have_met = have_item(pairs.indptr, pairs.indices, users, item)
    goal = model.weighting.goal_code
    if goal is None:
        return have_met
    events = model.histories.take(np.where(have_met, users, -1))
    have_it = np.zeros(len(users), bool)
    have_it[events.people[(events.items == item) & (events.types == goal)]] = True
    return have_it


def _since_training(state: ServingState, item: str, users: list[str]) -> tuple[Mask, Mask]:
    """Two masks: who has taken the item since training, and whose whole state must be read."""
    updates = state.updates
    merged = updates.merges.involving(users)
    need_state = np.array([user in merged or user in updates.deleted for user in users])
    took_it = np.zeros(len(users), bool)
    recorded = updates.events_of(hashes(users))
    if recorded is not None:
        places, events = recorded
        are_on_item = np.asarray(pc.equal(events["item"], item))
        places = places[are_on_item]
        events = events.filter(are_on_item)
        weighting = state.model.weighting
        weights, effects = weighting.judge(events)
        took_it[places[(weights > 0) & weighting.are_goal(events["type"])]] = True
        need_state[places[effects != Effect.LIKE]] = True
    return took_it, need_state


def _with_feedback_on(state: ServingState, item: str, found: FoundUsers) -> Rows:
    """The indexes in `found` of the users who only saw or disliked the item before training."""
    feedback = state.model.feedback
    row = feedback.items.row(item) if feedback else None
    if feedback is None or row is None:
        return np.empty(0, np.int64)
    events = feedback.events.take(feedback.users.rows_of(found.ids))
    return np.asarray(events.people[events.items == row])
