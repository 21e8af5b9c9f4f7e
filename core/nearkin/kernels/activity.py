"""Compiled kernels of the live counters: item counts and pairs, updated in O(1) per event.

Items and users each have a set-associative table with a fixed number of slots. A key has `WAYS`
slots to choose from, and evicts the least recently used. A slot points to a record. Records before
a table's `FROZEN` mark belong to an earlier snapshot, so they are copied on write.

Counts decay with the number of later events, not with time. So a pause ages nothing, and no event's
date can wipe the counters.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Mask, Rows
from nearkin.kernels.compiling import Out, inlined, kernel

Records: TypeAlias = NDArray[Any]

# In events. Each is four times the one before, as `_at_next_half_life` needs.
HALF_LIVES = tuple(12.5 * 4**step for step in range(7))
CONTEXT_HALF_LIFE = 4000.0
CONTEXTS = 64  # counts of an item: one of all events, and one for each of the commonest values
SALES = 3  # half-lives of the goal's events, which each version fits for itself
PAIRED = 8  # how many of a user's earlier items become companions (co-occurrences) of their next
REMEMBERED = 25  # how many items are kept for a user; another event on one of them does not count
WAYS = 4
LATEST = 512  # events whose items are kept in a ring

_RATES = len(HALF_LIVES)
_SUCCESSORS = 32
_COMPANIONS = 48
_LEADING = 3  # how many of a user's earlier items get their next item as a successor
_VISIT = 1800.0  # seconds; an item that comes after a longer pause is no successor
_LATE = 86_400.0  # seconds; an event that is older than this counts for nothing here
_WITNESSES = 16  # the clock follows the times of this many latest users
_QUORUM = 6  # and advances only to a time that this many of them have reached
_USUAL_BURST = 4.0  # events within about an hour; a busier user counts less for each
_LARGEST_BURST = 24.0  # a user busier than this counts not at all, nor do their last events
_BURST_HALF_LIFE = 3600.0  # seconds
_FEWEST_PEOPLE = 0.3  # an item with a lower weighted count of users is treated as having no events
# pseudo-events that smooth each share towards the one at the next longer half-life
_COUNT_PRIOR = 2.0
_PAIR_PRIOR = 2.0
_CONTEXT_PRIOR = 5.0

# Versions store these records. Each one's size is a multiple of 8, which keeps its fields aligned.
SLOT = np.dtype([("key", "i8"), ("record", "i4"), ("used", "f4")])  # record 0 is none
ITEM = np.dtype(
    [
        ("first", "f8"),  # the event count at the item's first event
        ("first_time", "f8"),  # the clock at its first event
        ("last", "f8"),  # the event count up to which its counts are decayed
        ("last_sale", "f8"),
        ("paired", "f8"),  # the number of events as of which its pairs are faded
        ("last_buyer", "i8"),
        ("people", "f8"),  # the weighted count of its users
        ("item", "i4"),
        ("buyers", "i4"),  # since training
        ("counts", "f4", _RATES),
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
        ("moments", "f8", REMEMBERED),  # the number of events as of each
        ("sale_moments", "f8", REMEMBERED),  # the number of sales as of the sale of each
        ("weights", "f4", REMEMBERED),
        ("sale_weights", "f4", REMEMBERED),  # 0 for one that they have not bought
        ("burst", "f4"),
        ("items", "i4", REMEMBERED),  # the latest first
    ]
)
TOTALS = np.dtype(
    [
        ("events", "f8"),
        ("sales", "f8"),
        ("clock", "f8"),
        ("pair_half_life", "f8"),
        ("sale_half_lives", "f8", SALES),
        ("counts", "f8", _RATES),
        ("contexts", "f8", CONTEXTS),
        ("witnesses", "i8", _WITNESSES),
        ("witness_times", "f8", _WITNESSES),
        ("next_witness", "i8"),
        ("counted", "i8"),
        ("latest", "i4", LATEST),
    ]
)
# Indices into a table's marks: how many records are in use, and how many belong to snapshots.
USED = 0
FROZEN = 1


@inlined
def _first_slot(slots: Records, key: int) -> int:
    return (key & (len(slots) // WAYS - 1)) * WAYS  # their number is a power of two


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
def _writable(slots: Records, records: Records, marks: Rows, slot: int) -> int:
    """The slot's record number, after copying the record if an earlier snapshot holds it."""
    record: int = slots[slot]["record"]
    if record < marks[FROZEN]:
        records[marks[USED]] = records[record]
        record = marks[USED]
        slots[slot]["record"] = record
        marks[USED] += 1
    return record


