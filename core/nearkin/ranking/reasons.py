"""Why an item is in a list."""

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.histories import Histories
from nearkin.ranking.current import Askers, Current

_REASONS = 3
_WEAKEST = 0.4  # reason, as a share of the item's strongest
_MOST_PAIRS = 100_000  # of a listed item and one of the history


def reasons(current: Current, asker: Askers, items: Rows) -> list[tuple[str, ...]]:
    """For each item, those of the history whose loss would cost its score the most.

    Of a long history, only the latest items are weighed. A hidden item is never a reason.
    """
    history = (person := asker.people).histories.summed
    events = np.flatnonzero(current.items.shown[history.items])
    if not len(events) or not len(items):
        return [()] * len(items)
    if len(events) > (most := int(np.clip(_MOST_PAIRS // len(items), 200, 2000))):
        ordered = person.histories.in_order()
        lateness = np.zeros(len(history.items), np.int64)
        lateness[np.searchsorted(history.items, ordered.items)] = np.arange(len(ordered.items))
        events = np.sort(events[np.argsort(lateness[events])[-most:]])
    losses = current.score.shares(person, events, items)
    if ranker := current.servable.ranker:
        losses = ranker.inputs.shares(person, events, items, losses)
    return strongest(current, asker.seen, history.items[events], losses)


def strongest(
    current: Current, seen: Histories, causes: Rows, shares: Floats
) -> list[tuple[str, ...]]:
    """For each column of (causes, items) shares, the causes whose shares are large.

    One that only stood in for a new item of `seen` gives way to that item.
    """
    stood = current.stood_in(seen)
    for event in np.flatnonzero(~np.isin(stood, seen.items)):
        causes = np.where(causes == stood[event], seen.items[event], causes)
    shares = shares * current.items.shown[causes, None]
    best = np.argsort(-shares, axis=0, kind="stable")[:_REASONS].T
    named, counts = causes[best], (shares > _WEAKEST * shares.max(0, initial=0)).sum(0).tolist()
    return [tuple(current.items.ids(rows[:n])) for rows, n in zip(named, counts, strict=True)]
