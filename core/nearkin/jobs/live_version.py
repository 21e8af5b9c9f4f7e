"""Loads the live version for a job to compare with, even if it is partly damaged."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from nearkin.data.vocabulary import Vocabulary
from nearkin.errors import StoreError
from nearkin.events.log import EventLog
from nearkin.manifest import Manifest
from nearkin.model import Model
from nearkin.plugin.registry import Registry
from nearkin.store.store import StoredModel
from nearkin.store.version import NewerFormatError


@dataclass(frozen=True)
class LiveVersion:
    version: int
    manifest: Manifest | None  # None if the manifest is damaged
    model: Model | None  # None if it cannot be loaded, as when a file is damaged
    problem: str = ""  # why it has no model
    # Its users who were deleted, or merged into others, after it was trained.
    deleted: Vocabulary = field(default_factory=lambda: Vocabulary.encode([])[0])


def read_live(
    stored: StoredModel, registry: Registry, events: EventLog | None = None
) -> LiveVersion | None:
    """The live version, or None if the model has none yet.

    Damage is no error, since a new version is its remedy. An outage is an error: the version may be
    sound, and nothing may replace it unchecked.
    """
    version = stored.live()
    if version is None:
        return None
    manifest = None
    try:
        manifest = stored.manifest(version)
        if manifest.index not in registry.indexes.offers:
            problem = f"Version {version} needs the index {manifest.index}, which is missing."
            return LiveVersion(version, manifest, None, problem)
        model = stored.load(registry, version)
    except NewerFormatError:
        raise
    except StoreError as error:
        return LiveVersion(version, manifest, None, str(error))
    users = model.trained.graph.users
    gone: list[str] = []
    if events:
        gone += events.deleted_among(_lazily(users), after=manifest.mark)
        gone += events.merged_among(_lazily(users), after=manifest.mark)
    return LiveVersion(version, manifest, model, deleted=Vocabulary.encode(gone)[0])


def _lazily(users: Vocabulary) -> Iterator[str]:
    """Millions of ids become Python strings only if someone was deleted or merged."""
    yield from users
