"""Normalizes a log's timestamps, so that a few stray times cannot stretch its timeline.

Training lets old events decay. One event dated 1970 or 2099 would then make all others look equally
new or equally old. A stray is such an event: one that a long gap parts from the bulk of the log.

A "rank" is one process of a distributed training, which holds a share of the users.
"""

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.weighting import DAY
from nearkin.ranks import ALONE, Ranks

_SAMPLED_TIMES = 200_000  # the rough size of `sample_of`, in distributed training
_MILLISECOND = 1e-3
# A gap is long if it is several times the median gap, and a noticeable share of the log's span.
_TIMES_THE_MEDIAN = 4
_SHORTEST_LONG_GAP = 7 * DAY
_GAPS_PER_SPAN = 50
_GAPS_PER_SPAN_AFTER_BULK = 500  # stricter, since a late stray would move "now" for all events
_BINS_PER_SPAN = 4 * _GAPS_PER_SPAN_AFTER_BULK  # so that no long gap fits inside one bin


def on_timeline(times: Floats, ranks: Ranks = ALONE) -> Floats:
    """The times, with each long empty gap shortened to the usual gap between two events.

    The order is kept. Earlier events move forward to meet later ones, but the last few move back to
    meet the rest, so that "now" is where the bulk of the log ends.
    """
    sample = sample_of(times, ranks)
    distinct = np.unique(_outline(times, sample, ranks))
    if len(distinct) < 2:
        return times
    span = _span(sample)
    gaps = np.diff(distinct)
    _, last_of_bulk = _bulk(sample)
    end_of_bulk = int(np.searchsorted(distinct, last_of_bulk))
    long_gaps = _long_gaps(gaps, span, end_of_bulk)
    if not len(long_gaps):
        return times
    mean_gap = max(span / ranks.total(len(times)), _MILLISECOND)
    shortened = np.minimum(gaps[long_gaps], mean_gap)

    # The long gaps divide the events into runs. Each run is laid after the one before, since
    # summing all the gaps would lose precision. The run in which the bulk ends stays in place.
    old_starts = distinct[np.append(0, long_gaps + 1)]
    durations = distinct[np.append(long_gaps, -1)] - old_starts
    offsets = np.append(0, (durations[:-1] + shortened).cumsum())
    anchor = np.searchsorted(long_gaps, end_of_bulk)
    new_starts = old_starts[anchor] + (offsets - offsets[anchor])
    run = np.searchsorted(old_starts, times, "right") - 1
    return np.where(run == anchor, times, new_starts[run] + (times - old_starts[run]))


def _long_gaps(gaps: Floats, span: float, end_of_bulk: int) -> Rows:
    """The positions of the gaps to shorten. After the bulk, a much shorter gap counts as long."""
    median = np.quantile(gaps, 0.5, method="lower") if len(gaps) > 2 or span else 0
    unusual = _TIMES_THE_MEDIAN * median
    is_long = gaps > max(_SHORTEST_LONG_GAP, unusual, span / _GAPS_PER_SPAN)
    is_long[end_of_bulk:] = gaps[end_of_bulk:] > max(unusual, span / _GAPS_PER_SPAN_AFTER_BULK)
    return np.flatnonzero(is_long)


def redate_early_strays(moved: Floats, times: Floats, items: Rows, ranks: Ranks) -> Floats:
    """Date each far too early event at its item's first sound event, so it cannot age the item.

    `moved` is the result of `on_timeline(times)`.
    """
    if moved is times:
        return moved
    first, _ = _range_without_strays(times, ranks)
    is_early = times < first
    if not ranks.max(is_early.any()):
        return moved
    first_of_item = np.full(ranks.max(items.max()) + 1, np.inf)
    np.minimum.at(first_of_item, items[~is_early], moved[~is_early])
    first_of_item = ranks.min(first_of_item)
    has_sound_event = np.isfinite(first_of_item)
    return np.where(is_early & has_sound_event[items], first_of_item[items], moved)


def stray_times(times: Floats, ranks: Ranks = ALONE) -> str | None:
    """A warning of the events that lie far outside the span of the rest."""
    first, last = _range_without_strays(times, ranks)
    strays = ranks.joined(times[(times < first) | (times > last)])
    if not len(strays):
        return None
    farthest = strays[np.abs(strays - first).argmax()]
    return (
        f"{len(strays):,} of the events {'is' if len(strays) == 1 else 'are'} dated far outside "
        f"the rest, which run from {_day(first)} to {_day(last)}; one is of {_day(farthest)}. "
        "They count as their item's first, or as the log's last. Check their times."
    )


def sample_of(times: Floats, ranks: Ranks) -> Floats:
    """A sample with the same quantiles as the times of all ranks together."""
    if ranks.size == 1:
        return times
    step = ranks.total(len(times)) // _SAMPLED_TIMES + 1
    return ranks.joined(np.sort(times)[step // 2 :: step])


def _outline(times: Floats, sample: Floats, ranks: Ranks) -> Floats:
    """A subset of all ranks' times that keeps their first, their last and their long gaps."""
    if ranks.size == 1:
        return times
    distinct = np.unique(times)
    bin_width = np.clip(_span(sample) / _BINS_PER_SPAN, _MILLISECOND, DAY)
    bin_changes = np.diff(distinct // bin_width) > 0
    is_first_or_last_of_bin = np.r_[True, bin_changes] | np.r_[bin_changes, True]
    return np.append(sample, ranks.joined(distinct[is_first_or_last_of_bin]))


def _range_without_strays(times: Floats, ranks: Ranks) -> tuple[float, float]:
    """The first and the last time that is no stray."""
    sample = sample_of(times, ranks)
    first_of_bulk, last_of_bulk = _bulk(sample)
    times = _outline(times, sample, ranks)
    far = max(30 * DAY, _span(sample) / 2)  # a month, or half of the log
    earlier = np.unique(times[times <= first_of_bulk])[::-1]
    later = np.unique(times[times >= last_of_bulk])
    return _before_a_gap(earlier, far), _before_a_gap(later, far)


def _span(times: Floats) -> float:
    """The log's duration, estimated from the middle 80% of its events."""
    first, last = np.quantile(times, [0.1, 0.9], method="nearest")
    return 1.25 * float(last - first)  # 100% / 80%


def _bulk(times: Floats) -> tuple[float, float]:
    """The first and last time after trimming 1% of the events at each end, more in a small log."""
    trimmed = max(len(times) // 100, min(len(times) // 10, 50))
    partitioned = np.partition(times, [trimmed, -trimmed - 1])
    return partitioned[trimmed], partitioned[-trimmed - 1]


def _before_a_gap(outwards: Floats, far: float) -> float:
    """The last time before the first gap longer than `far`, going outwards from the bulk."""
    is_before_gap = np.append(np.abs(np.diff(outwards)) > far, True)
    return float(outwards[is_before_gap.argmax()])


def _day(time: float) -> str:
    seconds = int(np.clip(time, -1e15, 1e15))  # a stray may be too large for NumPy's dates
    return str(np.datetime64(seconds, "s").astype("datetime64[D]"))