@inlined
def _claimed(slots: Records, records: Records, marks: Rows, key: int, now: float) -> int:
    """The key's writable record. A new key evicts the least recently used, and starts at zero."""
    slot = _slot_of(slots, key)
    if slot < 0:
        slot = first = _first_slot(slots, key)
        for other in range(first + 1, first + WAYS):
            if slots[other]["used"] < slots[slot]["used"]:
                slot = other
        slots[slot]["key"] = key
        if slots[slot]["record"] >= marks[FROZEN]:  # no snapshot holds the idle key's record
            records[slots[slot]["record"]] = records[0]
        else:
            slots[slot]["record"] = marks[USED]
            marks[USED] += 1
    slots[slot]["used"] = now + 1
    return _writable(slots, records, marks, slot)


@inlined
def _fading(age: float, half_life: float) -> float:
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
    # Fewer than a quorum were ahead before this event, so the hindmost of them decides.
    ahead = 0
    hindmost = np.inf
    for other in range(_WITNESSES):
        is_ahead = times[other] > totals["clock"]
        ahead += is_ahead
        hindmost = min(hindmost, times[other] if is_ahead else np.inf)
    if ahead >= _QUORUM:
        totals["clock"] = hindmost


@inlined
def _weight_of(user: Any, clock: float) -> float:
    """Add an event to the user's burst, and return its weight, which falls as the burst grows."""
    burst = user["burst"] * _fading(clock - user["seen"], _BURST_HALF_LIFE) + 1
    user["burst"] = burst
    user["seen"] = clock
    if burst > _LARGEST_BURST:
        return 0.0
    return float(min(1.0, (_USUAL_BURST / burst) ** 2))


@inlined
def _at_next_half_life(fading: float) -> float:
    """The decay factor at a quarter of the half-life, which is its fourth power."""
    return fading**4 if fading > 1e-9 else 0.0


@inlined
def _fade_and_add(counts: Floats, age: float, weight: float) -> None:
    """Decay the count for each of `HALF_LIVES` by `age`, then add `weight`."""
    fading = _fading(age, HALF_LIVES[-1])
    for rate in range(_RATES - 1, -1, -1):
        counts[rate] = counts[rate] * fading + weight
        fading = _at_next_half_life(fading)


@inlined
def _count(record: Any, totals: Any, weight: float, contexts: Rows) -> None:
    totals["events"] += weight
    age = totals["events"] - record["last"]
    if record["people"] < _FEWEST_PEOPLE:
        record["first"] = totals["events"]
        record["first_time"] = totals["clock"]
    record["last"] = totals["events"]
    record["people"] += weight
    _fade_and_add(record["counts"], age, weight)
    _fade_and_add(totals["counts"], weight, weight)
    if not len(contexts):
        return
    _scale(record["contexts"], _fading(age, CONTEXT_HALF_LIFE))
    total_fading = _fading(weight, CONTEXT_HALF_LIFE)
    for code in range(CONTEXTS):
        totals["contexts"][code] *= total_fading
    record["contexts"][0] += weight
    totals["contexts"][0] += weight
    for code in contexts:
        if code > 0:
            record["contexts"][code] += weight
            totals["contexts"][code] += weight


@inlined
def _count_sale(record: Any, totals: Any, weight: float, buyer: int) -> None:
    totals["sales"] += weight
    age = totals["sales"] - record["last_sale"]
    record["last_sale"] = totals["sales"]
    record["buyers"] += not record["buyers"] or record["last_buyer"] != buyer
    record["last_buyer"] = buyer
    for rate in range(SALES):
        faded = record["sales"][rate] * _fading(age, totals["sale_half_lives"][rate])
        record["sales"][rate] = faded + weight


@inlined
def _scale(weights: Floats, factor: float) -> None:
    for place in range(len(weights)):
        weights[place] *= np.float32(factor)


@inlined
def _fade_pairs(record: Any, totals: Any) -> None:
    fading = _fading(totals["events"] - record["paired"], totals["pair_half_life"])
    record["paired"] = totals["events"]
    _scale(record["successor_weights"], fading)
    _scale(record["companion_weights"], fading)


