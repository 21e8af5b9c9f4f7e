"""The one clock: a log's own timeline, which no handful of events can stretch."""

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.weighting import DAY
from nearkin.ranks import ALONE, Ranks

_SAMPLE = 200_000


def on_timeline(times: Floats, ranks: Ranks = ALONE) -> Floats:
    """With each long empty stretch shortened to the usual space between two events.

    Order stays. Earlier events move up to later ones, but the last few move back to the rest, so
    "now" is where the log really ends.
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
    # Each run of events is laid after the one before. Sums of the gaps would lose their digits.
    firsts = distinct[np.append(0, places + 1)]
    lengths = distinct[np.append(places, -1)] - firsts
    begins = np.append(0, (lengths[:-1] + short).cumsum())
    anchor = np.searchsorted(places, last_few)
    begins = firsts[anchor] + (begins - begins[anchor])
    run = np.searchsorted(firsts, times, "right") - 1
    return np.where(run == anchor, times, begins[run] + (times - firsts[run]))


def beside_their_items(moved: Floats, times: Floats, items: Rows, ranks: Ranks) -> Floats:
    """The `moved` times, in which one that was far too early is no older than its item."""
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
    """Times that have the quantiles of every rank's together."""
    if ranks.size == 1:
        return times
    step = ranks.total(len(times)) // _SAMPLE + 1
    return ranks.joined(np.sort(times)[step // 2 :: step])


def _outline(times: Floats, sample: Floats, ranks: Ranks) -> Floats:
    """Times that have the ends and the long gaps of every rank's together."""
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
    """Of the bulk of the events."""
    first, last = np.quantile(times, [0.1, 0.9], method="nearest")
    return 1.25 * float(last - first)


def _without_handful(times: Floats) -> tuple[float, float]:
    """The first and the last time, but for a hundredth of the events, or more of a small log's."""
    handful = max(len(times) // 100, min(len(times) // 10, 50))
    parted = np.partition(times, [handful, -handful - 1])
    return parted[handful], parted[-handful - 1]


def _before_a_gap(outwards: Floats, far: float) -> float:
    return float(outwards[np.append(np.abs(np.diff(outwards)) > far, True).argmax()])


def _day(time: float) -> str:
    return str(np.datetime64(int(np.clip(time, -1e15, 1e15)), "s").astype("datetime64[D]"))
