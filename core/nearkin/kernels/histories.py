"""Compiled kernels that summarize a user's events for the ranker. Events come oldest first.

A "step" is all of a user's events at one moment: a click, or the items of one purchase.
"""

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.kernels.compiling import kernel

_DAY = 86_400.0
# A fade is the factor by which an event's weight falls for each step back.
_FAST_FADE = 0.7
_SLOW_FADE = 0.9
_VISIT = 1800.0  # seconds; an event this long before the last weighs half in the last visit's view
_REPEAT_FADES = (1.0, 0.85, 0.5, 0.0)  # from a plain count, to a count of only the last step
_REPEAT_HALF_LIVES = (7 * _DAY, 30 * _DAY, 120 * _DAY)


@kernel
def history_views(steps_ago: Rows, seconds_ago: Floats, types: Rows, type_count: int) -> Floats:
    """(views, events): ways to weigh the events, each of which sums to 1 or to 0.

    They are: all events alike; fading by steps; the last step; and the last visit, or, where
    `seconds_ago` is empty, the step before the last. Then each type of event has its own.
    """
    views = np.zeros((4 + type_count, len(steps_ago)), np.float32)
    for event in range(len(steps_ago)):
        steps = steps_ago[event]
        views[0, event] = 1
        views[1, event] = _FAST_FADE**steps
        views[2, event] = steps == 0
        if len(seconds_ago):
            views[3, event] = _SLOW_FADE**steps / (1 + seconds_ago[event] / _VISIT)
        else:
            views[3, event] = steps == 1
        if type_count:
            views[4 + types[event], event] = _SLOW_FADE**steps
    for view in views:
        total = 1e-30
        for weight in view:
            total += weight
        for event in range(len(view)):
            view[event] /= total
    return views


@kernel
def last_step(steps_ago: Rows, seconds_ago: Floats) -> tuple[int, float]:
    """The last step's number of events, and the seconds since the step before it, or 0."""
    size = 0
    pause = 0.0
    for event in range(len(steps_ago)):
        size += steps_ago[event] == 0
        if steps_ago[event] == 1 and len(seconds_ago):
            pause = seconds_ago[event]
    return size, pause


@kernel
def repeat_counts(
    history: Rows,
    steps_ago: Rows,
    seconds_ago: Floats,
    has_times: bool,
    types: Rows,
    type_count: int,
    columns: Rows,
    width: int,
) -> Floats:
    """(counts, candidates): how often the user had each, with older events fading at several rates.

    The counts fade by steps; then by time, if there are times; then two count each type of event.
    `columns` has each item's place among the candidates, or -1.
    """
    by_steps = len(_REPEAT_FADES)
    by_time = len(_REPEAT_HALF_LIVES) if has_times else 0
    counts = np.zeros((by_steps + by_time + 2 * type_count, width), np.float32)
    for event in range(len(history)):
        column = columns[history[event]]
        if column < 0:
            continue
        for rate in range(by_steps):
            counts[rate, column] += _REPEAT_FADES[rate] ** steps_ago[event]
        for rate in range(by_time):
            half_lives = seconds_ago[event] / _REPEAT_HALF_LIVES[rate]
            counts[by_steps + rate, column] += 0.5**half_lives
        for rate in range(2 if type_count else 0):
            row = by_steps + by_time + 2 * types[event] + rate
            counts[row, column] += _REPEAT_FADES[rate] ** steps_ago[event]
    return counts


@kernel
def sum_repeats(
    starts: Rows, order: Rows, items: Rows, weights: Floats, times: Floats
) -> tuple[Rows, Rows, Floats, Floats]:
    """Each person's distinct items, with each one's summed weight and latest time.

    `order` sorts the events by person and item. The first result says where each person's items
    begin, as `starts` does for their events.
    """
    new_starts = np.zeros(len(starts), np.int64)
    distinct = np.empty(len(order), items.dtype)
    sums = np.empty(len(order), np.float32)
    latest = np.full(len(times), -np.inf)
    count = 0
    total = 0.0  # in float64, which hides the order of the events from the sum
    for person in range(len(starts) - 1):
        for event in order[starts[person] : starts[person + 1]]:
            if count == new_starts[person] or items[event] != distinct[count - 1]:
                distinct[count] = items[event]
                count += 1
                total = 0.0
            total += weights[event]
            sums[count - 1] = total
            if len(times):
                latest[count - 1] = max(latest[count - 1], times[event])
        new_starts[person + 1] = count
    return new_starts, distinct[:count], sums[:count], latest[:count]
