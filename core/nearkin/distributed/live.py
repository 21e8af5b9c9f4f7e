"""Loads the version in service on each process (rank) of a distributed `nearkin recommend`.

Every rank maps the version's files from the store. Only rank 0 reads the event log, for what has
been recorded since training, and sends that to the others, so that all work from the same state.
`ranks.agreed(value)` is that broadcast: it returns rank 0's value on every rank.
"""

from dataclasses import replace

from nearkin.data.updates import EventBlock, Updates, Watermark
from nearkin.errors import InputError
from nearkin.model import Model
from nearkin.placements.placements import Placements
from nearkin.plugin.registry import Registry
from nearkin.ranks import Ranks
from nearkin.store.store import StoredModel
from nearkin.store.with_log import load_current


def load_live(
    stored: StoredModel, registry: Registry, url: str | None, ranks: Ranks
) -> tuple[Model, int]:
    """The live model, with the same updates on every rank, and its version number."""
    version = ranks.agreed(stored.live())
    if ranks.rank:
        model = stored.load(registry, version)
    else:
        model = load_current(stored, registry, url, version)
    assert version is not None
    if ranks.size == 1:
        return model, version
    if len(set(ranks.gather(stored.identity(version)))) > 1:
        raise InputError("The ranks have different stores. Give them one, such as a bucket.")

    # Rebuild rank 0's updates on every rank. They cover the log's entries (numbered writes) from
    # `after` to `until`, a `Watermark`: the log's identity and the last entry read. `items` and
    # `users` are changed attributes, and `merges` are user ids that were joined into one person.
    own = model.updates
    after, until, tables, items = ranks.agreed(
        (own.after, (*own.until,), [b.table for b in own.events], own.items)
    )
    model = replace(model, placements=Placements(ranks.agreed(model.placements.text)))
    deleted = own.deleted.shared(ranks)
    events = tuple(map(EventBlock.of, tables))  # an id's hash differs among processes
    updates = Updates(after, Watermark(*until), events, items, deleted, own.merges.shared(ranks))
    updates = replace(updates, users=ranks.agreed(own.users))
    return replace(model, updates=updates), version