@inlined
def _strengthen(items: Rows, weights: Floats, item: int, weight: float) -> None:
    """Add to the item's weight in a row of pairs. A new item replaces the weakest entry."""
    # Without branches, so that vector instructions do it. Weights sort as their bits do.
    found = -1
    lightest: Any = 1 << 62
    for place in range(len(items)):
        bits = np.int64(np.float32(weights[place]).view(np.int32))
        found = max(found, place if (items[place] == item) & (bits > 0) else -1)
        lightest = min(lightest, bits << 8 | place)
    if found >= 0:
        weights[found] += weight
    else:
        weakest = lightest & 0xFF
        items[weakest] = item
        weights[weakest] = weight


@inlined
def _remember(user: Any, item: int, time: float, moment: float, weight: float) -> None:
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
    """A sale may come long after the user's first event on its item, and weigh less."""
    user["sale_moments"][place] = moment
    user["sale_weights"][place] = weight


@inlined
def _place_among_remembered(user: Any, item: int) -> int:
    for place in range(user["count"]):
        if user["items"][place] == item:
            return place
    return -1


@inlined
def _weaken(items: Rows, weights: Floats, item: int, weight: float) -> None:
    for place in range(len(items)):
        if items[place] == item:
            weights[place] = _less(weights[place], weight)


@inlined
def _less(total: float, part: float) -> float:
    """Subtract `part` from `total`, giving 0 where only a rounding error would be left."""
    return total - part if total > 1.001 * part else 0.0


@inlined
def _retract_counts(record: Any, totals: Any, user: Any, place: int) -> None:
    weight = user["weights"][place]
    moment = user["moments"][place]
    record["people"] = _less(record["people"], weight)
    for rate in range(_RATES):
        own = weight * _fading(record["last"] - moment, HALF_LIVES[rate])
        record["counts"][rate] = _less(record["counts"][rate], own)
        overall = weight * _fading(totals["events"] - moment, HALF_LIVES[rate])
        totals["counts"][rate] = _less(totals["counts"][rate], overall)


@inlined
def _retract_sale(record: Any, totals: Any, user: Any, place: int) -> None:
    """Take back the user's sale of their item at `place`. Only later sales have faded it."""
    record["buyers"] = max(record["buyers"] - 1, 0)
    record["last_buyer"] = -1
    age = record["last_sale"] - user["sale_moments"][place]
    for rate in range(SALES):
        sale = user["sale_weights"][place] * _fading(age, totals["sale_half_lives"][rate])
        record["sales"][rate] = _less(record["sales"][rate], sale)


@inlined
def _retract_pairs(record: Any, totals: Any, user: Any, place: int) -> None:
    """Take back the pairs of the user's item at `place`. A pair has its later event's weight."""
    _fade_pairs(record, totals)
    for other in range(max(place - PAIRED, 0), min(place + PAIRED + 1, user["count"])):
        later = min(place, other)
        age = totals["events"] - user["moments"][later]
        weight = user["weights"][later] * _fading(age, totals["pair_half_life"])
        item = user["items"][other]
        _weaken(record["companions"], record["companion_weights"], item, weight)
        back = place - other - 1
        if 0 <= back < _LEADING and abs(user["times"][other] - user["times"][place]) <= _VISIT:
            _weaken(record["successors"], record["successor_weights"], item, weight * 0.5**back)


