"""Reports each placement's lists, clicks, goals and value, by day.

A placement is a named place on a page. An event counts for it if the event carries the id of one of
its lists. A goal is an event of the type to aim for, such as a purchase, and value is the sum of
the values that the events were recorded with.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from nearkin.data.effects import Effect
from nearkin.data.event_types import Family, usual_family
from nearkin.data.weighting import DAY, Weighting
from nearkin.errors import InputError, echo, suggest
from nearkin.events.impressions import DAYS_KEPT
from nearkin.events.log import EventLog
from nearkin.placements.report_queries import ReportQueries, TypeMeanings

_VALUE_DECIMALS = 6  # so that 0.1 and 0.2 make 0.3
_USUAL_GOAL = "purchase"  # stands for any type of that family, where no goal is named


@dataclass
class DayFigures:
    """The totals for the lists that were shown on one day, even if their events came later."""

    day: str = ""  # such as 2026-11-27, in UTC
    lists: int = 0
    clicks: int = 0  # an item counts once for each list
    goals: int = 0
    value: float = 0.0


@dataclass(frozen=True)
class PlacementFigures:
    name: str
    lists: int
    clicks: int
    goals: int
    value: float
    dropped: int  # further lists that were shown, and could not be logged
    days: list[DayFigures] = field(default_factory=list)  # oldest first; none without a list


@dataclass(frozen=True)
class PlacementReport:
    since: str  # the report's first day
    goal: str  # the type of event that counts as a goal
    placements: list[PlacementFigures]
    warnings: list[str]


_Days = defaultdict[str, defaultdict[int, DayFigures]]  # by placement and day


class _Counts(NamedTuple):
    days: _Days
    dropped: dict[str, int]  # lists, by placement
    types: list[str]  # of the events that name a list


def placement_report(
    log: EventLog, weighting: Weighting, names: Iterable[str] = (), *, days: int = 0, goal: str = ""
) -> PlacementReport:
    """Report on the last `days` days, today included, or by default on every list still kept.

    The report has the placements in `names`, and any other that has lists. `weighting` is the live
    version's, which says what each type of event means. `goal` replaces that version's goal.
    """
    if not 0 <= days <= DAYS_KEPT:
        raise InputError(
            f"days must be from 1 to {DAYS_KEPT}, as older lists are gone; got {days}."
        )
    today = int(time.time() // DAY)
    first_day = today - (days - 1 if days else DAYS_KEPT)
    queries = ReportQueries(log.model, first_day, today + 1)  # another machine's clock may be ahead
    goal = goal or weighting.goal or ""
    counts = _count(log, queries, weighting, goal)
    logged_names = sorted({*counts.days, *counts.dropped})
    placements = [
        _figures(name, counts.days[name], counts.dropped.get(name, 0))
        for name in dict.fromkeys([*names, *logged_names])
    ]
    warnings = _goal_warnings(counts.types, weighting, goal)
    return PlacementReport(_date(first_day), goal or _USUAL_GOAL, placements, warnings)


def _count(log: EventLog, queries: ReportQueries, weighting: Weighting, goal: str) -> _Counts:
    """Run all the queries on one snapshot of the event log."""
    days = _Days(lambda: defaultdict(DayFigures))
    log.require()
    if not log.database.exists:
        return _Counts(days, dropped={}, types=[])
    with log.database.snapshot() as connection:
        if connection.dialect.name == "postgresql":  # or it would sort the events on disk
            connection.exec_driver_sql("SET LOCAL work_mem = '64MB'")
        _count_lists(connection, queries, days)
        types = [type or "" for type in connection.scalars(queries.types())]
        _count_outcomes(connection, queries, _meanings(types, weighting, goal), days)
        dropped = {name: int(lists) for name, lists in connection.execute(queries.dropped())}
    return _Counts(days, dropped, types)


def _count_lists(connection: sa.Connection, queries: ReportQueries, counted: _Days) -> None:
    for name in _logged_names(connection, queries):
        for day, lists in connection.execute(queries.lists_by_day(name)):
            if lists:
                counted[name][day].lists = lists


def _logged_names(connection: sa.Connection, queries: ReportQueries) -> Iterator[str]:
    """The placements that have lists, one index lookup each. DISTINCT would read every list."""
    name = connection.scalar(queries.placement_after(""))
    while name is not None:
        yield name
        name = connection.scalar(queries.placement_after(name))


def _count_outcomes(
    connection: sa.Connection, queries: ReportQueries, meanings: TypeMeanings, counted: _Days
) -> None:
    outcomes = queries.outcomes(meanings, connection.dialect.name)
    for name, day, clicks, goals, value in connection.execute(outcomes):
        figures = counted[name][int(day)]
        figures.clicks = clicks
        figures.goals = int(goals)
        figures.value = round(value or 0.0, _VALUE_DECIMALS)


def _meanings(types: list[str], weighting: Weighting, goal: str) -> TypeMeanings:
    """A click is any like but the goal, also of a type that the model was not trained on."""
    effects = {type: weighting.effect_of(type) for type in types}
    likes = [type for type in types if effects[type] is Effect.LIKE or weighting.lacks(type)]
    if goal:
        goals = [type for type in types if type.lower() == goal.lower()]
    else:
        goals = [type for type in likes if usual_family(type) is Family.PURCHASE]
    # A goal such as `view` is a click too.
    clicks = [type for type in likes if type not in goals or usual_family(type) is Family.OTHER]
    is_models_goal = bool(goal) and goal.lower() == (weighting.goal or "").lower()
    return TypeMeanings(clicks, goals, effects, tokens_may_reach_goal=is_models_goal)


def _goal_warnings(types: list[str], weighting: Weighting, goal: str) -> list[str]:
    """Explain a count of no goals, if neither the lists' events nor the data have the goal."""
    known = sorted({*types, *weighting.types} - {""})
    if _meanings(known, weighting, goal).goals or not (goal or known):
        return []
    goal = goal or _USUAL_GOAL
    return [
        f"No goals are counted, as the goal {echo(goal)} is none of the types of event in these "
        f"lists or in the training data. {suggest(goal, known)}"
    ]


def _figures(name: str, by_day: Mapping[int, DayFigures], dropped: int) -> PlacementFigures:
    days = []
    for day, figures in sorted(by_day.items()):
        figures.day = _date(day)
        days.append(figures)
    return PlacementFigures(
        name,
        lists=sum(day.lists for day in days),
        clicks=sum(day.clicks for day in days),
        goals=sum(day.goals for day in days),
        value=round(sum((day.value for day in days), 0.0), _VALUE_DECIMALS),
        dropped=dropped,
        days=days,
    )


def _date(day: int) -> str:
    return (date(1970, 1, 1) + timedelta(days=day)).isoformat()
