"""Compiled kernels of the live counters: item counts and pairs, updated in O(1) per event.

`record_events` writes the counters, and the kernels after it read them. They share this file
because they share helpers, and numba's cache watches only a kernel's own file.

Items and users each have a set-associative table with a fixed number of slots. A key has `WAYS`
slots to choose from, and evicts the least recently used. A slot points to a record. Records before
a table's `FROZEN` mark belong to an earlier snapshot, so they are copied on write.

Counts decay with the number of later events, not with time. So a pause ages nothing, and no event's
date can wipe the counters. A count is decayed only when it is next written or read.

An item keeps two kinds of pair. Its *successors* are the items that users took soon after it, and
its *companions* are those that they took near it, in either order.

A user's *burst* is the number of their events within about an hour. The larger it is, the less each
event weighs. A user who floods the log counts for nothing, and their last events are retracted.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Mask, Rows
from nearkin.kernels.compiling import Out, inlined, kernel

Records: TypeAlias = NDArray[Any]

# In events. Each is four times the one before, as `_at_next_half_life` needs.
# A "horizon" is an index into these, or into the half-lives of the sales.
HALF_LIVES = tuple(12.5 * 4**step for step in range(7))
CONTEXT_HALF_LIFE = 4000.0
_HALF_LIFE_COUNT = len(HALF_LIVES)

# The sizes of the records' fields.
CONTEXTS = 64  # counts of an item: one of all events, and one for each of the commonest values
SALES = 3  # half-lives of the goal's events, which each version fits for itself
REMEMBERED = 25  # how many items are kept for a user; another event on one of them does not count
LATEST = 512  # events whose items are kept in a ring
WAYS = 4
_SUCCESSORS = 32
_COMPANIONS = 48

# Which of a user's items are paired.
PAIRED = 8  # how many of a user's earlier items become companions of their next
_PREDECESSORS = 3  # how many of a user's earlier items get their next item as a successor
_VISIT_GAP = 1800.0  # seconds; an item that comes after a longer pause is no successor

# The clock, which no single user's wrong date can move.
_WITNESSES = 16  # the clock follows the times of this many latest users
QUORUM = 6  # and advances only to a time that this many of them have reached
_LATE = 86_400.0  # seconds; an event that is further behind the clock counts for nothing here

# How much one user's events weigh.
_USUAL_BURST = 4.0  # events; a busier user counts less for each
_LARGEST_BURST = 24.0  # a user busier than this counts not at all, nor do their last events
_BURST_HALF_LIFE = 3600.0  # seconds
_FEWEST_PEOPLE = 0.3  # an item with a lower weighted count of users is treated as having no events

# Pseudo-counts, which smooth a share that rests on few events.
_COUNT_PRIOR = 2.0  # towards the item's share at the next longer half-life
_UNSEEN_COUNT = 0.05  # events; gives the share towards which the longest half-life is smoothed
_PAIR_PRIOR = 2.0  # towards zero
_CONTEXT_PRIOR = 5.0  # towards a lift of 1

# Versions store these records. Each one's size is a multiple of 8, which keeps its fields aligned.
SLOT = np.dtype(
    [
        ("key", "i8"),
        ("record", "i4"),  # 0 if the slot is empty
        ("used", "f4"),  # the event count at its last use
    ]
)
ITEM = np.dtype(
    [
        ("first", "f8"),  # the event count at the item's first event
        ("first_time", "f8"),  # the clock at its first event
        ("last", "f8"),  # the event count up to which its counts are decayed
        ("last_sale", "f8"),  # the sale count up to which its sales are decayed
        ("paired", "f8"),  # the event count up to which its pairs are decayed
        ("last_buyer", "i8"),  # a user's key
        ("people", "f8"),  # the weighted count of its users
        ("item", "i4"),
        ("buyers", "i4"),  # since training
        ("counts", "f4", _HALF_LIFE_COUNT),
        ("sales", "f4", SALES),
        ("contexts", "f4", CONTEXTS),
        ("successors", "i4", _SUCCESSORS),
        ("successor_weights", "f4", _SUCCESSORS),
        ("companions", "i4", _COMPANIONS),
        ("companion_weights", "f4", _COMPANIONS),
    ]
)
USER = np.dtype(
    [
        ("count", "i8"),  # how many of `items` there are
        ("seen", "f8"),  # the clock at their last event
        ("times", "f8", REMEMBERED),  # of each of `items`
        ("moments", "f8", REMEMBERED),  # the event count at each item's event
        ("sale_moments", "f8", REMEMBERED),  # the sale count at each item's sale
        ("weights", "f4", REMEMBERED),  # what each item's event counted for
        ("sale_weights", "f4", REMEMBERED),  # 0 for one that they have not bought
        ("burst", "f4"),
        ("items", "i4", REMEMBERED),  # the latest first
    ]
)
TOTALS = np.dtype(
    [
        ("events", "f8"),  # the event count: the sum of all events' weights, never decayed
        ("sales", "f8"),  # the sale count, likewise
        ("clock", "f8"),  # seconds since 1970
        ("pair_half_life", "f8"),
        ("sale_half_lives", "f8", SALES),
        ("counts", "f8", _HALF_LIFE_COUNT),  # as an item's, over all the items
        ("contexts", "f8", CONTEXTS),  # likewise
        ("witnesses", "i8", _WITNESSES),  # a ring of the latest users' keys
        ("witness_times", "f8", _WITNESSES),  # the time of each one's latest event
        ("next_witness", "i8"),  # the place in that ring for the next new user
        ("counted", "i8"),  # how many events have counted
        ("latest", "i4", LATEST),  # a ring of the latest counted events' items
    ]
)
# Indices into a table's marks: how many records are in use, and how many belong to snapshots.
USED = 0
FROZEN = 1


# The tables: from a key to its record.


@inlined
def _first_slot(slots: Records, key: int) -> int:
    """The first of the `WAYS` slots that the key may use."""
    sets = len(slots) // WAYS  # a power of two
    return (key & (sets - 1)) * WAYS


@inlined
def _slot_of(slots: Records, key: int) -> int:
    """The key's slot, or -1 if the table lacks the key."""
    first = _first_slot(slots, key)
    found = -1
    for slot in range(first, first + WAYS):
        if (slots[slot]["record"] != 0) & (slots[slot]["key"] == key):
            found = slot
    return found


