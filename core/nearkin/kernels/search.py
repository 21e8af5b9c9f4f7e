"""Compiled loops for text search: looking up terms, and finding the top k in an inverted index.

`terms` is sorted. The postings ("entries") of `terms[i]` lie from `starts[i]` to `starts[i + 1]` in
`items` and `weights`, sorted by item.
"""

from typing import Any

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.kernels.compiling import Out, inlined, kernel

_WINDOW = 4096  # items whose sums are held at once; they stay in the processor's nearest cache
_ENTRIES_PER_SEARCH = 16  # entries that can be read in the time of one binary search

# The bit of the clauses that match an item's whole name. The other bits are the caller's.
NAME_BIT = 1 << 62
# A score is one of these tiers, plus a relevance below 1.
ALL_WORDS = 1
NAMED = 2
_ONLY_COMMON_WORDS = 1e-4  # a factor that puts such an item below all with a rarer word


@kernel
def term_ranges(terms: Rows, starts: Rows, items: Rows, present: Mask, wanted: Rows) -> Rows:
    """(2, wanted): where each wanted term's postings start and end.

    The range is empty if the term is unknown, or none of its items is `present`.
    """
    ranges = np.zeros((2, len(wanted)), np.int64)
    for column, term in enumerate(wanted):
        place = _first_at_least(terms, 0, len(terms), term)
        if place == len(terms) or terms[place] != term:
            continue
        for entry in range(starts[place], starts[place + 1]):
            if present[items[entry]]:
                ranges[0, column] = starts[place]
                ranges[1, column] = starts[place + 1]
                break
    return ranges


@kernel
def entry_places(terms: Rows, starts: Rows, items: Rows, new_terms: Rows, new_items: Rows) -> Rows:
    """The index at which to insert each new (term, item) posting to keep the index sorted."""
    places = np.empty(len(new_terms), np.int64)
    for new, term in enumerate(new_terms):
        place = _first_at_least(terms, 0, len(terms), term)
        places[new] = starts[place]
        if place < len(terms) and terms[place] == term:
            places[new] = _first_at_least(items, starts[place], starts[place + 1], new_items[new])
    return places


@kernel
def similar_signatures(signatures: Rows, wanted: np.uint64, most_edits: int) -> Rows:
    """The indexes of the bit signatures that are close to `wanted`.

    A close signature lacks at most `most_edits` of the wanted bits, and adds at most as many.
    """
    places = np.empty(len(signatures), np.int32)
    found = 0
    for place in range(len(signatures)):
        lacking = wanted & ~signatures[place]
        added = signatures[place] & ~wanted
        for _ in range(most_edits):  # each step clears the lowest bit
            lacking &= lacking - np.uint64(1)
            added &= added - np.uint64(1)
        if not lacking | added:
            places[found] = place
            found += 1
    return places[:found]


@kernel
def best_matches(
    items: Rows,
    weights: Rows | Floats,
    ranges: Rows,
    bits: Rows,
    factors: Floats,
    leading: int,
    word_bits: int,
    rare_bits: int,
    eligible: Mask,
    present: Mask,
    priors: Floats,
    ties: Rows,
    count: int,
) -> tuple[Rows, Floats]:
    """The best `count` eligible and present items, unordered, and their scores.

    A clause is a column of `ranges`, with a bit and a factor. It gives an item its posting's weight
    times the factor. Adjacent clauses with the same bit are alternatives, of which the best counts.
    Only the first `leading` clauses find items; the others only add to those items' scores.

    `priors` multiply the first items' sums. An item with all the `word_bits` rises a tier, and one
    with none of the `rare_bits` comes last. Of equal scores, the lower of the `ties` wins.

    The items are scored a window at a time, and each clause has a cursor into its postings.
    """
    cursors = ranges[0].copy()
    ends = ranges[1]
    count = min(count, (ends[:leading] - cursors[:leading]).sum())
    best_items = np.empty(count, np.int64)
    best_scores = np.empty(count, np.float32)
    held = 0
    threshold = np.float32(-1)  # the score that an item needs to be among the best

    # A slot is an item's place in the window.
    sums = np.zeros(_WINDOW, np.float32)
    latest = np.zeros(_WINDOW, np.float32)  # what the latest bit has added to the sum
    matched = np.zeros(_WINDOW, np.int64)  # the bits of the clauses that have the item
    slots = np.zeros(_WINDOW + 1, np.uint32)  # the window's slots that have a match
    while count:
        first = _next_item(items, cursors, ends, leading)
        if first < 0:
            break

        # Sum each clause's postings within the window that starts at the item `first`.
        used = 0
        for clause in range(len(bits)):
            start = _first_at_least(items, cursors[clause], ends[clause], first)
            end = _first_at_least(items, start, ends[clause], first + _WINDOW)
            cursors[clause] = end
            entries = items[start:end], weights[start:end], bits[clause], factors[clause]
            if clause < leading:
                used = _add_leading(*entries, first, sums, latest, matched, slots, used)
            else:
                _add_following(*entries, first, sums, latest, matched, slots[:used])

        # Keep the window's best items, and clear its slots for the next window.
        for slot in slots[:used]:
            item = np.uint64(first + slot)
            relevance = sums[slot] * priors[item] if item < len(priors) else sums[slot]
            score = _in_tier(relevance, matched[slot], word_bits, rare_bits)
            sums[slot] = 0
            matched[slot] = 0
            if score >= threshold and eligible[item] and present[item]:
                held = _offer(best_items, best_scores, held, first + slot, score, ties)
                if held == count:
                    threshold = best_scores[0]
    return best_items[:held], best_scores[:held]


