"""Deduplicates the event log against the training data, so that each event counts once.

A shop may both record a purchase through the server and export it in the next training file. Such a
recorded event and its row in the data are twins: they have the same user, item, effect and type.
Twins are paired one to one, the most certain matches first: by event id, then by time, and last
allowing for a wrong time zone.

A "rank" is one process of a distributed training, which holds a share of the users.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.effects import Effect
from nearkin.data.event_types import in_lower_case
from nearkin.data.interactions import Interactions
from nearkin.data.vocabulary import Vocabulary
from nearkin.data.weighting import DAY

_HOUR = 3600.0
_TOLERANCE = 300.0  # seconds between a shop's own record of an event and the log's
_ZONE_STEP = 900.0  # every time zone is a multiple of this away from UTC
_FARTHEST_ZONE = 14 * _HOUR
_FEWEST_STEADY = 3  # pairs that must share an offset in time, for it to count as a time zone's
# The least share of the pairs in reach that must share it; summer time makes two offsets.
_STEADY_SHARE = 0.2


class _Side(NamedTuple):
    """The logged events, or the data's rows. Twins must be in the same group."""

    groups: Rows
    times: Floats
    unpaired: Mask


class _TwinPairs(NamedTuple):
    events: Rows
    rows: Rows


class _Pairing:
    """Pairs logged events with rows of the data, in rounds with ever wider windows of time."""

    def __init__(self, logged: _Side, data: _Side) -> None:
        self.logged = logged
        self.data = data

    def find(self, earliest: float, latest: float, rows: Mask | bool = True) -> _TwinPairs:
        """The most new pairs in which event time minus row time is in [earliest, latest)."""
        logged = self.logged
        data = self.data
        open_events = _in_order(logged, logged.unpaired, data.groups[data.unpaired & rows])
        open_rows = _in_order(data, data.unpaired & rows, logged.groups[open_events])
        events = _keys(logged, open_events)
        starts = events.searchsorted(_keys(data, open_rows, earliest)).tolist()
        ends = events.searchsorted(_keys(data, open_rows, latest)).tolist()
        # Each row takes the earliest event within its reach that no earlier row has taken.
        event_places = []
        row_places = []
        first_free = 0
        for row, (start, end) in enumerate(zip(starts, ends, strict=True)):
            place = max(first_free, start)
            if place < end:
                event_places.append(place)
                row_places.append(row)
                first_free = place + 1
        return _TwinPairs(open_events[event_places], open_rows[row_places])

    def mark_paired(self, pairs: _TwinPairs) -> int:
        self.logged.unpaired[pairs.events] = False
        self.data.unpaired[pairs.rows] = False
        return len(pairs.events)

    def pair(self, earliest: float, latest: float, rows: Mask | bool = True) -> int:
        return self.mark_paired(self.find(earliest, latest, rows))


def have_twins(logged: Interactions, data: Interactions, warn: Callable[[str], object]) -> Mask:
    """Which logged events the training data also has. Every rank must call it."""
    user = logged.users.rows(data.users)[data.user]
    item = logged.items.rows(data.items)[data.item]
    may_have_twin = (user >= 0) & (item >= 0)
    n_logged = len(logged)

    # Each column below holds the logged events, followed by the rows that may have a twin.
    users = np.append(logged.user, user[may_have_twin])
    items = np.append(logged.item, item[may_have_twin])
    effects = np.append(logged.effects, data.effects[may_have_twin]).clip(max=Effect.RETURN)
    types = _type_codes(logged, data, may_have_twin, effects)
    times = np.zeros(len(effects))
    if data.time is not None and logged.time is not None:
        times = np.append(logged.time, data.time[may_have_twin])
    unpaired = np.ones(len(effects), bool)

    def pairing_by(*columns: Rows) -> _Pairing:
        """The sides are views, so every pairing updates the one array `unpaired`."""
        groups = _groups([users, items, effects, *columns])
        return _Pairing(
            logged=_Side(groups[:n_logged], times[:n_logged], unpaired[:n_logged]),
            data=_Side(groups[n_logged:], times[n_logged:], unpaired[n_logged:]),
        )

    if data.id is not None:
        ids = _codes(_joined(logged.id, data.id.filter(may_have_twin)))
        has_id = ids[n_logged:] >= 0
        pairing_by(ids, types).pair(-np.inf, np.inf, has_id)
        # An event that was recorded without a type is the row with its id, of whatever type.
        is_typed = np.append(types[:n_logged] > 0, np.zeros(len(has_id), bool))
        pairing_by(ids, is_typed.astype(np.int32)).pair(-np.inf, np.inf, has_id)
    pairing = pairing_by(types)
    if data.time is None:
        pairing.pair(-np.inf, np.inf)
    else:
        _pair_by_time(pairing, data, warn)
    return ~unpaired[:n_logged]


def _type_codes(logged: Interactions, data: Interactions, rows: Mask, effects: Rows) -> Rows:
    """A code for the type of each logged event and then of these rows of the data. 0 is no type."""
    if data.type is None:
        return np.zeros(len(effects), np.int32)
    types = _codes(in_lower_case(_joined(logged.type, data.type.filter(rows)))) + 1
    types[effects >= Effect.DISLIKE] = 0  # an undo matches an undo, whatever its type is called
    return types


