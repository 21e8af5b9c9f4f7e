"""Normalizes a log's timestamps, so that a few stray times cannot stretch its timeline."""

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.weighting import DAY
from nearkin.ranks import ALONE, Ranks

_SAMPLE = 200_000


def on_timeline(times: Floats, ranks: Ranks = ALONE) -> Floats:
    """The times, with each long empty gap shortened to the usual gap between two events.

    The order is kept. Earlier events move forward to meet later ones, but the last few move back to
    meet the rest, so that "now" is where the bulk of the log ends.
    """
    sample = sample_of(times, ranks)
    distinct = np.unique(_outline(times, sample, ranks))
    span = _span(sample)
    gaps = np.diff(distinct)
    if not len(gaps):
        return times
    usual = np.quantile(gaps, 0.5, method="lower") if len(gaps) > 2 or span else 0
    last_few = np.searchsorted(distinct, _without_handful(sample)[1])
    long = gaps > max(7 * DAY, 4 * usual, span / 50)
    long[last_few:] = gaps[last_few:] > max(4 * usual, span / 500)
    if not len(places := np.flatnonzero(long)):
        return times
    short = np.minimum(gaps[places], max(span / ranks.total(len(times)), 1e-3))
    # Lay each run of events after the one before. Summing the gaps would lose precision.
    firsts = distinct[np.append(0, places + 1)]
    lengths = distinct[np.append(places, -1)] - firsts
    begins = np.append(0, (lengths[:-1] + short).cumsum())
    anchor = np.searchsorted(places, last_few)
    begins = firsts[anchor] + (begins - begins[anchor])
    run = np.searchsorted(firsts, times, "right") - 1
    return np.where(run == anchor, times, begins[run] + (times - firsts[run]))


def beside_their_items(moved: Floats, times: Floats, items: Rows, ranks: Ranks) -> Floats:
    """The `moved` times, with each far too early event dated at its item's first sound event."""
    if moved is times or not ranks.max((early := times < _ends(times, ranks)[0]).any()):
        return moved
    firsts = np.full(ranks.max(items.max()) + 1, np.inf)
    np.minimum.at(firsts, items[~early], moved[~early])
    firsts = ranks.min(firsts)
    return np.where(early & np.isfinite(firsts)[items], firsts[items], moved)


def stray_times(times: Floats, ranks: Ranks = ALONE) -> str | None:
    """A warning of the events that lie far outside the span of the rest."""
    ends = _ends(times, ranks)
    if not len(strays := ranks.joined(times[(times < ends[0]) | (times > ends[1])])):
        return None
    farthest = strays[np.abs(strays - ends[0]).argmax()]
    return (
        f"{len(strays):,} of the events {'is' if len(strays) == 1 else 'are'} dated far outside "
        f"the rest, which run from {_day(ends[0])} to {_day(ends[1])}; one is of {_day(farthest)}. "
        "They count as their item's first, or as the log's last. Check their times."
    )


def sample_of(times: Floats, ranks: Ranks) -> Floats:
    """A sample with the same quantiles as the times of all ranks together."""
    if ranks.size == 1:
        return times
    step = ranks.total(len(times)) // _SAMPLE + 1
    return ranks.joined(np.sort(times)[step // 2 :: step])


def _outline(times: Floats, sample: Floats, ranks: Ranks) -> Floats:
    """A subset of all ranks' times that keeps their first, their last and their long gaps."""
    if ranks.size == 1:
        return times
    distinct = np.unique(times)
    changes = np.diff(distinct // np.clip(_span(sample) / 2000, 1e-3, DAY)) > 0
    return np.append(sample, ranks.joined(distinct[np.r_[True, changes] | np.r_[changes, True]]))


def _ends(times: Floats, ranks: Ranks) -> list[float]:
    """The first and the last time that is no stray."""
    sample = sample_of(times, ranks)
    (first, last) = _without_handful(sample)
    times = _outline(times, sample, ranks)
    far = max(30 * DAY, _span(sample) / 2)
    early = np.unique(times[times <= first])[::-1]
    return [_before_a_gap(side, far) for side in (early, np.unique(times[times >= last]))]


def _span(times: Floats) -> float:
    """The log's duration, estimated from the middle 80% of its events."""
    first, last = np.quantile(times, [0.1, 0.9], method="nearest")
    return 1.25 * float(last - first)


def _without_handful(times: Floats) -> tuple[float, float]:
    """The first and last time after trimming 1% of the events at each end, more in a small log."""
    handful = max(len(times) // 100, min(len(times) // 10, 50))
    parted = np.partition(times, [handful, -handful - 1])
    return parted[handful], parted[-handful - 1]


def _before_a_gap(outwards: Floats, far: float) -> float:
    """The last time before the first gap longer than `far`, going outwards from the bulk."""
    return float(outwards[np.append(np.abs(np.diff(outwards)) > far, True).argmax()])


def _day(time: float) -> str:
    return str(np.datetime64(int(np.clip(time, -1e15, 1e15)), "s").astype("datetime64[D]"))