def best_sums(
    items: Rows,
    weights: Floats,
    ranges: Rows,
    factors: Floats,
    eligible: Mask,
    ties: Rows,
    count: int,
) -> Rows:
    """The best `count` eligible items, unordered, by the plain sum over all the clauses."""
    clauses = len(factors)
    bits = 1 << np.arange(clauses)
    every_bit = (1 << clauses) - 1
    no_item_has = 1 << clauses  # as `word_bits`, so that no item rises a tier
    no_priors = np.empty(0, np.float32)
    found, _ = best_matches(
        items,
        weights,
        ranges,
        bits,
        factors,
        clauses,
        no_item_has,
        every_bit,
        eligible,
        eligible,
        no_priors,
        ties,
        count,
    )
    return found


@inlined
def _add_leading(
    items: Rows,
    weights: Rows | Floats,
    bit: int,
    factor: float,
    first: int,
    sums: Out[Floats],
    latest: Out[Floats],
    matched: Out[Rows],
    slots: Out[Rows],
    used: int,
) -> int:
    """Add a leading clause's postings to the window. Returns the new number of slots in use."""
    for entry in range(len(items)):
        slot = np.uint32(items[entry] - first)
        # Without a branch: always write the slot, and keep it only at the item's first match.
        slots[np.uint32(used)] = slot
        used += matched[slot] == 0
        _credit(sums, latest, matched, slot, bit, factor * weights[entry])
    return used


@inlined
def _add_following(
    items: Rows,
    weights: Rows | Floats,
    bit: int,
    factor: float,
    first: int,
    sums: Out[Floats],
    latest: Out[Floats],
    matched: Out[Rows],
    slots: Rows,
) -> None:
    """Add a clause's postings only to the items that the window already has in `slots`.

    It reads all the postings, or searches them for each of those items, whichever is less work.
    """
    if len(items) < _ENTRIES_PER_SEARCH * len(slots):
        for entry in range(len(items)):
            slot = np.uint32(items[entry] - first)
            if matched[slot]:
                _credit(sums, latest, matched, slot, bit, factor * weights[entry])
        return
    for slot in slots:
        entry = _first_at_least(items, 0, len(items), first + slot)
        if entry < len(items) and items[entry] == first + slot:
            _credit(sums, latest, matched, slot, bit, factor * weights[entry])


@inlined
def _credit(
    sums: Out[Floats], latest: Out[Floats], matched: Out[Rows], slot: Any, bit: int, gain: float
) -> None:
    """Credit a slot with `gain`. Of the clauses that share a bit, only the largest gain counts."""
    earlier = latest[slot] if matched[slot] & bit else np.float32(0)
    best = max(np.float32(gain), earlier)
    sums[slot] += best - earlier
    latest[slot] = best
    matched[slot] |= bit


@inlined
def _in_tier(relevance: float, matched: int, word_bits: int, rare_bits: int) -> np.float32:
    """The final score: the relevance, moved into the tier that the `matched` bits earn."""
    if matched & NAME_BIT:
        return np.float32(NAMED + relevance)
    if matched & word_bits == word_bits:
        return np.float32(ALL_WORDS + relevance)
    if matched & rare_bits:
        return np.float32(relevance)
    return np.float32(_ONLY_COMMON_WORDS * relevance)


@inlined
def _next_item(items: Rows, cursors: Rows, ends: Rows, clauses: int) -> int:
    """The lowest item that any of the first `clauses` clauses has yet to read, or -1."""
    lowest = -1
    for clause in range(clauses):
        if cursors[clause] < ends[clause]:
            item = items[cursors[clause]]
            if lowest < 0 or item < lowest:
                lowest = item
    return lowest


@inlined
def _first_at_least(values: Rows, start: int, end: int, wanted: int) -> int:
    """Binary search: the first index in `start:end` with a value of at least `wanted`, or `end`."""
    while start < end:
        middle = (start + end) >> 1
        if values[middle] < wanted:
            start = middle + 1
        else:
            end = middle
    return start


@inlined
def _offer(
    items: Out[Rows], scores: Out[Floats], held: int, item: int, score: Any, ties: Rows
) -> int:
    """Keep an item if it is among the best so far, and return how many items are now held.

    Once `items` and `scores` are full, they form a heap.
    """
    if held == len(items):
        if _is_worse(scores[0], items[0], score, item, ties):
            items[0] = item
            scores[0] = score
            _sift_down(items, scores, ties, 0)
        return held
    items[held] = item
    scores[held] = score
    if held + 1 == len(items):
        for parent in range(len(items) // 2, -1, -1):
            _sift_down(items, scores, ties, parent)
    return held + 1


@inlined
def _sift_down(items: Out[Rows], scores: Out[Floats], ties: Rows, place: int) -> None:
    """Restore the heap below `place`. The heap has the worst item on top."""
    item = items[place]
    score = scores[place]
    while 2 * place + 1 < len(items):
        child = 2 * place + 1
        sibling = min(child + 1, len(items) - 1)
        if _is_worse(scores[sibling], items[sibling], scores[child], items[child], ties):
            child = sibling
        if not _is_worse(scores[child], items[child], score, item, ties):
            break
        items[place] = items[child]
        scores[place] = scores[child]
        place = child
    items[place] = item
    scores[place] = score


@inlined
def _is_worse(score: float, item: int, other_score: float, other: int, ties: Rows) -> bool:
    return bool(score < other_score or (score == other_score and ties[item] > ties[other]))
