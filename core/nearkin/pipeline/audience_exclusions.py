"""Keeps out of an item's audience the users who have disliked the item, or who have it already.

An audience is the users most likely to take the item next. To build a user's whole state is slow.
So the likes (positive events) of all the users are checked at once, and only a user with other
kinds of event, a merge or a deletion has their state built.
"""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from nearkin.arrays import Mask, Rows
from nearkin.data.effects import Effect
from nearkin.data.ids import hashes
from nearkin.kernels.pairs import have_item
from nearkin.live.state import ServingState
from nearkin.pipeline.user_search import FoundUsers
from nearkin.trained.model import TrainedModel


class _SinceTraining(NamedTuple):
    """Two masks over some users."""

    took_item: Mask
    need_state: Mask  # their likes alone do not tell whether they may get the item


def may_get_item(state: ServingState, item: int, include_seen: bool, found: FoundUsers) -> Mask:
    """Which found users have not disliked the item nor, unless `include_seen`, had or seen it."""
    [item_id] = state.items.ids(np.array([item]))
    recent = (found.rows < 0).nonzero()[0]  # the users who have changed since training
    recent_ids = [found.ids[place] for place in recent.tolist()]
    trained_rows = found.rows.copy()
    trained_rows[recent] = state.model.graph.users.rows_of(recent_ids)

    have_it = _had_in_training(state.model, trained_rows, item)
    need_state = _with_feedback_on(state, item_id, found)
    if recent_ids:
        since = _since_training(state, item_id, recent_ids)
        have_it[recent] |= since.took_item
        need_state = np.union1d(need_state, recent[since.need_state])

    may_get = ~have_it | include_seen
    for place in need_state.tolist():
        user = state.user_state(found.ids[place])
        has_seen = item in user.owned.items or item in user.passed
        may_get[place] = item not in user.disliked and (include_seen or not has_seen)
    return may_get


def _had_in_training(model: TrainedModel, users: Rows, item: int) -> Mask:
    """Which users had the item in training. If the model has a goal, only that type counts."""
    pairs = model.graph.matrix
    have_any_event = have_item(pairs.indptr, pairs.indices, users, item)
    goal = model.weighting.goal_code
    if goal is None:
        return have_any_event
    events = model.histories.take(np.where(have_any_event, users, -1))
    have_it = np.zeros(len(users), bool)
    are_goals_on_item = (events.items == item) & (events.types == goal)
    have_it[events.people[are_goals_on_item]] = True
    return have_it


def _since_training(state: ServingState, item: str, users: list[str]) -> _SinceTraining:
    updates = state.updates
    merged = updates.merges.involving(users)
    need_state = np.array([user in merged or user in updates.deleted for user in users])
    took_item = np.zeros(len(users), bool)
    recorded = updates.events_of(hashes(users))
    if recorded is not None:
        places, events = recorded
        are_on_item = np.asarray(pc.equal(events["item"], item))
        places = places[are_on_item]
        events = events.filter(are_on_item)
        weighting = state.model.weighting
        weights, effects = weighting.judge(events)
        are_goals = (weights > 0) & weighting.are_goal(events["type"])
        took_item[places[are_goals]] = True
        need_state[places[effects != Effect.LIKE]] = True
    return _SinceTraining(took_item, need_state)


def _with_feedback_on(state: ServingState, item: str, found: FoundUsers) -> Rows:
    """The indexes in `found` of the users who only saw or disliked the item before training."""
    feedback = state.model.feedback
    row = feedback.items.row(item) if feedback else None
    if feedback is None or row is None:
        return np.empty(0, np.int64)
    events = feedback.events.take(feedback.users.rows_of(found.ids))
    return np.asarray(events.people[events.items == row])
