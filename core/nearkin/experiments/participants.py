"""Queries for who took part in an experiment, and for their events and lists."""

from typing import Any

import sqlalchemy as sa

from nearkin.events import tables
from nearkin.store.experiment import Experiment

Query = sa.Select[*tuple[Any, ...]]

_FAR_FUTURE = 1e12


class Participants:
    """A participant is a user or a visitor who got a list. The first list gives their arm."""

    def __init__(self, experiment: Experiment, model: str) -> None:
        self._experiment = experiment
        self._model = model
        self._end = experiment.stopped or _FAR_FUTURE
        self._ids = self._participants_by_id()

    def users_by_arm(self) -> Query:
        ids = self._ids.c
        return sa.select(ids.arm, sa.func.count(ids.participant.distinct())).group_by(ids.arm)

    def lists_by_arm_and_version(self) -> Query:
        shown = tables.shown
        keys = shown.c.arm, shown.c.version
        counted = sa.select(*keys, sa.func.count()).where(self._is_ours(shown))
        return counted.group_by(*keys).order_by(shown.c.version)

    def dropped_by_arm(self) -> Query:
        dropped = tables.dropped.c
        return (
            sa.select(dropped.arm, sa.func.sum(dropped.lists))
            .where(dropped.model == self._model, dropped.experiment == self._experiment.id)
            .group_by(dropped.arm)
        )

    def events(self) -> Query:
        """From each participant's first list until the stop, ordered by participant."""
        return self._events().order_by(self._ids.c.participant)

    def lists_of_the_active(self) -> Query:
        """Of the participants who have `events`, in the same order, each one's latest first."""
        shown = tables.shown
        ids = self._ids.alias()
        active = self._events().with_only_columns(self._ids.c.participant)
        return (
            sa.select(ids.c.participant, shown.c.time, shown.c.item_ids)
            .join_from(ids, shown, shown.c.user_id == ids.c.id)
            .where(self._is_ours(shown), ids.c.participant.in_(active))
            .order_by(ids.c.participant, shown.c.time.desc())
        )

    def _events(self) -> Query:
        """An event that names a list belongs to whoever got that list, and came after it."""
        event = tables.events.c
        ids = self._ids.c
        named = tables.shown.alias()
        is_named = self._is_ours(named) & (named.c.request_id == event.request_id)
        owner = sa.func.coalesce(named.c.user_id, event.user_id)
        time = sa.case((named.c.time > event.time, named.c.time), else_=event.time)
        may_be_during = (event.time >= self._experiment.started) | event.request_id.is_not(None)
        return (
            sa.select(
                ids.participant,
                ids.arm,
                event.item_id.label("item"),
                event.type,
                event.weight,
                time.label("time"),
                sa.func.coalesce(event.effect, 0).label("effect"),
                event.value,
            )
            .select_from(tables.events.outerjoin(named, is_named).join(self._ids, ids.id == owner))
            .where(event.model == self._model, may_be_during)
            .where(time >= ids.first_time, event.time <= self._end)
        )

    def _participants_by_id(self) -> sa.CTE:
        """For each `id` that got a list: its `participant`, and their `arm` and `first_time`."""
        shown = tables.shown.alias()
        return (
            sa.select(
                shown.c.user_id.label("id"),
                shown.c.user_id.label("participant"),
                sa.func.min(shown.c.arm).label("arm"),
                sa.func.min(shown.c.time).label("first_time"),
            )
            .where(self._is_ours(shown))
            .group_by(shown.c.user_id)
            .cte()
        )

    def _is_ours(self, shown: sa.FromClause) -> sa.ColumnElement[bool]:
        return sa.and_(
            shown.c.model == self._model,
            shown.c.experiment == self._experiment.id,
            shown.c.time <= self._end,
        )
