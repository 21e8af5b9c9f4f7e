"""What a model's stored versions mean for a new run: a reason to skip it, or to hold it back."""

from dataclasses import dataclass
from itertools import takewhile

from nearkin.events.log import EventLog
from nearkin.store.listing import Listed, State, list_versions
from nearkin.store.store import StoredModel


@dataclass(frozen=True)
class Hold:
    """A rollback that still holds against a run's export and settings."""

    rolled_back: int  # the version that was taken out of service
    latest: Listed  # that version, or a later one that was refused because of it


def rollback_hold(stored: StoredModel, sources: str, inputs: str) -> Hold | None:
    """A rollback holds until the export or the settings change, or a version is promoted.

    Recorded events are no such change. A run with the live version's own `inputs` makes that
    version again, and is not held.
    """
    rollbacks = takewhile(lambda promotion: promotion.rollback, reversed(stored.promotions()))
    rolled_back = {promotion.replaced for promotion in rollbacks}
    if not rolled_back or not sources:
        return None
    hold = None
    for listed in list_versions(stored):
        manifest = listed.manifest
        if manifest is None or manifest.sources != sources:
            continue
        if listed.state is State.LIVE and manifest.inputs == inputs:
            return None
        # A refused version carries the hold on, once the one that was rolled back is pruned.
        held_by = manifest.review.held_by if manifest.review else None
        if listed.version in rolled_back:
            hold = Hold(listed.version, listed)
        elif held_by is not None and held_by in rolled_back:
            hold = Hold(held_by, listed)
    return hold


def earlier_result(
    stored: StoredModel, events: EventLog, sources: str, inputs: str
) -> Listed | None:
    """The version that makes this run needless. After a deletion there is none."""
    hold = rollback_hold(stored, sources, inputs)
    candidates = [hold.latest] if hold else _made_from(inputs, stored)
    for listed in candidates:
        if listed.manifest is not None and not events.since(listed.manifest.mark).deleted:
            return listed
    return None


def _made_from(inputs: str, stored: StoredModel) -> list[Listed]:
    """The live version, the last that passed and the newest, if made from these inputs."""
    listed = list(list_versions(stored))
    live = [one for one in listed if one.state is State.LIVE]
    passed = [one for one in listed if one.state not in (State.REFUSED, State.STORED)]
    return [
        one
        for one in (*live, *passed[-1:], *listed[-1:])
        if one.manifest and one.manifest.inputs == inputs and one.state is not State.STORED
    ]