def _pair_by_time(pairing: _Pairing, data: Interactions, warn: Callable[[str], object]) -> None:
    precision = _precision(data)
    # An export may have only the dates of its older rows.
    are_dates = (pairing.data.times % DAY == 0) | (precision == DAY)
    pairing.pair(0, 1)  # the same second
    pairing.pair(0, DAY, are_dates)  # the same day
    pairing.pair(0, precision)  # the same time, as far as the data tells
    # The same again, allowing for two clocks that differ a little.
    pairing.pair(-_TOLERANCE, DAY + _TOLERANCE, are_dates)
    pairing.pair(-_TOLERANCE, precision + _TOLERANCE)
    for offset in _steady_offsets(pairing, data):
        count = data.ranks.total(pairing.pair(offset - _TOLERANCE, offset + _TOLERANCE))
        hours = abs(offset) / _HOUR
        amount = "1 hour" if hours == 1 else f"{hours:g} hours"
        warn(_about_zones(count, f"{amount} {'later' if offset < 0 else 'earlier'}"))
    if precision >= _HOUR:
        _pair_in_any_zone(pairing, data, precision, warn)


def _precision(data: Interactions) -> float:
    """The resolution of the data's times, in seconds: a day, an hour or a second.

    Dates may have two times of day in UTC, because of summer time.
    """
    assert data.time is not None
    is_round = not (data.time % _ZONE_STEP).any()
    if not all(data.ranks.gather(is_round)):
        return 1.0
    times_of_day = np.unique(data.ranks.joined(np.unique(data.time % DAY)))
    return DAY if len(times_of_day) <= 2 else _HOUR


def _steady_offsets(pairing: _Pairing, data: Interactions) -> list[float]:
    """Likely time zone errors: offsets in seconds by which many unpaired events follow a row."""
    pairs = pairing.find(-_FARTHEST_ZONE - _TOLERANCE, _FARTHEST_ZONE + _TOLERANCE)
    gaps = pairing.logged.times[pairs.events] - pairing.data.times[pairs.rows]
    gaps = data.ranks.joined(gaps)
    offsets = np.round(gaps / _ZONE_STEP) * _ZONE_STEP
    # Real repeat visits mostly come within an hour, and no zone's offset is that small.
    plausible = (np.abs(gaps - offsets) < _TOLERANCE) & (np.abs(offsets) >= _HOUR)
    fewest = max(_FEWEST_STEADY, _STEADY_SHARE * len(gaps))
    counts = Counter(offsets[plausible].tolist())
    return sorted(offset for offset, count in counts.items() if count >= fewest)


def _pair_in_any_zone(
    pairing: _Pairing, data: Interactions, precision: float, warn: Callable[[str], object]
) -> None:
    """Pair events with coarse rows up to a time zone's offset away.

    Whole days or hours show no steady offset, but events within the data's span should have rows.
    """
    assert data.time is not None
    end = data.ranks.max(data.time.max(initial=-np.inf)) + precision
    pairs = pairing.find(-_FARTHEST_ZONE, precision + _FARTHEST_ZONE)
    within = pairing.logged.times[pairs.events] < end
    count = data.ranks.total(within.sum())
    if count >= _FEWEST_STEADY:
        pairing.mark_paired(_TwinPairs(pairs.events[within], pairs.rows[within]))
        warn(_about_zones(count, "some hours off"))


def _about_zones(count: int, difference: str) -> str:
    return (
        f"The data has {count:,} of the recorded events too, but dated {difference}. They count "
        "once. Its times seem to be local ones: name their zone with --timezone, such as "
        "Europe/Berlin."
    )


def _groups(columns: list[Rows]) -> Rows:
    """A number for each distinct combination. No column has an entry below -1."""
    groups = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        combined = groups * (int(column.max(initial=0)) + 2) + column
        groups = np.unique(combined, return_inverse=True)[1]
    return groups


def _in_order(side: _Side, wanted: Mask, groups: Rows) -> Rows:
    """The indices of the wanted entries in these groups, sorted by group and then time."""
    places = np.flatnonzero(wanted & np.isin(side.groups, groups))
    return places[np.lexsort((side.times[places], side.groups[places]))]


def _keys(side: _Side, places: Rows, shift: float = 0.0) -> NDArray[np.complex128]:
    """Group and time as one number: NumPy orders complex ones by their real part first."""
    keys = side.groups[places].astype(np.complex128)
    keys.imag = side.times[places] + shift
    return keys


def _joined(*columns: pa.Array) -> pa.Array:
    return pa.concat_arrays([column.cast(pa.large_string()) for column in columns])


def _codes(texts: pa.Array) -> Rows:
    """A number for each distinct text, and -1 for none."""
    texts = texts.fill_null("")
    names, codes = Vocabulary.encode(texts)
    has_empty = names.ids[:1].to_pylist() == [""]  # which sorts first
    return codes - int(has_empty)
