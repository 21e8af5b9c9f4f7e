"""Removes from a store whatever still holds a user who was deleted from the event log.

A version never changes, so one that was trained on the user has to go whole. Checkpoints, uploads
and records of jobs go too. A version that is in use, such as the live one, is spared and reported.
`nearkin prune --deleted-users` does this at once, and jobs do it after a grace period.
"""

import json
import logging
import math
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace

from nearkin.data.deletions import Deletions
from nearkin.data.updates import START, Watermark
from nearkin.errors import NearkinError, StoreError, UnavailableError
from nearkin.events.log import EventLog
from nearkin.model import Model
from nearkin.plugin.registry import Registry
from nearkin.store.folders import remove_path
from nearkin.store.listing import Listed, list_versions
from nearkin.store.state import ModelState
from nearkin.store.storage import JOB_RECORDS
from nearkin.store.store import StoredModel
from nearkin.store.version import NewerFormatError

DAYS_OF_GRACE = 30  # after a deletion, until a job erases the user without being asked
_SECONDS_UNTIL_ABANDONED = 60  # the record of a job that is under way is rewritten every second
_UNDER_WAY = "STATE_QUEUED", "STATE_RUNNING"

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Erasure:
    removed: list[int]  # versions
    spared: list[str]  # a sentence for each version that still holds a deleted user
    uploads: int  # how many were removed


def erase_deleted_users(
    stored: StoredModel, log: EventLog, registry: Registry, before: float = math.inf
) -> Erasure:
    """Erase the users who were deleted before the time `before`.

    The caller must hold `turn_to_train`. Calling again after a failure finishes the erasure.
    """
    if not _deletions_before(log, START, before):
        return Erasure([], [], 0)
    holding = [
        listed.version
        for listed in list_versions(stored)
        if _may_hold_a_deleted_user(stored, listed, log, registry, before)
    ]
    state = stored.change(lambda state: _without_versions(state, holding))
    stored.storage.clear_leftovers(stored.name)
    with stored.storage.writing_locally():
        remove_path(stored.folder / "checkpoints")
    _remove_job_records(stored, before)
    uploads = _remove_uploads(stored, before)
    log.database.sweep(before)
    reasons = state.spared()
    return Erasure(
        removed=[version for version in holding if version not in state.versions],
        spared=[
            f"Version {version} still holds a deleted user. It is spared, as {reasons[version]}."
            for version in holding
            if version in state.versions
        ],
        uploads=uploads,
    )


def erase_overdue_users(stored: StoredModel, log: EventLog, registry: Registry) -> None:
    """Erase the users whose grace period is over, as each job does.

    Until then, a rollback may still need a version that holds the user.
    """
    erasure = erase_deleted_users(stored, log, registry, time.time() - DAYS_OF_GRACE * 86_400)
    for sentence in erasure.spared:
        _log.warning("%s", sentence)


def _deletions_before(log: EventLog, after: Watermark, before: float) -> Deletions:
    deletions = log.deletions_since(after).rows
    return Deletions(tuple(deletion for deletion in deletions if deletion.time < before))


def _may_hold_a_deleted_user(
    stored: StoredModel, listed: Listed, log: EventLog, registry: Registry, before: float
) -> bool:
    """A version that is older than a deletion and does not load is taken to hold the user."""
    deleted = _deletions_before(log, listed.manifest.mark if listed.manifest else START, before)
    if not deleted:
        return False
    try:
        model = stored.load(registry, listed.version)
    except (NewerFormatError, UnavailableError):
        raise
    except NearkinError:
        return True
    return any(user in deleted for user in _users_in(model))


def _users_in(model: Model) -> Iterator[str]:
    """Every id of a user that a version stores."""
    yield from model.trained.graph.users
    yield from model.trained.user_table.items
    if model.trained.feedback is not None:
        yield from model.trained.feedback.users


def _without_versions(state: ModelState, versions: list[int]) -> ModelState:
    """The state without these versions, unless they are spared, and with a new erasure id.

    The new id makes other machines remove their checkpoints.
    """
    if state.damage:
        raise StoreError(state.damage)
    dropped = set(versions) - state.spared().keys()
    return replace(
        state,
        versions={n: name for n, name in state.versions.items() if n not in dropped},
        last_number=max(state.last_number, state.newest),
        erasure=uuid.uuid4().hex,
    )


def _remove_job_records(stored: StoredModel, before: float) -> None:
    """Remove the model's records of finished jobs, since a job's error can quote its data."""
    storage = stored.storage
    due = []
    for key, written in storage.times(JOB_RECORDS).items():
        if written >= before or not key.endswith(".json"):
            continue
        record = _parsed_record(storage.read(key))
        is_fresh = time.time() - written < _SECONDS_UNTIL_ABANDONED
        is_under_way = is_fresh and record.get("state") in _UNDER_WAY
        if record.get("model", stored.name) == stored.name and not is_under_way:
            due.append(key)
    storage.remove(due)


def _parsed_record(content: bytes | None) -> dict[str, object]:
    try:
        return dict(json.loads(content or b""))
    except (TypeError, ValueError):
        return {}


def _remove_uploads(stored: StoredModel, before: float) -> int:
    """Remove all older uploads, since an upload belongs to no model and may name any user."""
    storage = stored.storage
    due = [key for key, written in storage.times(storage.uploads).items() if written < before]
    storage.remove(due)
    return len(due)
