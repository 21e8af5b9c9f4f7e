"""Checks a model's stored versions for a reason to skip a new job, or to hold back its result.

A scheduled job need not train again on unchanged data. Nor may it undo a rollback, by promoting a
copy of the version that someone has just taken out of service. Both checks compare the digests in
the versions' manifests: `sources` covers the exported data and the settings, and `inputs` covers
those and what the event log added.
"""

from itertools import takewhile

from nearkin.events.log import EventLog
from nearkin.store.listing import Listed, State, list_versions
from nearkin.store.store import StoredModel


def rollback_hold(stored: StoredModel, sources: str, inputs: str) -> int | None:
    """The rolled-back version that was made from this export and these settings, if any.

    Its rollback blocks new versions until the export or the settings change, or a version is
    promoted. Recorded events are no such change. A run with the live version's own `inputs` makes
    that version again, and is not blocked.
    """
    rollbacks = takewhile(lambda promotion: promotion.rollback, reversed(stored.promotions()))
    held_by = [rollback.replaced for rollback in rollbacks if rollback.sources == sources]
    if not held_by or not sources:
        return None
    if any(listed.state is State.LIVE for listed in _made_from(inputs, stored)):
        return None
    return held_by[0]


def earlier_result(
    stored: StoredModel, events: EventLog, sources: str, inputs: str
) -> Listed | None:
    """A stored version that makes this run needless, unless a user was deleted after it."""
    held_by = rollback_hold(stored, sources, inputs)
    # Under a rollback's hold, a new version would be refused just as the last held one was.
    candidates = _made_from(inputs, stored) if held_by is None else _held(held_by, stored)[-1:]
    for listed in candidates:
        if listed.manifest is not None and not events.since(listed.manifest.mark).deleted:
            return listed
    return None


def _held(rolled_back: int, stored: StoredModel) -> list[Listed]:
    """The rolled-back version, and the versions that were refused because of its rollback."""

    def is_held(listed: Listed) -> bool:
        review = listed.manifest.review if listed.manifest else None
        return rolled_back in (listed.version, review.held_by if review else None)

    return list(filter(is_held, list_versions(stored)))


def _made_from(inputs: str, stored: StoredModel) -> list[Listed]:
    """The live version, the last that passed and the newest, if made from these inputs."""
    versions = list(list_versions(stored))
    live = [one for one in versions if one.state is State.LIVE]
    passed = [one for one in versions if one.state not in (State.REFUSED, State.STORED)]

    def is_match(listed: Listed) -> bool:
        is_finished = listed.state is not State.STORED  # or its job ended before the promotion
        return is_finished and listed.manifest is not None and listed.manifest.inputs == inputs

    return list(filter(is_match, [*live, *passed[-1:], *versions[-1:]]))
