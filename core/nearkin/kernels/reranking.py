"""Compiled loops that compute the reranker's features for a list that a caller supplies.

Each kernel fills its own rows of one (features, candidates) array, which starts as zeros. A version
stores its weights by row number, so no row may move. A "touch" is one of the user's earlier events
on an item of the list.
"""

import math

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.kernels.compiling import Out, inlined, kernel

# The rows that have a weight before anything has been learned.
LOG_POSITION = 0
TASTE = 1
MAY_RETURN = 2
MAY_RETURN_NOW = 3

_IS_TOUCHED = 4
_IS_LAST_STEP = 5
_RECENCY = 6
_STEPS_AGO = 7
_AGE = 8
_SECONDS_AGO = 9
_EVENTS = 10
_LOOK = 11
_IS_FIRST = 12
_DEPTH = 13
_LENGTH = 14
_FIRST_OF_ANCHOR = 15

LIST_ROWS = 28
ROWS_A_TYPE = 2
ROWS_A_VALUE = 10

_SAME_VISIT = 3600.0  # seconds
_LONGEST_LOOK = 120.0  # seconds; after that, someone has probably turned away
_LEAST_SPREAD = 0.15  # of the distance from the mean score to the highest
_FARTHEST = 4.0  # deviations


@kernel
def find_touches(
    listed: Rows, items: Rows, steps_ago: Rows, seconds_ago: Floats, most: int
) -> tuple[Rows, Rows, Floats]:
    """Find the user's latest events on the listed items, `most` at most, oldest first.

    Returns each event's index in the history `items`, its item's position in `listed`, and the
    seconds from the event to the user's next step.
    """
    mask = 63
    while mask < 4 * len(listed):
        mask = 2 * mask + 1
    slots = np.full(mask + 1, -1, np.int64)  # a hash table of positions
    for position in range(len(listed)):
        slots[_slot(slots, listed, listed[position])] = position

    events = np.empty(most, np.int64)
    positions = np.empty(most, np.int64)
    seconds_spent = np.empty(most, np.float64)
    first = most
    next_step = 0.0
    for event in range(len(items) - 1, -1, -1):
        if event + 1 < len(items) and steps_ago[event] != steps_ago[event + 1]:
            next_step = seconds_ago[event + 1]
        position = slots[_slot(slots, listed, items[event])]
        if position >= 0 and first:
            first -= 1
            events[first] = event
            positions[first] = position
            is_repeat = event + 1 < len(items) and items[event] == items[event + 1]
            is_counted = is_repeat and steps_ago[event] == steps_ago[event + 1]
            seconds_spent[first] = 0.0 if is_counted else seconds_ago[event] - next_step
    return events[first:], positions[first:], seconds_spent[first:]


@inlined
def _slot(slots: Rows, listed: Rows, item: int) -> int:
    """The hash table's slot that holds `item`, or else the empty slot where it would go."""
    mask = len(slots) - 1
    slot = (item * 40503 >> 4) & mask
    while slots[slot] >= 0 and listed[slots[slot]] != item:
        slot = (slot + 1) & mask
    return slot


@kernel
def standard_scores(scores: Floats, trust: Floats) -> Floats:
    """Standardize the first `len(trust)` scores, weighted and then shrunk by their `trust`.

    Any further scores only show how high a score can be. Scores that differ little compared with
    that height are not blown up to a unit spread.
    """
    total = 0.0
    mean = 0.0
    for place in range(len(trust)):
        total += trust[place]
        mean += trust[place] * scores[place]
    mean /= total
    variance = 0.0
    for place in range(len(trust)):
        variance += trust[place] * (scores[place] - mean) ** 2 / total
    height = 0.0
    for score in scores:
        height = max(height, score - mean)
    spread = math.sqrt(variance + (_LEAST_SPREAD * height) ** 2) + 1e-5 * abs(mean) + 1e-20
    standard = np.empty(len(trust), np.float32)
    for place in range(len(trust)):
        standard[place] = trust[place] * _clipped((scores[place] - mean) / spread)
    return standard


@kernel
def touch_features(
    positions: Rows,
    steps_ago: Rows,
    seconds_ago: Floats,
    seconds_spent: Floats,
    are_spent: Mask,
    types: Rows,
    idle_seconds: float,
    features: Out[Floats],
) -> None:
    """Fill the rows that describe the user's earlier events on each item itself.

    The input arrays are the columns of `Touches`.
    """
    touched = 0
    for touch in range(len(positions) - 1, -1, -1):
        own = features[:, positions[touch]]
        type_row = LIST_ROWS + ROWS_A_TYPE * types[touch]
        own[_EVENTS] += 1
        own[_LOOK] += min(seconds_spent[touch], _LONGEST_LOOK)
        if types[touch] >= 0:
            own[type_row] = 1
        if not own[_IS_TOUCHED]:  # this is the item's latest event
            touched += 1
            age = seconds_ago[touch] + idle_seconds
            own[MAY_RETURN] = 1
            own[MAY_RETURN_NOW] = 1 / (touched * (1 + age / _SAME_VISIT))
            own[_IS_TOUCHED] = 1
            own[_IS_LAST_STEP] = steps_ago[touch] == 0
            own[_RECENCY] = 1 / touched
            own[_STEPS_AGO] = math.log1p(steps_ago[touch])
            own[_AGE] = math.log1p(age)
            own[_SECONDS_AGO] = math.log1p(seconds_ago[touch])
            if types[touch] >= 0:
                own[type_row + 1] = 1 / touched
        if are_spent[touch]:
            own[MAY_RETURN] = 0
            own[MAY_RETURN_NOW] = 0
    for position in features[_IS_TOUCHED].nonzero()[0]:
        features[_EVENTS, position] = math.log(features[_EVENTS, position])
        features[_LOOK, position] = math.log1p(features[_LOOK, position])