@inlined
def _record_of(slots: Records, key: int) -> int:
    """The key's record number, or 0, whose record is all zeros, if the table lacks the key."""
    slot = _slot_of(slots, key)
    return 0 if slot < 0 else slots[slot]["record"]


@inlined
def _writable_record(slots: Records, records: Records, marks: Rows, slot: int) -> int:
    """The slot's record number, after copying the record if an earlier snapshot holds it."""
    record: int = slots[slot]["record"]
    if record < marks[FROZEN]:
        records[marks[USED]] = records[record]
        record = marks[USED]
        slots[slot]["record"] = record
        marks[USED] += 1
    return record


@inlined
def _claim_record(slots: Records, records: Records, marks: Rows, key: int, now: float) -> int:
    """The key's writable record. A new key evicts the least recently used, and starts at zero."""
    slot = _slot_of(slots, key)
    if slot < 0:
        first = _first_slot(slots, key)
        slot = first
        for other in range(first + 1, first + WAYS):
            if slots[other]["used"] < slots[slot]["used"]:
                slot = other
        slots[slot]["key"] = key
        if slots[slot]["record"] >= marks[FROZEN]:  # no snapshot holds the evicted key's record
            records[slots[slot]["record"]] = records[0]
        else:
            slots[slot]["record"] = marks[USED]
            marks[USED] += 1
    slots[slot]["used"] = now + 1  # an empty slot has 0, and so is the first to be taken
    return _writable_record(slots, records, marks, slot)


# Counting an event.


@inlined
def _decay(age: float, half_life: float) -> float:
    """The share of a count that is left after `age`."""
    return math.exp(-math.log(2) * age / half_life)


@inlined
def _advance_clock(totals: Any, user: int, time: float) -> None:
    """Advance the clock to the latest time that a quorum of the last few users has reached."""
    place = totals["next_witness"]
    for other in range(_WITNESSES):
        if totals["witnesses"][other] == user:
            place = other
    if place == totals["next_witness"]:
        totals["next_witness"] = (place + 1) % _WITNESSES
    totals["witnesses"][place] = user
    times = totals["witness_times"]
    times[place] = time
    # Fewer than a quorum were ahead of the clock before this event, so at most a quorum is now.
    ahead = 0
    earliest_ahead = np.inf
    for other in range(_WITNESSES):
        is_ahead = times[other] > totals["clock"]
        ahead += is_ahead
        earliest_ahead = min(earliest_ahead, times[other] if is_ahead else np.inf)
    if ahead >= QUORUM:
        totals["clock"] = earliest_ahead


