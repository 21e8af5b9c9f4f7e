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
LOG_POSITION = 0  # in the caller's order
TASTE = 1  # the method's score, standardized
MAY_RETURN = 2  # the user has touched the item, and may still want it
MAY_RETURN_NOW = 3  # the same, but smaller the longer ago that was

# The rows about an item's touches. Times are those of the latest one. Counts and times are logs.
_IS_TOUCHED = 4
_IS_LAST_STEP = 5
_RECENCY = 6  # 1 for the item that was touched last, 1/2 for the one before, and so on
_STEPS_AGO = 7
_AGE = 8  # seconds before now
_SECONDS_AGO = 9  # seconds before the user's last event
_EVENTS = 10
_DWELL = 11  # seconds spent on the item

# The rows about an item's position.
_IS_FIRST = 12
_DEPTH = 13  # as a share of the list's length
_LENGTH = 14

# The rows about the anchor, which is the listed item that the user touched last. They are 0 without
# one. A "fresh" row shrinks with the steps and the time since that touch.
_HAS_ANCHOR = 15
_ANCHORED_LOG_POSITION = 16
_FRESH_LOG_POSITION = 17
_FRESH_IS_FIRST = 18
_FRESH_DISTANCE = 19
_FRESH_IS_AFTER = 20
_FRESH_NEARNESS_AFTER = 21
_FRESH_NEARNESS_BEFORE = 22
_IS_PAST_TOUCHED = 23  # the item comes after every touched item
_TOUCHED_ITEMS = 24
_ANCHOR_TOUCHED_ITEMS = 25  # this row and the next two are 0 for all items but the anchor
_ANCHOR_IDLE = 26
_ANCHOR_POSITION = 27

LIST_ROWS = 28  # how many rows every list has

# Each event type has two more rows: whether the item has a touch of that type, and the item's
# recency if its latest touch is of that type.
ROWS_PER_TYPE = 2

# Each value that the caller sends has these rows, counted from its first. They compare its logs.
_IS_MISSING = 0
VALUE_RANK = 1
_OVER_MEAN = 2
_STANDARDIZED = 3
_LOG_VALUE = 4
_IS_LOWEST_YET = 5  # lower than the values of all earlier items in the list
_IS_HIGHEST_YET = 6
_OVER_ANCHOR = 7
_OVER_TOUCHED = 8  # over the mean of the touched items
_DISTANCE_FROM_TOUCHED = 9
ROWS_PER_VALUE = 10

_HALF_FRESH = 3600.0  # seconds after which an event counts half as much
_LONGEST_DWELL = 120.0  # seconds; after that, someone has probably turned away
_LEAST_SPREAD = 0.15  # of the distance from the mean score to the highest
_MOST_DEVIATIONS = 4.0  # a standardized number is clipped to this
_FEWEST_SLOTS = 64  # of the hash table of a list's items
_HASH_MULTIPLIER = 40503  # 2**16 over the golden ratio, as in Knuth's multiplicative hashing


@kernel
def find_touches(
    listed: Rows, items: Rows, steps_ago: Rows, seconds_ago: Floats, most: int
) -> tuple[Rows, Rows, Floats]:
    """Find the user's latest events on the listed items, `most` at most, oldest first.

    Returns each event's index in the history `items`, its item's position in `listed`, and the
    seconds from the event to the user's next step.
    """
    size = _FEWEST_SLOTS
    while size <= 4 * len(listed):
        size *= 2
    slots = np.full(size, -1, np.int64)  # a hash table of positions
    for position in range(len(listed)):
        slots[_slot(slots, listed, listed[position])] = position

    events = np.empty(most, np.int64)
    positions = np.empty(most, np.int64)
    seconds_spent = np.empty(most, np.float64)
    first = most  # the history is read backwards, so the results are filled from their end
    next_step_ago = 0.0  # seconds
    for event in range(len(items) - 1, -1, -1):
        has_next = event + 1 < len(items)
        shares_step = has_next and steps_ago[event] == steps_ago[event + 1]
        if has_next and not shares_step:
            next_step_ago = seconds_ago[event + 1]
        position = slots[_slot(slots, listed, items[event])]
        if position >= 0 and first:
            first -= 1
            events[first] = event
            positions[first] = position
            is_duplicate = shares_step and items[event] == items[event + 1]  # its time counts once
            seconds_spent[first] = 0.0 if is_duplicate else seconds_ago[event] - next_step_ago
    return events[first:], positions[first:], seconds_spent[first:]


@inlined
def _slot(slots: Rows, listed: Rows, item: int) -> int:
    """The hash table's slot that holds `item`, or else the empty slot where it would go."""
    mask = len(slots) - 1
    slot = ((item * _HASH_MULTIPLIER) >> 4) & mask
    while slots[slot] >= 0 and listed[slots[slot]] != item:
        slot = (slot + 1) & mask
    return slot


