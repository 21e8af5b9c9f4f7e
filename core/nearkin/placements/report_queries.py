"""The SQL queries behind the report of each placement's lists, clicks, goals and value.

A placement is a named place on a page. The queries join the event log's table of shown lists with
its events, by request id. A day is a number of days since 1970, in UTC. A "token" is a browser's
credential, whose events are trusted less than those sent with an API key.
"""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from nearkin.data.effects import Effect
from nearkin.data.weighting import DAY
from nearkin.events import tables
from nearkin.events.impressions import first_id
from nearkin.events.pruning import has_effect

Query = sa.Select[*tuple[Any, ...]]


class TypeMeanings(NamedTuple):
    """Which event types count as clicks and as goals, spelled as in the log. "" is no type."""

    clicks: Collection[str]
    goals: Collection[str]
    effects: Mapping[str, Effect | None]
    tokens_may_reach_goal: bool  # whether an event sent with a token can count as a goal


class ReportQueries:
    """For one model's lists from `first_day` to `last_day`, and the events that name them."""

    def __init__(self, model: str, first_day: int, last_day: int) -> None:
        self._model = model
        self._first_day = first_day
        self._last_day = last_day
        self._first_id = first_id(first_day * DAY)  # request ids sort by the time of their list

    def placement_after(self, name: str) -> Query:
        """The next placement name, in sorted order, that has lists. It takes one index lookup."""
        shown = tables.shown.c
        later = sa.select(shown.placement).where(shown.model == self._model, shown.placement > name)
        return later.order_by(shown.placement).limit(1)

    def lists_by_day(self, placement: str) -> Query:
        """How many lists were shown each day. It counts index ranges, since GROUP BY would sort."""
        shown = tables.shown.c
        first = sa.select(sa.cast(self._first_day, sa.BigInteger).label("day"))
        days = first.cte("days", recursive=True)
        days = days.union_all(sa.select(days.c.day + 1).where(days.c.day < self._last_day))
        lists = sa.select(sa.func.count()).where(
            shown.model == self._model,
            shown.placement == placement,
            shown.time >= days.c.day * DAY,
            shown.time < (days.c.day + 1) * DAY,
        )
        return sa.select(days.c.day, lists.scalar_subquery())

    def dropped(self) -> Query:
        """For each placement, how many lists were shown but not logged."""
        dropped = tables.dropped.c
        return (
            sa.select(dropped.placement, sa.func.sum(dropped.lists))
            .where(dropped.model == self._model, dropped.request_id >= self._first_id)
            .where(dropped.placement.is_not(None))
            .group_by(dropped.placement)
        )

    def types(self) -> Query:
        """The types of the events that name a list."""
        return sa.select(tables.events.c.type).where(self._names_a_list()).distinct()

    def outcomes(self, meanings: TypeMeanings, dialect: str) -> Query:
        """Clicks, goals and value, for each placement and the day on which it showed the list."""
        rows = self._attributed_events(meanings, dialect).subquery().c
        return sa.select(
            rows.placement,
            rows.day,
            sa.func.count(rows.click.distinct()),  # an item counts once for each list
            sa.func.sum(rows.goal),
            sa.func.sum(rows.value),
        ).group_by(rows.placement, rows.day)

    def _attributed_events(self, meanings: TypeMeanings, dialect: str) -> Query:
        """A row for each event that counts, with the placement and the day of the list it names.

        `click` holds the list's id joined to the item's, or null if the event is no click.
        """
        event = tables.events.c
        shown = tables.shown.c
        type = sa.func.coalesce(event.type, "")
        is_click = event.effect.is_(None) & type.in_(meanings.clicks)
        is_goal = event.effect.is_(None) & type.in_(meanings.goals)
        if not meanings.tokens_may_reach_goal:
            is_goal &= event.by_token.is_(None)
        # An event that was sent with a token counts only for its own user's lists.
        is_own = event.by_token.is_(None) | event.user_id.in_([shown.user_id, shown.visitor_id])
        is_named = (shown.model == event.model) & (shown.request_id == event.request_id)
        return (
            sa.select(
                shown.placement,
                _day_of(shown.time, dialect).label("day"),
                sa.case((is_click, event.request_id + event.item_id)).label("click"),
                sa.case((is_goal, 1), else_=0).label("goal"),
                _earned(meanings.effects).label("value"),
            )
            .select_from(tables.events.join(tables.shown, is_named))
            .where(self._names_a_list(), is_click | is_goal | event.value.is_not(None))
            .where(is_own, shown.placement.is_not(None))
        )

    def _names_a_list(self) -> sa.ColumnElement[bool]:
        """The events that carry the request id of a list from the first day or later."""
        event = tables.events.c
        return (event.model == self._model) & (event.request_id >= self._first_id)


def _day_of(time: sa.ColumnElement[float], dialect: str) -> sa.ColumnElement[Any]:
    """Round a time down to its day. SQLite's `floor` is slow, and PostgreSQL's cast rounds."""
    if dialect == "sqlite":
        return sa.cast(time / DAY, sa.Integer)
    return sa.func.floor(time / DAY)


def _earned(effects: Mapping[str, Effect | None]) -> sa.ColumnElement[float]:
    """An event's value as experiments count it: a refund subtracts, and a dislike never adds."""
    value = tables.events.c.value
    return sa.case(
        (has_effect(effects, Effect.RETURN, Effect.UNDO), -sa.func.abs(value)),
        (has_effect(effects, Effect.DISLIKE) & (value > 0), 0.0),
        else_=value,
    )