@inlined
def _add_to_burst(user: Any, clock: float) -> float:
    """Add an event to the user's burst, and return its weight, which falls as the burst grows."""
    burst = user["burst"] * _decay(clock - user["seen"], _BURST_HALF_LIFE) + 1
    user["burst"] = burst
    user["seen"] = clock
    if burst > _LARGEST_BURST:
        return 0.0
    return float(min(1.0, (_USUAL_BURST / burst) ** 2))


@inlined
def _at_next_half_life(decay: float) -> float:
    """The decay factor at a quarter of the half-life, which is its fourth power."""
    return decay**4 if decay > 1e-9 else 0.0


@inlined
def _decay_and_add(counts: Floats, age: float, weight: float) -> None:
    """Decay the count for each of `HALF_LIVES` by `age`, then add `weight`."""
    decay = _decay(age, HALF_LIVES[-1])
    for horizon in range(_HALF_LIFE_COUNT - 1, -1, -1):
        counts[horizon] = counts[horizon] * decay + weight
        decay = _at_next_half_life(decay)


@inlined
def _count_event(record: Any, totals: Any, weight: float, contexts: Rows) -> None:
    """Add an event to its item's counts, and to the totals."""
    totals["events"] += weight
    age = totals["events"] - record["last"]
    if record["people"] < _FEWEST_PEOPLE:
        record["first"] = totals["events"]
        record["first_time"] = totals["clock"]
    record["last"] = totals["events"]
    record["people"] += weight
    _decay_and_add(record["counts"], age, weight)
    _decay_and_add(totals["counts"], weight, weight)
    if len(contexts):
        _count_in_contexts(record, totals, age, weight, contexts)


@inlined
def _count_in_contexts(record: Any, totals: Any, age: float, weight: float, contexts: Rows) -> None:
    """Count an event under each of its context codes, and under code 0, which has every event."""
    _scale(record["contexts"], _decay(age, CONTEXT_HALF_LIFE))
    total_decay = _decay(weight, CONTEXT_HALF_LIFE)
    for code in range(CONTEXTS):
        totals["contexts"][code] *= total_decay
    record["contexts"][0] += weight
    totals["contexts"][0] += weight
    for code in contexts:
        if code > 0:
            record["contexts"][code] += weight
            totals["contexts"][code] += weight


@inlined
def _count_sale(record: Any, totals: Any, weight: float, buyer: int) -> None:
    """Add a sale to its item's sales, and to the sale count."""
    totals["sales"] += weight
    age = totals["sales"] - record["last_sale"]
    record["last_sale"] = totals["sales"]
    if not record["buyers"] or record["last_buyer"] != buyer:
        record["buyers"] += 1
    record["last_buyer"] = buyer
    for horizon in range(SALES):
        decayed = record["sales"][horizon] * _decay(age, totals["sale_half_lives"][horizon])
        record["sales"][horizon] = decayed + weight


@inlined
def _scale(weights: Floats, factor: float) -> None:
    for place in range(len(weights)):
        weights[place] *= np.float32(factor)


@inlined
def _decay_pairs(record: Any, totals: Any) -> None:
    decay = _decay(totals["events"] - record["paired"], totals["pair_half_life"])
    record["paired"] = totals["events"]
    _scale(record["successor_weights"], decay)
    _scale(record["companion_weights"], decay)


@inlined
def _strengthen_pair(items: Rows, weights: Floats, item: int, weight: float) -> None:
    """Add to the item's weight in a row of pairs. A new item replaces the weakest entry."""
    # Without branches, so that vector instructions do it. Weights sort as their bits do, so with
    # each entry's place in the lowest byte, one minimum finds the weakest entry and its place.
    found = -1
    lightest: Any = 1 << 62
    for place in range(len(items)):
        bits = np.int64(np.float32(weights[place]).view(np.int32))
        found = max(found, place if (items[place] == item) & (bits > 0) else -1)
        lightest = min(lightest, (bits << 8) | place)
    if found >= 0:
        weights[found] += weight
    else:
        weakest = lightest & 0xFF
        items[weakest] = item
        weights[weakest] = weight


