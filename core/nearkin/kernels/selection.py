"""Compiled top-k selection: rule out most items by a threshold, then sort the rest."""

from typing import Any

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.kernels.compiling import inlined, kernel

_MOST_HALVINGS = 24  # steps of the bisection for a threshold
_SPARE = 8  # items beyond those wanted, which cost less to sort than to rule out
# The shape of the table as which `leading_items` reads the scores.
_COLUMNS_A_RESULT = 8  # columns for each item that is wanted
_MOST_ROWS = 64


@inlined
def _bar_for(scores: Floats, count: int) -> Any:
    """Bisect for a threshold that at least `count` scores reach, and few more unless they tie."""
    low: Any = np.inf
    high: Any = -np.inf
    for score in scores:
        low = min(low, score)
        high = max(high, score)
    reaching = len(scores)
    for _ in range(_MOST_HALVINGS):
        if reaching <= count + _SPARE:
            break
        middle = np.float32((low + high) / 2)
        above = 0
        for place in range(len(scores)):
            above += scores[place] >= middle
        if above >= count:
            low = middle
            reaching = above
        else:
            high = middle
    return low


@inlined
def _merge_runs(scores: Floats, ties: Rows, runs: Rows, merged: Rows, length: int) -> None:
    """One pass of a merge sort: merge each two adjacent sorted runs of `length` indexes."""
    for start in range(0, len(runs), 2 * length):
        middle = min(start + length, len(runs))
        end = min(middle + length, len(runs))
        left = start
        right = middle
        while left < middle and right < end:
            this = runs[left]
            that = runs[right]
            wins_tie = (scores[that] == scores[this]) & (ties[that] < ties[this])
            takes_right = (scores[that] > scores[this]) | wins_tie
            merged[left + right - middle] = that if takes_right else this
            right += takes_right
            left += not takes_right
        for place in range(left, middle):
            merged[place + right - middle] = runs[place]
        for place in range(right, end):
            merged[place] = runs[place]


@kernel
def best_scored(items: Rows, scores: Floats, item_ties: Rows, count: int) -> tuple[Rows, Floats]:
    """The best `count` items and their scores, best first. The lower `item_ties` wins a tie."""
    # Keep the contenders: the items that reach a threshold.
    bar = _bar_for(scores, count)
    order = np.empty(len(items) + 1, np.int64)
    kept = 0
    for place in range(len(items)):
        order[kept] = place
        kept += not scores[place] < bar
    order = order[:kept]
    ties = np.empty(len(items), np.int64)
    for contender in order:
        ties[contender] = item_ties[items[contender]]

    # Sort the contenders, by a bottom-up merge sort.
    spare = np.empty(kept, np.int64)
    length = 1
    while length < kept:
        _merge_runs(scores, ties, order, spare, length)
        sorted_further = spare
        spare = order
        order = sorted_further
        length *= 2

    best_items = np.empty(min(count, kept), np.int64)
    best_scores = np.empty(len(best_items), scores.dtype)
    for rank in range(len(best_items)):
        best_items[rank] = items[order[rank]]
        best_scores[rank] = scores[order[rank]]
    return best_items, best_scores


@inlined
def _keep_reaching(things: Rows, scores: Floats, bar: Any) -> int:
    """Move the things whose score reaches the bar to the front, and return how many they are."""
    kept = 0
    for place in range(len(things)):
        things[kept] = things[place]
        kept += scores[place] >= bar
    return kept


@kernel
def leading_items(scores: Floats, eligible: Mask, count: int, floor: float) -> Rows:
    """The eligible items with the best `count` scores above `floor`, and any that tie or come near.

    `scores` has one for each item, and is read as a table with many columns. The columns' maxima
    give a threshold that `count` items reach, so only a few columns are read item by item.
    """
    lowest = np.float32(floor)
    width = max(min(_COLUMNS_A_RESULT * count, len(scores)), len(scores) // _MOST_ROWS, 1)

    # Find each column's best eligible score.
    maxima = np.full(width, lowest, np.float32)
    for start in range(0, len(scores), width):
        row = scores[start : start + width]
        are_eligible = eligible[start : start + width]
        for column in range(len(row)):
            score = row[column] if are_eligible[column] else lowest
            maxima[column] = max(maxima[column], score)

    # Keep the columns whose maximum reaches a threshold that `count` maxima reach.
    columns = np.empty(width, np.int64)
    contending = 0
    for column in range(width):
        columns[contending] = column
        maxima[contending] = maxima[column]
        contending += maxima[column] > lowest
    bar = lowest
    if contending >= count:
        bar = _bar_for(maxima[:contending], count)
        contending = _keep_reaching(columns[:contending], maxima, bar)

    # Read those columns item by item, and then raise the threshold on what they hold.
    items = np.empty(contending * (len(scores) // width + 1), np.int64)
    own_scores = np.empty(len(items), np.float32)
    found = 0
    for column in columns[:contending]:
        for item in range(column, len(scores), width):
            if scores[item] >= bar and scores[item] > lowest and eligible[item]:
                items[found] = item
                own_scores[found] = scores[item]
                found += 1
    bar = _bar_for(own_scores[:found], count)
    return items[: _keep_reaching(items[:found], own_scores, bar)]
