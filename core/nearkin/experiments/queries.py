"""The SQL queries behind an experiment's report.

They read the event log: the lists that each arm of the A/B test showed, and the events of those who
got them. `counting.py` runs them. A visitor is someone known only by an anonymous id.
"""

from typing import Any

import sqlalchemy as sa

from nearkin.events import tables
from nearkin.store.experiment import Experiment

Query = sa.Select[*tuple[Any, ...]]

_FAR_FUTURE = 1e12  # seconds since 1970; the end of an experiment that still runs
_MOST_DEVICES = 10  # visitor ids that count as one user's, since a token may name any visitor

# Lists, events and logins are stacked into one table. Each fills some of these columns.
_COLUMNS: dict[str, type[sa.types.TypeEngine[Any]]] = {
    "id": sa.Text,
    "time": sa.Double,
    "arm": sa.Text,
    "item_ids": sa.Text,
    "is_anonymous": sa.Integer,
    "item": sa.Text,
    "type": sa.Text,
    "weight": sa.Double,
    "effect": sa.Integer,
    "value": sa.Double,
    "logged_in_as": sa.Text,
}


class Queries:
    """For one experiment of one model. Nothing counts after the experiment has stopped."""

    def __init__(self, experiment: Experiment, model: str) -> None:
        self._experiment = experiment
        self._model = model
        self._end = experiment.stopped or _FAR_FUTURE

    def lists_by_arm_and_version(self) -> Query:
        shown = tables.shown
        keys = shown.c.arm, shown.c.version
        counted = sa.select(*keys, sa.func.count()).where(self._is_of_experiment(shown))
        return counted.group_by(*keys).order_by(shown.c.version)

    def dropped_by_arm(self) -> Query:
        dropped = tables.dropped.c
        return (
            sa.select(dropped.arm, sa.func.sum(dropped.lists))
            .where(dropped.model == self._model, dropped.experiment == self._experiment.id)
            .group_by(dropped.arm)
        )

    def timelines(self) -> Query:
        """The lists and the events of each participant in turn, oldest first.

        A participant is a user or a visitor who got a list, and a visitor who has logged in is that
        user. A list has an `arm`, and an event has none.

        The rows are sorted and not joined: a planner takes a young experiment for a handful of
        rows, and would join every row with every other.
        """
        rows = sa.union_all(self._lists(), self._events(), self._logins()).subquery().c
        always_anonymous = sa.func.min(rows.is_anonymous).over(partition_by=rows.id)
        logged_in_as = sa.func.min(rows.logged_in_as).over(partition_by=rows.id)
        participant = sa.case(  # null for an id that got no list
            (always_anonymous == 1, sa.func.coalesce(logged_in_as, rows.id)),
            (always_anonymous == 0, rows.id),
        )
        details = rows["time", "arm", "item_ids", "item", "type", "weight", "effect", "value"]
        named = sa.select(participant.label("participant"), *details).subquery()
        is_no_login = named.c.time.is_not(None)  # the logins have only served to name participants
        lists_before_events = named.c.arm.is_(None)
        return (
            sa.select(named)
            .where(named.c.participant.is_not(None), is_no_login)
            .order_by(named.c.participant, named.c.time, lists_before_events)
        )

    def _lists(self) -> Query:
        """The lists. One for a visitor who has not logged in has the visitor's id as its user."""
        shown = tables.shown.c
        return _stackable(
            id=shown.user_id,
            time=shown.time,
            arm=shown.arm,
            item_ids=shown.item_ids,
            is_anonymous=sa.case((shown.user_id == shown.visitor_id, 1), else_=0),
        ).where(self._is_of_experiment(tables.shown))

    def _events(self) -> Query:
        """The events, each credited to the recipient of the list that it names, if any.

        Such an event is dated no earlier than its list. An event sent with a token can name only
        its own user's lists.
        """
        event = tables.events.c
        named = tables.shown.alias()
        is_named = sa.and_(
            self._is_of_experiment(named),
            named.c.request_id == event.request_id,
            event.by_token.is_(None) | (named.c.user_id == event.user_id),
        )
        may_be_during = (event.time >= self._experiment.started) | event.request_id.is_not(None)
        return (
            _stackable(
                id=sa.func.coalesce(named.c.user_id, event.user_id),
                time=sa.case((named.c.time > event.time, named.c.time), else_=event.time),
                item=event.item_id,
                type=event.type,
                weight=event.weight,
                effect=sa.func.coalesce(event.effect, 0),
                value=event.value,
            )
            .select_from(tables.events.outerjoin(named, is_named))
            .where(event.model == self._model, may_be_during, event.time <= self._end)
        )

    def _logins(self) -> Query:
        """Each visitor id, with the first user id that a request named together with it."""
        visitor = tables.shown.c.visitor_id
        user = tables.shown.c.user_id
        first_list = sa.func.min(tables.shown.c.request_id)  # these ids sort by time
        pairs = (
            sa.select(
                visitor,
                user,
                sa.func.row_number().over(partition_by=visitor, order_by=first_list).label("login"),
                sa.func.row_number().over(partition_by=user, order_by=first_list).label("device"),
            )
            .where(self._is_of_experiment(tables.shown), visitor != user)
            .group_by(visitor, user)
            .subquery()
        )
        logins = _stackable(id=pairs.c.visitor_id, logged_in_as=pairs.c.user_id)
        return logins.where(pairs.c.login == 1, pairs.c.device <= _MOST_DEVICES)

    def _is_of_experiment(self, shown: sa.FromClause) -> sa.ColumnElement[bool]:
        return sa.and_(
            shown.c.model == self._model,
            shown.c.experiment == self._experiment.id,
            shown.c.time <= self._end,
        )


def _stackable(**filled: sa.ColumnElement[Any]) -> Query:
    """A SELECT of all `_COLUMNS`, with null for those not given, to go into a UNION."""
    columns = []
    for name, kind in _COLUMNS.items():
        columns.append(filled.get(name, sa.cast(sa.null(), kind)).label(name))
    return sa.select(*columns)