@inlined
def _pair_with_earlier(
    slots: Records,
    records: Records,
    marks: Rows,
    totals: Any,
    item_keys: Rows,
    user: Any,
    record: Any,
    time: float,
    weight: float,
) -> None:
    """Pair the item of `record`, which the user has just taken, with their items before it."""
    item = record["item"]
    _decay_pairs(record, totals)
    for back in range(min(user["count"], PAIRED)):
        earlier = user["items"][back]
        _strengthen_pair(record["companions"], record["companion_weights"], earlier, weight)
        slot = _slot_of(slots, item_keys[earlier])
        if slot < 0:  # the earlier item has been evicted
            continue
        other = records[_writable_record(slots, records, marks, slot)]
        _decay_pairs(other, totals)
        _strengthen_pair(other["companions"], other["companion_weights"], item, weight)
        if back < _PREDECESSORS and abs(time - user["times"][back]) <= _VISIT_GAP:
            closeness = weight * 0.5**back
            _strengthen_pair(other["successors"], other["successor_weights"], item, closeness)


@inlined
def _remember(user: Any, item: int, time: float, moment: float, weight: float) -> None:
    """Put an item first among the user's remembered ones. The oldest drops out if they are full."""
    for place in range(min(user["count"], REMEMBERED - 1), 0, -1):
        user["items"][place] = user["items"][place - 1]
        user["times"][place] = user["times"][place - 1]
        user["moments"][place] = user["moments"][place - 1]
        user["weights"][place] = user["weights"][place - 1]
        user["sale_moments"][place] = user["sale_moments"][place - 1]
        user["sale_weights"][place] = user["sale_weights"][place - 1]
    user["items"][0] = item
    user["times"][0] = time
    user["moments"][0] = moment
    user["weights"][0] = weight
    user["count"] = min(user["count"] + 1, REMEMBERED)


@inlined
def _remember_sale(user: Any, place: int, moment: float, weight: float) -> None:
    """Note the sale of a remembered item. It may come long after the item's first event."""
    user["sale_moments"][place] = moment
    user["sale_weights"][place] = weight


@inlined
def _place_among_remembered(user: Any, item: int) -> int:
    for place in range(user["count"]):
        if user["items"][place] == item:
            return place
    return -1


# Retracting the events of a user who floods the log.


@inlined
def _weaken_pair(items: Rows, weights: Floats, item: int, weight: float) -> None:
    for place in range(len(items)):
        if items[place] == item:
            weights[place] = _minus(weights[place], weight)


@inlined
def _minus(total: float, part: float) -> float:
    """Subtract `part` from `total`, giving 0 where only a rounding error would be left."""
    return total - part if total > 1.001 * part else 0.0


@inlined
def _retract_counts(record: Any, totals: Any, user: Any, place: int) -> None:
    """Take back what is left of the user's event at `place`, from its item and from the totals."""
    weight = user["weights"][place]
    moment = user["moments"][place]
    record["people"] = _minus(record["people"], weight)
    for horizon in range(_HALF_LIFE_COUNT):
        own = weight * _decay(record["last"] - moment, HALF_LIVES[horizon])
        record["counts"][horizon] = _minus(record["counts"][horizon], own)
        overall = weight * _decay(totals["events"] - moment, HALF_LIVES[horizon])
        totals["counts"][horizon] = _minus(totals["counts"][horizon], overall)


@inlined
def _retract_sale(record: Any, totals: Any, user: Any, place: int) -> None:
    """Take back the user's sale of their item at `place`. Only later sales have decayed it."""
    record["buyers"] = max(record["buyers"] - 1, 0)
    record["last_buyer"] = -1
    age = record["last_sale"] - user["sale_moments"][place]
    for horizon in range(SALES):
        sale = user["sale_weights"][place] * _decay(age, totals["sale_half_lives"][horizon])
        record["sales"][horizon] = _minus(record["sales"][horizon], sale)