@inlined
def _retract(
    slots: Records, records: Records, marks: Rows, totals: Any, item_keys: Rows, user: Any
) -> None:
    """Take back the events that a user's record remembers. They were the start of a flood."""
    for place in range(user["count"]):
        slot = _slot_of(slots, item_keys[user["items"][place]])
        if slot >= 0:
            record = records[_writable(slots, records, marks, slot)]
            _retract_counts(record, totals, user, place)
            _retract_pairs(record, totals, user, place)
            if user["sale_weights"][place]:
                _retract_sale(record, totals, user, place)
    user["count"] = 0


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

    Gives which of them counted, and for those the user's `PAIRED` items before, with -1 for none.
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
        user = user_records[_claimed(user_slots, user_records, user_marks, users[event], now)]
        place = _place_among_remembered(user, item)
        is_new_sale = are_sales[event] and (place < 0 or not user["sale_weights"][place])
        if place >= 0 and not is_new_sale:
            continue
        weight = _weight_of(user, totals["clock"])
        if not weight:
            _retract(item_slots, item_records, item_marks, totals, item_keys, user)
            continue
        record = item_records[_claimed(item_slots, item_records, item_marks, item_keys[item], now)]
        record["item"] = item
        if is_new_sale:
            _count_sale(record, totals, weight, users[event])
        if place >= 0:
            _remember_sale(user, place, totals["sales"], weight)
            continue

        counted[event] = True
        _count(record, totals, weight, contexts[event])
        totals["latest"][totals["counted"] % LATEST] = item
        totals["counted"] += 1
        _fade_pairs(record, totals)
        for back in range(min(user["count"], PAIRED)):
            earlier = user["items"][back]
            earlier_items[event, back] = earlier
            _strengthen(record["companions"], record["companion_weights"], earlier, weight)
            slot = _slot_of(item_slots, item_keys[earlier])
            if slot < 0:
                continue
            other = item_records[_writable(item_slots, item_records, item_marks, slot)]
            _fade_pairs(other, totals)
            _strengthen(other["companions"], other["companion_weights"], item, weight)
            if back < _LEADING and abs(time - user["times"][back]) <= _VISIT:
                closeness = weight * 0.5**back
                _strengthen(other["successors"], other["successor_weights"], item, closeness)
        _remember(user, item, time, totals["events"], weight)
        _remember_sale(user, 0, totals["sales"], weight if is_new_sale else 0.0)
    return counted, earlier_items


@kernel
def recent_shares(
    slots: Records, records: Records, all_totals: Records, item_keys: Rows, items: Rows
) -> Floats:
    """(half-lives, items): each item's share of the recent events.

    A share at a short half-life rests on few events, so it starts from that at the next longer.
    """
    totals = all_totals[0]
    shares = np.empty((_RATES, len(items)), np.float32)
    inverse_totals = np.empty(_RATES, np.float64)
    for rate in range(_RATES):
        inverse_totals[rate] = 1 / (totals["counts"][rate] + _COUNT_PRIOR)
    for column in range(len(items)):
        record = records[_record_of(slots, item_keys[items[column]])]
        age = totals["events"] - record["last"]
        share = 0.05 / (totals["counts"][_RATES - 1] + 1)
        fading = _fading(age, HALF_LIVES[-1])
        for rate in range(_RATES - 1, -1, -1):
            count = record["counts"][rate] * fading
            share = (count + _COUNT_PRIOR * share) * inverse_totals[rate]
            fading = _at_next_half_life(fading)
            shares[rate, column] = share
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
        fading = _fading(totals["events"] - record["last"], CONTEXT_HALF_LIFE)
        share = fading * record["contexts"][0] / (totals["contexts"][0] + 1e-9)
        for row in range(len(codes)):
            if codes[row] > 0:
                found = fading * record["contexts"][codes[row]]
                expected = share * totals["contexts"][codes[row]]
                lifts[row, column] = (found + _CONTEXT_PRIOR) / (expected + _CONTEXT_PRIOR)
    return lifts


@inlined
def _write_shares(
    items: Rows, weights: Floats, fading: float, paired: Rows, shares: Floats
) -> None:
    total = 0.0
    for weight in weights:
        total += weight
    for place in range(len(items)):
        paired[place] = items[place]
        shares[place] = fading * weights[place] / (fading * total + _PAIR_PRIOR)


@kernel
def pair_rows(
    slots: Records, records: Records, all_totals: Records, item_keys: Rows, history: Rows
) -> tuple[Rows, Floats]:
    """The successors and companions of each history item, and their shares: (2, events, any)."""
    totals = all_totals[0]
    paired = np.zeros((2, len(history), _COMPANIONS), np.int64)
    shares = np.zeros((2, len(history), _COMPANIONS), np.float32)
    for event in range(len(history)):
        record = records[_record_of(slots, item_keys[history[event]])]
        fading = _fading(totals["events"] - record["paired"], totals["pair_half_life"])
        successors = record["successors"]
        companions = record["companions"]
        weights = record["successor_weights"]
        _write_shares(successors, weights, fading, paired[0, event], shares[0, event])
        weights = record["companion_weights"]
        _write_shares(companions, weights, fading, paired[1, event], shares[1, event])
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
            for rate in range(SALES):
                fading = _fading(age, totals["sale_half_lives"][rate])
                sales[rate, count] = record["sales"][rate] * fading
            count += 1
    return items[:count], buyers[:count], sales[:, :count]
