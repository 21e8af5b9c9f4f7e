"""Reads one user's record for a caller, and checks a caller's changes to users.

A record is what the model knows of a user: their attributes, their history, and the other ids that
were merged into theirs. A change is an upsert of a user's attributes.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from nearkin.data.updates import UserChange
from nearkin.errors import NotFoundError
from nearkin.events.checks import check_kinds
from nearkin.pipeline.recommender import Recommender
from nearkin.trained.model import TrainedModel

_LONGEST_HISTORY = 1000  # items in a record


class UserRecord(NamedTuple):
    attributes: dict[str, Any]
    history: list[str]  # the latest first
    id: str  # the id into which the requested id was merged, or else the requested id
    merged_ids: list[str]


def user_record(recommender: Recommender, user: str) -> UserRecord:
    """The user's attributes, history and merged ids. `NotFoundError` if nothing is known."""
    [user] = recommender.id_normalizer.users([user])
    attributes = recommender.state.user_attributes
    history = recommender.history(user)[:_LONGEST_HISTORY]
    owner, *merged_ids = recommender.state.updates.merges.ids_of(user)
    is_known = history or merged_ids or user in attributes or _has_feedback(recommender, user)
    if not is_known:
        raise NotFoundError(f"The model does not know the user {user!r}. Check their id.")
    return UserRecord(attributes.values(user), history, owner, merged_ids)


def _has_feedback(recommender: Recommender, user: str) -> bool:
    """Whether the user has only seen some item, or has disliked one."""
    state = recommender.state.user_state(user)
    return len(state.passed) > 0 or len(state.disliked) > 0


def checked_user_changes(changes: Sequence[UserChange], model: TrainedModel) -> list[UserChange]:
    """Check the changes, and normalize ids and values as the log and the users table were."""
    read = [model.user_table.as_read(change) for change in changes]
    check_kinds(read, model.user_table)
    return [replace(change, user=model.graph.users.spelled(change.user)) for change in read]
