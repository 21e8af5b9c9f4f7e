"""What is known of the user of a request: their events, negative feedback and attributes.

`live/users.py` builds a `UserState`, and the pipeline's stages read it. A "step" is all of a user's
events at one moment: a click, or the items of one purchase. A "view" is one way to weight the
events, such as all alike, or only the last step.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.cached import cached
from nearkin.data.histories import Histories
from nearkin.kernels.histories import history_views
from nearkin.scoring.query_batch import MOST_EVENTS
from nearkin.shelves.attribute_lifts import Profile

FADING_VIEW = 1  # the row of `Recency.views` that decays by steps; retrievers weight events by it
NO_ROWS = np.empty(0, np.int64)
_RECENT_EVENTS = 64  # how many of the latest events `UserState.recent` has
_NO_TIMES = np.empty(0, np.float64)


def no_rows() -> Rows:
    return NO_ROWS


@dataclass(frozen=True, eq=False)
class Recency:
    """Some of one user's events, oldest first, with steps and seconds before the last event."""

    items: Rows
    steps_ago: Rows
    seconds_ago: Floats  # empty for a log without times
    types: Rows  # empty for a log with one type of event
    type_count: int
    has_times: bool

    @classmethod
    def of(cls, events: Histories) -> Self:
        steps = events.step.astype(np.int64)
        seconds_ago = _NO_TIMES if events.times is None else events.times[-1:] - events.times
        return cls(
            events.items.astype(np.int64, copy=False),
            steps[-1:] - steps,
            seconds_ago,
            NO_ROWS if events.types is None else events.types.astype(np.int64),
            len(events.type_names),
            events.times is not None,
        )

    def latest(self, count: int) -> Self:
        if len(self.items) <= count:
            return self
        return replace(
            self,
            items=self.items[-count:],
            steps_ago=self.steps_ago[-count:],
            seconds_ago=self.seconds_ago[-count:],
            types=self.types[-count:],
        )

    @cached
    def views(self) -> Floats:
        """(views, events): several weightings of the events, such as uniform, or only the last."""
        return history_views(self.steps_ago, self.seconds_ago, self.types, self.type_count)


@dataclass(frozen=True, eq=False)
class UserState:
    """One user's events: those of training, those recorded since, then the request's own."""

    events: Histories  # of one person: their likes, of new items too
    trained: Histories  # the part that training saw
    row: int = -1  # among the trained users
    has_changed: bool = True  # False only for a trained user who is just as training left them
    now: float | None = None  # None for a log without times
    goal: int | None = None  # the type of event that means owning an item; None if any type does
    session: Rows = field(default_factory=no_rows)  # the request's own part of `events`
    passed: Rows = field(default_factory=no_rows)  # what they have seen and not taken
    disliked: Rows = field(default_factory=no_rows)
    profile: Profile | None = None  # the user's attributes that predict taste
    is_one_step: bool = False  # whether `history` counts all their events as equally recent

    @classmethod
    def anonymous(cls, items: Sequence[int] = ()) -> "UserState":
        """An unknown user whose history is these items, in order."""
        nothing = Histories.of_sessions([NO_ROWS])
        return cls(nothing, nothing, now=0.0).with_session(np.array(items, np.int64))

    def continued(self, later: Histories) -> Self:
        """A copy with `later` events appended. A user's histories are joined only here."""
        if not len(later.items):
            return self
        have_times = self.events.times is not None and later.times is not None
        events = self.events.then(later if have_times else later.in_order())
        now = self.now
        if now is not None and events.times is not None:
            now = float(events.times.max(where=np.isfinite(events.times), initial=now))
            events = replace(events, times=np.minimum(events.times, now))
        return replace(self, events=events, has_changed=True, now=now)

    def with_session(self, items: Rows) -> Self:
        if not len(items):
            return self
        return replace(self.continued(Histories.of_sessions([items])), session=items)

    @property
    def owned(self) -> Histories:
        """The events that mean that the user has the item: those of the goal type, or else all."""
        if self.goal is None:
            return self.events
        return self.events.where(np.asarray(self.events.types == self.goal))

    @cached
    def scored(self) -> Histories:
        """The latest events. Older ones only count as seen, which bounds a request's work."""
        return self.events.latest(MOST_EVENTS)

    @cached
    def history(self) -> Recency:
        history = Recency.of(self.scored.in_order())
        if self.is_one_step:
            return replace(history, steps_ago=np.zeros_like(history.steps_ago))
        return history

    @cached
    def recent(self) -> Recency:
        return self.history.latest(_RECENT_EVENTS)

    @property
    def idle_seconds(self) -> float:
        """The seconds since the user's last event, or 0 if that is not known."""
        times = self.events.times
        if self.now is None or times is None or not len(times):
            return 0.0
        return max(self.now - float(times.max()), 0.0)
