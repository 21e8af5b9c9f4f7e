"""Cuts users' histories into the windows that SASRec trains on, and groups those into batches.

A window is a run of one user's consecutive events. Windows of about the same length share a batch,
so that it needs hardly any padding.
"""

from collections.abc import Iterator

import numpy as np

from nearkin import Histories, Rows


def batches(
    histories: Histories, events: int, size: int, rng: np.random.Generator
) -> Iterator[Rows]:
    """Training batches of about `size` targets, as (windows, at most `events` + 1) events.

    An event is its place in `histories`. Short windows are padded with -1. Every event but a
    user's first is a target once, that is, it appears once after the first column. The events of
    one moment have no order, so they are shuffled.
    """
    shuffled = np.argsort(histories.step + rng.random(len(histories.items)))
    # Cut each history from its end. Neighbouring windows overlap by one event.
    counts = -(-np.maximum(histories.lengths - 1, 0) // events)
    people = np.arange(len(histories)).repeat(counts)
    before = np.arange(len(people)) - (counts.cumsum() - counts)[people]
    ends = histories.starts[people + 1] - before * events
    starts = np.maximum(ends - events - 1, histories.starts[people])
    # Sort the windows by length, and split them wherever another `size` targets are reached.
    order = np.argsort(ends - starts + rng.random(len(starts)))
    totals = (ends - starts - 1)[order].cumsum()
    groups = np.split(order, np.flatnonzero(np.diff((totals - 1) // size)) + 1)
    for group in rng.permutation(len(groups)):
        yield padded(shuffled, starts[groups[group]], ends[groups[group]])


def padded(items: Rows, starts: Rows, ends: Rows) -> Rows:
    """A row `items[start:end]` for each start and end, filled up with -1 to the longest."""
    places = starts[:, None] + np.arange((ends - starts).max())
    return np.where(places < ends[:, None], items.take(places, mode="clip"), -1)
