"""Counts an experiment's results from the event log: what each arm's users saw, and then did.

An arm is one side of the A/B test. The database streams each participant's timeline of lists and
events. A user's amounts are capped before they are summed, so that one heavy user cannot decide the
result.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import pyarrow as pa
import sqlalchemy as sa

from nearkin.data.effects import Effect
from nearkin.data.weighting import Weighting
from nearkin.events.impressions import items_of
from nearkin.events.log import EventLog
from nearkin.experiments.queries import Queries
from nearkin.experiments.statistics import CappedSums, capped_sums
from nearkin.store.experiment import Experiment

_ROWS_AT_ONCE = 8192
# A user's value is rounded, so that no square or ratio leaves a float's range.
_VALUE_DECIMALS = 9
_TAKING_BACK = {Effect.RETURN, Effect.UNDO}
_NEVER_A_SUCCESS = {Effect.SEEN, Effect.DISLIKE, *_TAKING_BACK}
_NO_SUMS = CappedSums()


@dataclass
class Counts:
    """One arm's totals."""

    users: int = 0
    lists: int = 0
    dropped: int = 0
    versions: list[int] = field(default_factory=list)
    users_by_type: dict[str, int] = field(default_factory=dict)
    on_shown: CappedSums = _NO_SUMS  # successes on items that the user was shown
    value: CappedSums = _NO_SUMS


class _CountedList(NamedTuple):
    participant: str
    arm: str
    item_ids: str  # as they are stored


class _CountedEvent(NamedTuple):
    """An event, as the report counts it."""

    participant: str
    item: str
    type: str
    is_success: bool
    value: float


def count(
    log: EventLog, experiment: Experiment, weighting: Weighting | None = None
) -> dict[str, Counts]:
    """The totals of each arm. `weighting` is the model's, and says what each event type means."""
    counts = defaultdict[str, Counts](Counts)
    if not log.database.exists:
        return counts
    queries = Queries(experiment, log.model)
    tally = _Tally()
    with log.database.snapshot() as connection:
        if connection.dialect.name == "postgresql":
            # The planner expects few lists, and would scan them all for each event that names one.
            connection.exec_driver_sql("SET LOCAL enable_nestloop = off")
        for arm, version, lists in connection.execute(queries.lists_by_arm_and_version()):
            counts[arm].versions.append(version)
            counts[arm].lists += lists
        for arm, lists in connection.execute(queries.dropped_by_arm()):
            counts[arm].dropped = int(lists)
        timelines = queries.timelines().execution_options(yield_per=_ROWS_AT_ONCE)
        with connection.execute(timelines) as rows:
            steps = _timeline_steps(rows, weighting or Weighting(), experiment.goal)
            for _, timeline in groupby(steps, attrgetter("participant")):
                tally.add(timeline)
    tally.fill(counts)
    return counts


class _Tally:
    """What each participant did, by arm."""

    def __init__(self) -> None:
        self._users_by_type = defaultdict[str, Counter[str]](Counter)
        self._spellings: dict[str, str] = {}  # the first of each type, by its lower case
        self._on_shown: dict[str, array[float]] = defaultdict(lambda: array("d"))
        self._value: dict[str, array[float]] = defaultdict(lambda: array("d"))

    def add(self, timeline: Iterable[_CountedList | _CountedEvent]) -> None:
        """Add one participant, who counts from their first list on, and in that list's arm."""
        arm = ""
        shown: set[str] = set()
        types = set()
        on_shown = 0
        value = 0.0
        for step in timeline:
            if isinstance(step, _CountedList):
                arm = arm or step.arm
                shown.update(items_of(step.item_ids))
            elif arm:
                value += step.value
                if step.is_success:
                    types.add(self._spellings.setdefault(step.type.lower(), step.type))
                    on_shown += step.item in shown
        self._users_by_type[arm].update(types)
        self._on_shown[arm].append(on_shown)
        self._value[arm].append(round(value, _VALUE_DECIMALS))

    def fill(self, counts: Mapping[str, Counts]) -> None:
        on_shown = capped_sums(self._on_shown)
        value = capped_sums(self._value)
        for arm, users_by_type in self._users_by_type.items():
            own = counts[arm]
            own.users = len(self._value[arm])
            own.users_by_type = dict(users_by_type)
            own.on_shown = on_shown[arm]
            own.value = value[arm]


def _timeline_steps(
    timelines: sa.Result[Any], weighting: Weighting, goal: str
) -> Iterator[_CountedList | _CountedEvent]:
    """The rows as lists and events, in the same order. A row without an arm is an event."""
    for rows in timelines.partitions():
        outcomes = _outcomes([row for row in rows if row.arm is None], weighting, goal)
        for row in rows:
            if row.arm is None:
                yield next(outcomes)
            else:
                yield _CountedList(row.participant, row.arm, row.item_ids)


def _outcomes(
    events: Sequence[sa.Row[Any]], weighting: Weighting, goal: str
) -> Iterator[_CountedEvent]:
    """Decide each event's value, and whether it is a success.

    A success is what the model counts as a like. An event of the experiment's goal type is one too,
    since the training data may have lacked that type.
    """
    columns = {
        "type": pa.array([event.type for event in events], pa.string()),
        "weight": pa.array([event.weight for event in events], pa.float64()),
        "time": pa.array([event.time for event in events], pa.float64()),
        "effect": pa.array([event.effect for event in events], pa.int8()),
    }
    weights, effects = weighting.judge(pa.record_batch(columns))
    for event, weight, effect in zip(events, weights.tolist(), effects.tolist(), strict=True):
        kind = event.type or ""
        is_goal = bool(goal) and kind.lower() == goal.lower()
        is_success = weight > 0 or (is_goal and effect not in _NEVER_A_SUCCESS)
        value = _signed_value(event.value or 0.0, effect)
        yield _CountedEvent(event.participant, event.item, kind, is_success, value)


def _signed_value(value: float, effect: int) -> float:
    """What an event earned. A return or an undo subtracts, and a dislike never adds.

    Trackers send a refund with either sign, and an item's price with any event.
    """
    if effect in _TAKING_BACK:
        return -abs(value)
    if effect == Effect.DISLIKE:
        return min(value, 0.0)
    return value
