"""Lists a model's versions with the status of each: live, replaced, refused and so on."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from nearkin.errors import NotFoundError, StoreError
from nearkin.manifest import Manifest
from nearkin.store.store import StoredModel


class State(StrEnum):
    LIVE = "live"
    REPLACED = "replaced"
    ROLLED_BACK = "rolled back"
    REFUSED = "refused"  # by the gate
    STORED = "stored"  # by a job that ended before it could promote
    UNREADABLE = "unreadable"


@dataclass(frozen=True)
class Listed:
    version: int
    state: State
    manifest: Manifest | None
    reasons: tuple[str, ...]  # the gate's objections, or why it is unreadable


def list_versions(stored: StoredModel) -> Iterator[Listed]:
    """The model's versions, oldest first. An unreadable one is listed too, and raises nothing."""
    states: dict[int | None, State] = {}
    for promotion in stored.promotions():
        states[promotion.replaced] = State.ROLLED_BACK if promotion.rollback else State.REPLACED
    states[stored.live()] = State.LIVE
    for version in stored.versions():
        try:
            manifest = stored.manifest(version)
        except NotFoundError:  # pruned just now
            continue
        except StoreError as error:
            yield Listed(version, State.UNREADABLE, None, (str(error),))
        else:
            never_live = State.REFUSED if manifest.objections else State.STORED
            yield Listed(version, states.get(version, never_live), manifest, manifest.objections)