@inlined
def _retract_pairs(record: Any, totals: Any, user: Any, place: int) -> None:
    """Take back the pairs of the user's item at `place`. A pair has its later event's weight."""
    _decay_pairs(record, totals)
    for other in range(max(place - PAIRED, 0), min(place + PAIRED + 1, user["count"])):
        later = min(place, other)
        age = totals["events"] - user["moments"][later]
        weight = user["weights"][later] * _decay(age, totals["pair_half_life"])
        item = user["items"][other]
        _weaken_pair(record["companions"], record["companion_weights"], item, weight)
        back = place - other - 1
        pause = abs(user["times"][other] - user["times"][place])
        if 0 <= back < _PREDECESSORS and pause <= _VISIT_GAP:
            closeness = weight * 0.5**back
            _weaken_pair(record["successors"], record["successor_weights"], item, closeness)


@inlined
def _retract_user(
    slots: Records, records: Records, marks: Rows, totals: Any, item_keys: Rows, user: Any
) -> None:
    """Take back the events that a user's record remembers. They were the start of a flood."""
    for place in range(user["count"]):
        slot = _slot_of(slots, item_keys[user["items"][place]])
        if slot >= 0:
            record = records[_writable_record(slots, records, marks, slot)]
            _retract_counts(record, totals, user, place)
            _retract_pairs(record, totals, user, place)
            if user["sale_weights"][place]:
                _retract_sale(record, totals, user, place)
    user["count"] = 0


# The kernel that writes.


@kernel
def record_events(
    item_slots: Out[Records],
    item_records: Out[Records],
    item_marks: Out[Rows],
    user_slots: Out[Records],
    user_records: Out[Records],
    user_marks: Out[Rows],
    all_totals: Out[Records],
    item_keys: Rows,
    users: Rows,
    items: Rows,
    times: Floats,
    are_sales: Mask,
    contexts: Rows,
) -> tuple[Mask, Rows]:
    """Count these events, in order. `contexts` is (events, columns), with 0 for no known value.

    Returns a mask of the events that counted. For each of those, it also returns the user's
    `PAIRED` items before it, the latest first and padded with -1.
    """
    totals = all_totals[0]
    counted = np.zeros(len(items), np.bool_)
    earlier_items = np.full((len(items), PAIRED), -1, np.int64)
    for event in range(len(items)):
        item = items[event]
        time = times[event]
        if time < totals["clock"] - _LATE:
            continue
        _advance_clock(totals, users[event], time)
        now = totals["events"]
        user = user_records[_claim_record(user_slots, user_records, user_marks, users[event], now)]

        # A user counts once for an item, and once for its sale.
        place = _place_among_remembered(user, item)
        is_repeat = place >= 0
        is_new_sale = are_sales[event] and (not is_repeat or not user["sale_weights"][place])
        if is_repeat and not is_new_sale:
            continue
        weight = _add_to_burst(user, totals["clock"])
        if not weight:
            _retract_user(item_slots, item_records, item_marks, totals, item_keys, user)
            continue

        key = item_keys[item]
        record = item_records[_claim_record(item_slots, item_records, item_marks, key, now)]
        record["item"] = item
        if is_new_sale:
            _count_sale(record, totals, weight, users[event])
        if is_repeat:
            _remember_sale(user, place, totals["sales"], weight)
            continue

        counted[event] = True
        for back in range(min(user["count"], PAIRED)):
            earlier_items[event, back] = user["items"][back]
        _count_event(record, totals, weight, contexts[event])
        totals["latest"][totals["counted"] % LATEST] = item
        totals["counted"] += 1
        _pair_with_earlier(
            item_slots, item_records, item_marks, totals, item_keys, user, record, time, weight
        )
        _remember(user, item, time, totals["events"], weight)
        _remember_sale(user, 0, totals["sales"], weight if is_new_sale else 0.0)
    return counted, earlier_items


# The kernels that read.


@kernel
def recent_shares(
    slots: Records, records: Records, all_totals: Records, item_keys: Rows, items: Rows
) -> Floats:
    """(half-lives, items): each item's share of the recent events.

    A share at a short half-life rests on few events, so it starts from that at the next longer.
    """
    totals = all_totals[0]
    shares = np.empty((_HALF_LIFE_COUNT, len(items)), np.float32)
    inverse_totals = np.empty(_HALF_LIFE_COUNT, np.float64)
    for horizon in range(_HALF_LIFE_COUNT):
        inverse_totals[horizon] = 1 / (totals["counts"][horizon] + _COUNT_PRIOR)
    for column in range(len(items)):
        record = records[_record_of(slots, item_keys[items[column]])]
        age = totals["events"] - record["last"]
        share = _UNSEEN_COUNT / (totals["counts"][_HALF_LIFE_COUNT - 1] + 1)
        decay = _decay(age, HALF_LIVES[-1])
        for horizon in range(_HALF_LIFE_COUNT - 1, -1, -1):
            count = record["counts"][horizon] * decay
            share = (count + _COUNT_PRIOR * share) * inverse_totals[horizon]
            decay = _at_next_half_life(decay)
            shares[horizon, column] = share
    return shares


