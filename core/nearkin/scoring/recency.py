"""How long ago each event of a history was, and views of a history that weigh its events by it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats, Rows
from nearkin.data.histories import Histories

FADING = 1  # the view that nominates and explains
_FADE, _SLOW_FADE = 0.7, 0.9  # for each step back
_VISIT = 1800.0  # seconds


@dataclass(frozen=True, eq=False)
class Recency:
    """Counted back from each person's own last event."""

    events: Histories

    @cached_property
    def steps(self) -> Rows:
        """(events,)"""
        return np.asarray(self.events.step[self._last] - self.events.step)

    @cached_property
    def seconds(self) -> Floats | None:
        """(events,)"""
        times = self.events.times
        return None if times is None else times[self._last] - times

    @cached_property
    def views(self) -> Floats:
        """(views, events), each summing to 1 for a person.

        They are: all events alike; fading by steps; the last step; and the last visit, or, where
        there are no times, the step before the last. Then each type of event has its own.
        """
        steps, seconds, people = self.steps, self.seconds, self.events.people
        fourth = steps == 1 if seconds is None else _SLOW_FADE**steps / (1 + seconds / _VISIT)
        types = range(len(self.events.type_names))
        by_type = (_SLOW_FADE**steps * (self.events.types == code) for code in types)
        views = np.array([np.ones(len(steps)), _FADE**steps, steps == 0, fourth, *by_type])
        totals = np.array([np.bincount(people, view, len(self.events)) for view in views])
        return np.asarray(views / np.maximum(totals, 1e-30)[:, people], np.float32)

    def pooled(self, values: Floats) -> Floats:
        """(people, views, any): each view's mean of (events, any) values."""
        if len(self.events) == 1:
            return (self.views @ values)[None]
        return np.asarray(self._pooling @ values).reshape(len(self.events), len(self.views), -1)

    @cached_property
    def _pooling(self) -> sparse.csr_array:
        views = len(self.views)
        rows = self.events.people * views + np.arange(views)[:, None]
        cells = rows.ravel(), np.tile(np.arange(rows.shape[1]), views)
        return sparse.csr_array(
            (self.views.ravel(), cells), (len(self.events) * views, rows.shape[1])
        )

    @cached_property
    def _last(self) -> Rows:
        return (self.events.starts[1:] - 1).repeat(self.events.lengths)