@kernel
def standard_scores(scores: Floats, confidence: Floats) -> Floats:
    """Standardize the first `len(confidence)` scores, weighted and shrunk by their `confidence`.

    Any further scores only show how high a score can be. Scores that differ little compared with
    that height are not blown up to a unit spread.
    """
    total = 0.0
    mean = 0.0
    for place in range(len(confidence)):
        total += confidence[place]
        mean += confidence[place] * scores[place]
    mean /= total
    variance = 0.0
    for place in range(len(confidence)):
        variance += confidence[place] * (scores[place] - mean) ** 2 / total
    height = 0.0
    for score in scores:
        height = max(height, score - mean)
    rounding_error = 1e-5 * abs(mean) + 1e-20
    spread = math.sqrt(variance + (_LEAST_SPREAD * height) ** 2) + rounding_error
    standard = np.empty(len(confidence), np.float32)
    for place in range(len(confidence)):
        standard[place] = confidence[place] * _clipped((scores[place] - mean) / spread)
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

    The input arrays are the columns of `Touches`. A type of -1 is one that has no rows.
    """
    touched = 0  # how many distinct items, counted from the latest touch backwards
    for touch in range(len(positions) - 1, -1, -1):
        own = features[:, positions[touch]]
        type_row = LIST_ROWS + ROWS_PER_TYPE * types[touch]
        own[_EVENTS] += 1
        own[_DWELL] += min(seconds_spent[touch], _LONGEST_DWELL)
        if types[touch] >= 0:
            own[type_row] = 1
        if not own[_IS_TOUCHED]:  # this is the item's latest event
            touched += 1
            age = seconds_ago[touch] + idle_seconds
            own[MAY_RETURN] = 1
            own[MAY_RETURN_NOW] = 1 / (touched * (1 + age / _HALF_FRESH))
            own[_IS_TOUCHED] = 1
            own[_IS_LAST_STEP] = steps_ago[touch] == 0
            own[_RECENCY] = 1 / touched
            own[_STEPS_AGO] = math.log1p(steps_ago[touch])
            own[_AGE] = math.log1p(age)
            own[_SECONDS_AGO] = math.log1p(seconds_ago[touch])
            if types[touch] >= 0:
                own[type_row + 1] = 1 / touched
        if are_spent[touch]:  # the user has the item, and will not want it again
            own[MAY_RETURN] = 0
            own[MAY_RETURN_NOW] = 0
    for position in features[_IS_TOUCHED].nonzero()[0]:
        features[_EVENTS, position] = math.log(features[_EVENTS, position])
        features[_DWELL, position] = math.log1p(features[_DWELL, position])


@kernel
def position_features(
    touched: Rows, steps_ago: Rows, seconds_ago: Floats, idle_seconds: float, features: Out[Floats]
) -> None:
    """Fill the rows for each item's position in the list, and for its distance from the anchor.

    People read on from where they were, for as long as they have not turned to something else.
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
    anchor_age = seconds_ago[-1] + idle_seconds
    freshness = 1 / (1 + steps_ago[-1]) / (1 + anchor_age / _HALF_FRESH)
    for position in range(length):
        own = features[:, position]
        distance = position - anchor
        own[_HAS_ANCHOR] = 1
        own[_ANCHORED_LOG_POSITION] = own[LOG_POSITION]
        own[_FRESH_LOG_POSITION] = freshness * own[LOG_POSITION]
        own[_FRESH_IS_FIRST] = freshness * (position == 0)
        own[_FRESH_DISTANCE] = freshness * math.log1p(abs(distance))
        own[_FRESH_IS_AFTER] = freshness * (distance > 0)
        own[_FRESH_NEARNESS_AFTER] = freshness / distance if distance > 0 else 0
        own[_FRESH_NEARNESS_BEFORE] = freshness / -distance if distance < 0 else 0
        own[_IS_PAST_TOUCHED] = position > furthest
        own[_TOUCHED_ITEMS] = log_touched
    features[_ANCHOR_TOUCHED_ITEMS, anchor] = log_touched
    features[_ANCHOR_IDLE, anchor] = math.log1p(idle_seconds)
    features[_ANCHOR_POSITION, anchor] = math.log1p(anchor)


@kernel
def value_features(values: Floats, order: Rows, touched: Rows, features: Out[Floats]) -> None:
    """Fill the `ROWS_PER_VALUE` rows for one value that the caller gives per item, such as price.

    `order` sorts the values, with the missing ones (NaN) last.
    """
    logs = np.empty(len(values))
    for position, value in enumerate(values):
        logs[position] = math.copysign(math.log1p(abs(value)), value)
        features[_IS_MISSING, position] = math.isnan(value)
    missing = int(features[_IS_MISSING].sum())
    given = order[: len(values) - missing]
    if not len(given):
        return
    _centred_ranks(values, given, features[VALUE_RANK])
    mean = _mean(logs, given)
    variance = 0.0
    for position in given:
        variance += (logs[position] - mean) ** 2 / len(given)
    spread = math.sqrt(variance) + 1e-9
    anchor_log = _mean(logs, touched[-1:])
    touched_mean = _mean(logs, touched)

    least = math.inf
    most = -math.inf
    for position, own in enumerate(logs):
        if math.isnan(own):
            continue
        features[_OVER_MEAN, position] = own - mean
        features[_STANDARDIZED, position] = _clipped((own - mean) / spread)
        features[_LOG_VALUE, position] = own
        features[_IS_LOWEST_YET, position] = position > 0 and own < least
        features[_IS_HIGHEST_YET, position] = position > 0 and own > most
        least = min(least, own)
        most = max(most, own)
        if not math.isnan(anchor_log):
            features[_OVER_ANCHOR, position] = own - anchor_log
        if not math.isnan(touched_mean):
            features[_OVER_TOUCHED, position] = own - touched_mean
            features[_DISTANCE_FROM_TOUCHED, position] = abs(own - touched_mean)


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
    return min(max(deviations, -_MOST_DEVIATIONS), _MOST_DEVIATIONS)