@kernel
def item_ages(
    slots: Records, records: Records, all_totals: Records, item_keys: Rows, items: Rows
) -> Floats:
    """(3, items): each item's users, and the events and seconds since its first event, or 0."""
    now = all_totals[0]["events"]
    ages = np.zeros((3, len(items)), np.float32)
    for column in range(len(items)):
        record = records[_record_of(slots, item_keys[items[column]])]
        if record["people"] >= _FEWEST_PEOPLE:
            ages[0, column] = record["people"]
            ages[1, column] = min(now - record["first"], HALF_LIVES[-1])
            ages[2, column] = all_totals[0]["clock"] - record["first_time"]
    return ages


@kernel
def context_lifts(
    slots: Records, records: Records, all_totals: Records, item_keys: Rows, items: Rows, codes: Rows
) -> Floats:
    """(codes, items): an item's share of the events in each context, over its usual share."""
    totals = all_totals[0]
    lifts = np.ones((len(codes), len(items)), np.float32)
    for column in range(len(items)):
        record = records[_record_of(slots, item_keys[items[column]])]
        decay = _decay(totals["events"] - record["last"], CONTEXT_HALF_LIFE)
        share = decay * record["contexts"][0] / (totals["contexts"][0] + 1e-9)
        for row in range(len(codes)):
            if codes[row] > 0:
                found = decay * record["contexts"][codes[row]]
                expected = share * totals["contexts"][codes[row]]
                lifts[row, column] = (found + _CONTEXT_PRIOR) / (expected + _CONTEXT_PRIOR)
    return lifts


@inlined
def _write_shares(items: Rows, weights: Floats, decay: float, paired: Rows, shares: Floats) -> None:
    """Copy one row of pairs to `paired`, and each pair's smoothed share of the row to `shares`."""
    total = 0.0
    for weight in weights:
        total += weight
    for place in range(len(items)):
        paired[place] = items[place]
        shares[place] = decay * weights[place] / (decay * total + _PAIR_PRIOR)


@kernel
def pair_rows(
    slots: Records, records: Records, all_totals: Records, item_keys: Rows, history: Rows
) -> tuple[Rows, Floats]:
    """The successors and companions of each history item, and their shares.

    Both arrays are (2, history, pairs), with the successors first. An unused place has share 0.
    """
    totals = all_totals[0]
    paired = np.zeros((2, len(history), _COMPANIONS), np.int64)
    shares = np.zeros((2, len(history), _COMPANIONS), np.float32)
    for event in range(len(history)):
        record = records[_record_of(slots, item_keys[history[event]])]
        decay = _decay(totals["events"] - record["paired"], totals["pair_half_life"])
        successors = record["successors"]
        companions = record["companions"]
        weights = record["successor_weights"]
        _write_shares(successors, weights, decay, paired[0, event], shares[0, event])
        weights = record["companion_weights"]
        _write_shares(companions, weights, decay, paired[1, event], shares[1, event])
    return paired, shares


@kernel
def sales_since_training(
    slots: Records, records: Records, all_totals: Records
) -> tuple[Rows, Rows, Floats]:
    """The items sold since training, their buyer counts, and decayed sales (half-lives, items)."""
    totals = all_totals[0]
    items = np.empty(len(slots), np.int64)
    buyers = np.empty(len(slots), np.int64)
    sales = np.empty((SALES, len(slots)), np.float32)
    count = 0
    for slot in range(len(slots)):
        record = records[slots[slot]["record"]]
        if record["buyers"]:
            items[count] = record["item"]
            buyers[count] = record["buyers"]
            age = totals["sales"] - record["last_sale"]
            for horizon in range(SALES):
                decay = _decay(age, totals["sale_half_lives"][horizon])
                sales[horizon, count] = record["sales"][horizon] * decay
            count += 1
    return items[:count], buyers[:count], sales[:, :count]
