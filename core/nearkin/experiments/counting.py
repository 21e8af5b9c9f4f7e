"""What each arm's users were shown, and what they did then."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from nearkin.data.effects import Effect
from nearkin.data.weighting import Weighting
from nearkin.events.log import EventLog
from nearkin.events.shown import items_of
from nearkin.experiments.participants import Participants, Query
from nearkin.experiments.statistics import pooled_cap
from nearkin.store.experiment import Experiment

ON_SHOWN = "events on shown items"
VALUE = "value"

_ROWS_AT_ONCE = 8192
_VALUE_DECIMALS = 9  # less counts as nothing, so that no square or ratio leaves a float's range
_TAKING_BACK = {Effect.RETURN, Effect.UNDO}
_NEVER_A_SUCCESS = {Effect.SEEN, Effect.DISLIKE, *_TAKING_BACK}
_JUDGED_COLUMNS = {
    "type": pa.string(),
    "weight": pa.float64(),
    "time": pa.float64(),
    "effect": pa.int8(),
}


@dataclass
class Counts:
    """Of one arm. Each pair is the sum of its users' capped amounts, and the sum of the squares."""

    users: int = 0
    lists: int = 0
    dropped: int = 0
    versions: list[int] = field(default_factory=list)
    users_by_type: dict[str, int] = field(default_factory=dict)
    on_shown: tuple[float, float] = 0, 0
    value: tuple[float, float] = 0, 0
    beyond_cap: dict[str, float] = field(default_factory=dict)  # what the cap cut off, by measure


class _Outcome(NamedTuple):
    """An event, as the report counts it."""

    participant: str
    arm: str
    item: str
    type: str
    time: float
    is_success: bool
    value: float


def count(
    log: EventLog, experiment: Experiment, weighting: Weighting | None = None
) -> dict[str, Counts]:
    """`weighting` is the model's, which says what each type of event means."""
    counts = defaultdict[str, Counts](Counts)
    if not log.database.exists:
        return counts
    participants = Participants(experiment, log.model)
    tally = _Tally()
    with log.database.snapshot() as connection:
        if connection.dialect.name == "postgresql":
            # Its statistics do not know a young experiment, so it would expect one list, and
            # compare every row with every other.
            connection.exec_driver_sql("SET LOCAL enable_nestloop = off")
        for arm, users in connection.execute(participants.users_by_arm()):
            counts[arm].users = users
        for arm, version, lists in connection.execute(participants.lists_by_arm_and_version()):
            counts[arm].versions.append(version)
            counts[arm].lists += lists
        for arm, lists in connection.execute(participants.dropped_by_arm()):
            counts[arm].dropped = int(lists)

        # Both come participant by participant, so only one participant's are held at a time.
        with (
            _streamed(connection, participants.events()) as events,
            _streamed(connection, participants.lists_of_the_active()) as shown,
        ):
            outcomes = _outcomes(events, weighting or Weighting(), experiment.goal)
            for own_outcomes, own_lists in zip(_grouped(outcomes), _grouped(shown), strict=True):
                tally.add(own_outcomes, _first_shown(own_lists))
    tally.fill(counts)
    return counts


class _Tally:
    """What each participant with an event did, by arm."""

    def __init__(self) -> None:
        self._users_by_type = defaultdict[str, Counter[str]](Counter)
        self._spellings: dict[str, str] = {}
        self._on_shown: dict[str, array[float]] = defaultdict(lambda: array("d"))
        self._value: dict[str, array[float]] = defaultdict(lambda: array("d"))

    def add(self, outcomes: Iterable[_Outcome], first_shown: Mapping[str, float]) -> None:
        """One participant's events."""
        types = set()
        on_shown = 0
        value = 0.0
        for outcome in outcomes:
            value += outcome.value
            if outcome.is_success:
                types.add(self._spellings.setdefault(outcome.type.lower(), outcome.type))
                on_shown += first_shown.get(outcome.item, np.inf) <= outcome.time
        self._users_by_type[outcome.arm].update(types)
        self._on_shown[outcome.arm].append(on_shown)
        self._value[outcome.arm].append(round(value, _VALUE_DECIMALS))

    def fill(self, counts: Mapping[str, Counts]) -> None:
        on_shown_cap = pooled_cap(map(np.asarray, self._on_shown.values()))
        value_cap = pooled_cap(map(np.asarray, self._value.values()))
        for arm, users_by_type in self._users_by_type.items():
            own = counts[arm]
            own.users_by_type = dict(users_by_type)
            own.on_shown, own.beyond_cap[ON_SHOWN] = _capped(self._on_shown[arm], on_shown_cap)
            own.value, own.beyond_cap[VALUE] = _capped(self._value[arm], value_cap)


def _capped(amounts: "array[float]", cap: float) -> tuple[tuple[float, float], float]:
    """The sum and the sum of squares under the cap, and the sum of what it cuts off."""
    whole = np.asarray(amounts)
    capped = whole.clip(-cap, cap)
    return (float(capped.sum()), float(capped @ capped)), float((whole - capped).sum())


def _outcomes(events: sa.Result[Any], weighting: Weighting, goal: str) -> Iterator[_Outcome]:
    """A success is what the model counts as a like. So is the goal, which its data may lack."""
    for rows in events.partitions():
        columns = dict(zip(events.keys(), zip(*rows, strict=True), strict=True))
        judged = {name: pa.array(columns[name], kind) for name, kind in _JUDGED_COLUMNS.items()}
        weights, effects = weighting.judge(pa.record_batch(judged))
        for row, weight, effect in zip(rows, weights.tolist(), effects.tolist(), strict=True):
            kind = row.type or ""
            is_goal = bool(goal) and kind.lower() == goal.lower()
            is_success = weight > 0 or (is_goal and effect not in _NEVER_A_SUCCESS)
            value = _earned(row.value or 0.0, effect)
            yield _Outcome(row.participant, row.arm, row.item, kind, row.time, is_success, value)


def _earned(value: float, effect: int) -> float:
    """Trackers send a refund with either sign, and an item's price with any event."""
    if effect in _TAKING_BACK:
        return -abs(value)
    if effect == Effect.DISLIKE:
        return min(value, 0.0)
    return value


def _first_shown(latest_first: Iterable[sa.Row[Any]]) -> dict[str, float]:
    """When each item of one participant's lists was first shown."""
    times: dict[str, float] = {}
    for _, time, item_ids in latest_first:
        times.update(dict.fromkeys(items_of(item_ids), time))
    return times


def _streamed(connection: sa.Connection, query: Query) -> sa.Result[Any]:
    return connection.execute(query.execution_options(yield_per=_ROWS_AT_ONCE))


def _grouped(rows: Iterable[Any]) -> Iterator[Iterator[Any]]:
    return (own for _, own in groupby(rows, attrgetter("participant")))
