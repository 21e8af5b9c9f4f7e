"""What each arm's users were shown, and what they did then. The database does the counting."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from nearkin.events import tables
from nearkin.events.log import EventLog
from nearkin.events.shown import holds
from nearkin.store.experiment import Experiment

_RECENT_LISTS = 200  # of a user, in which an event's item is looked for
_FAR_FUTURE = 1e12


@dataclass
class Counts:
    """Of one arm. Each pair is a sum over its users, and the sum of the squares."""

    users: int = 0
    lists: int = 0
    dropped: int = 0
    versions: list[int] = field(default_factory=list)
    users_by_type: dict[str, int] = field(default_factory=dict)
    on_shown: tuple[float, float] = 0, 0
    value: tuple[float, float] = 0, 0


def count(log: EventLog, experiment: Experiment) -> dict[str, Counts]:
    counts = defaultdict[str, Counts](Counts)
    if not log.database.exists:
        return counts
    lists, lost = tables.shown.alias(), tables.dropped.c
    own = _of(experiment, log.model, lists)
    users = _by(lists.c.arm, lists.c.user_id, first=sa.func.min(lists.c.time)).where(own).cte()
    events = _events(experiment, log.model, users)
    sizes = _by(lists.c.arm, users=_distinct(lists.c.user_id), lists=sa.func.count()).where(own)
    versions = _by(lists.c.arm, lists.c.version).where(own).order_by(lists.c.version)
    dropped = _by(lost.arm, lists=sa.func.sum(lost.lists))
    dropped = dropped.where(lost.model == log.model, lost.experiment == experiment.id)
    types = _by(events.c.arm, events.c.type, users=_distinct(events.c.user_id))
    types = types.where(events.c.is_like)
    with log.database.snapshot() as connection:
        for arm, *both in connection.execute(sizes):
            counts[arm].users, counts[arm].lists = both
        for arm, version in connection.execute(versions):
            counts[arm].versions.append(version)
        for arm, number in connection.execute(dropped):
            counts[arm].dropped = int(number)
        for arm, kind, number in connection.execute(types):
            counts[arm].users_by_type[kind or ""] = number
        for arm, *sums in connection.execute(_sums(experiment, log.model, events)):
            on_shown, squares, *value = map(float, sums)
            counts[arm].on_shown, counts[arm].value = (on_shown, squares), (value[0], value[1])
    return counts


def _of(experiment: Experiment, model: str, lists: sa.FromClause) -> sa.ColumnElement[bool]:
    during = lists.c.time <= (experiment.stopped or _FAR_FUTURE)
    return (lists.c.model == model) & (lists.c.experiment == experiment.id) & during


def _events(experiment: Experiment, model: str, users: sa.CTE) -> sa.Subquery:
    """Those from a user's first list until the stop.

    An event that names a list belongs to that list's user, and came after it whatever its clock
    says. So a visitor's arm keeps the purchase for which they logged in.
    """
    event, named = tables.events.c, tables.shown.alias()
    user = sa.func.coalesce(named.c.user_id, event.user_id)
    time = sa.case((named.c.time > event.time, named.c.time), else_=event.time)
    names = _of(experiment, model, named) & (named.c.request_id == event.request_id)
    during = (event.time >= experiment.started) | event.request_id.is_not(None)
    columns = users.c.arm, users.c.user_id, event.item_id, event.type, event.value
    return (
        sa.select(*columns, time.label("time"), event.effect.is_(None).label("is_like"))
        .select_from(tables.events.outerjoin(named, names).join(users, users.c.user_id == user))
        .where(event.model == model, during, time >= users.c.first)
        .where(event.time <= (experiment.stopped or _FAR_FUTURE))
        .subquery()
    )


def _sums(experiment: Experiment, model: str, events: sa.Subquery) -> sa.Select[*tuple[Any, ...]]:
    lists = tables.shown.alias()
    earlier = (lists.c.user_id == events.c.user_id) & (lists.c.time <= events.c.time)
    recent = sa.select(lists.c.item_ids).where(_of(experiment, model, lists), earlier)
    shown = recent.order_by(lists.c.time.desc()).limit(_RECENT_LISTS).correlate(events).subquery()
    was_shown = sa.exists().where(holds(shown.c.item_ids, events.c.item_id)).correlate(events)
    each = _by(
        events.c.arm,
        events.c.user_id,
        on_shown=sa.func.sum(sa.case((events.c.is_like & was_shown, 1), else_=0)),
        value=sa.func.coalesce(sa.func.sum(events.c.value), 0),
    ).subquery()
    powers = (power for c in (each.c.on_shown, each.c.value) for power in (c, c * c))
    return sa.select(each.c.arm, *map(sa.func.sum, powers)).group_by(each.c.arm)


def _by(
    *keys: sa.ColumnElement[Any], **aggregates: sa.ColumnElement[Any]
) -> sa.Select[*tuple[Any, ...]]:
    named = (column.label(name) for name, column in aggregates.items())
    return sa.select(*keys, *named).group_by(*keys)


def _distinct(column: sa.ColumnElement[Any]) -> sa.ColumnElement[int]:
    return sa.func.count(column.distinct())