@kernel
def position_features(
    touched: Rows, steps_ago: Rows, seconds_ago: Floats, idle_seconds: float, features: Out[Floats]
) -> None:
    """Fill the rows for each item's position in the list, and for its distance from the anchor.

    The anchor is the listed item that the user touched last. People read on from where they were,
    for as long as they have not turned to something else.
    """
    length = features.shape[1]
    for position in range(length):
        features[LOG_POSITION, position] = math.log1p(position)
        features[_IS_FIRST, position] = position == 0
        features[_DEPTH, position] = position / length
        features[_LENGTH, position] = math.log(length)
    if not len(touched):
        return
    anchor = touched[-1]
    furthest = touched.max()
    log_touched = math.log(features[_IS_TOUCHED].sum())
    freshness = 1 / (1 + steps_ago[-1]) / (1 + (seconds_ago[-1] + idle_seconds) / _SAME_VISIT)
    for position in range(length):
        own = features[_FIRST_OF_ANCHOR:LIST_ROWS, position]
        distance = position - anchor
        own[0] = 1
        own[1] = features[LOG_POSITION, position]
        own[2] = freshness * own[1]
        own[3] = freshness * (position == 0)
        own[4] = freshness * math.log1p(abs(distance))
        own[5] = freshness * (distance > 0)
        own[6] = freshness / distance if distance > 0 else 0
        own[7] = freshness / -distance if distance < 0 else 0
        own[8] = position > furthest
        own[9] = log_touched
        own[10] = log_touched * (distance == 0)
        own[11] = math.log1p(idle_seconds) * (distance == 0)
        own[12] = math.log1p(anchor) * (distance == 0)


@kernel
def value_features(values: Floats, order: Rows, touched: Rows, features: Out[Floats]) -> None:
    """Fill the `ROWS_A_VALUE` rows for one value that the caller gives per item, such as price.

    `order` sorts the values, with the missing ones (NaN) last.
    """
    logs = np.empty(len(values))
    for position, value in enumerate(values):
        logs[position] = math.copysign(math.log1p(abs(value)), value)
        features[0, position] = math.isnan(value)
    given = order[: len(values) - int(features[0].sum())]
    if not len(given):
        return
    _centred_ranks(values, given, features[1])
    mean = _mean(logs, given)
    variance = 0.0
    for position in given:
        variance += (logs[position] - mean) ** 2 / len(given)
    spread = math.sqrt(variance) + 1e-9
    of_anchor = _mean(logs, touched[-1:])
    of_touched = _mean(logs, touched)

    least = math.inf
    most = -math.inf
    for position, own in enumerate(logs):
        if math.isnan(own):
            continue
        features[2, position] = own - mean
        features[3, position] = _clipped((own - mean) / spread)
        features[4, position] = own
        # Whether the value is lower, or higher, than all that come earlier in the list.
        features[5, position] = position > 0 and own < least
        features[6, position] = position > 0 and own > most
        least = min(least, own)
        most = max(most, own)
        if not math.isnan(of_anchor):
            features[7, position] = own - of_anchor
        if not math.isnan(of_touched):
            features[8, position] = own - of_touched
            features[9, position] = abs(own - of_touched)


@inlined
def _centred_ranks(values: Floats, order: Rows, ranks: Floats) -> None:
    """Write each value's rank, scaled to -0.5..0.5. Equal values share their mean rank."""
    first = 0
    for rank in range(len(order)):
        if rank + 1 == len(order) or values[order[rank + 1]] != values[order[rank]]:
            for equal in range(first, rank + 1):
                ranks[order[equal]] = (first + rank + 1) / (2 * len(order)) - 0.5
            first = rank + 1


@inlined
def _mean(values: Floats, positions: Rows) -> float:
    """The mean of the values at `positions`, ignoring NaN. NaN if there is no other value."""
    total = 0.0
    count = 0
    for position in positions:
        if not math.isnan(values[position]):
            total += values[position]
            count += 1
    return total / count if count else math.nan


@inlined
def _clipped(deviations: float) -> float:
    return min(max(deviations, -_FARTHEST), _FARTHEST)
