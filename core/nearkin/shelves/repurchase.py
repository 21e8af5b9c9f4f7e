"""The repurchase model: the probability that a user's next step holds an item they have had.

It is a logistic regression, fitted to the log's last steps. Its features are how often and how
lately the user had the item, how other users come back to it, and the time since the user last had
it, relative to its usual interval.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.histories import Histories
from nearkin.data.weighting import DAY
from nearkin.scoring.part import Part

_FADES = 1.0, 0.85, 0.5, 0.0  # for each step back
_HALF_LIVES = 7 * DAY, 30 * DAY, 120 * DAY
_KNOTS = -2, -1, -0.5, 0, 0.5, 1, 2  # of the log of the time since, over the interval
_PRIOR = 2  # repeats' worth of the average that every item starts with
_FEWEST_LOOKS_BACK = 2
_MOST_LOOKS_BACK = 10  # a small log is replayed further back
_LATEST_SHARE = 0.04  # of the events, which each look back takes away
_ENOUGH_EVENTS = 300_000
_RIDGE = 1.0
_ROUNDS = 8


@dataclass(frozen=True, eq=False)
class RepurchaseModel(Part):
    kind = "due"
    habits: Floats  # (items + 1, 4), of `_Pairs.habits`; the last row is for new items
    weights: Floats  # (features,)
    half_lives: tuple[float, ...] = ()  # in seconds, of the counts that fade with time

    @classmethod
    def fit(cls, events: Histories, size: int) -> Self:
        habits = _Pairs(events).habits(size)
        half_lives = () if events.times is None else _HALF_LIVES
        features = []
        taken = []
        looks_back = _ENOUGH_EVENTS // len(events.items)
        for _ in range(int(np.clip(looks_back, _FEWEST_LOOKS_BACK, _MOST_LOOKS_BACK))):
            events, next_steps, now = _looking_back(events)
            pairs = _Pairs(events)
            some = np.isin(pairs.people, next_steps.people).nonzero()[0]
            some = some[:: len(some) // _ENOUGH_EVENTS + 1]
            features.append(pairs.features(pairs.habits(size), now, half_lives)[some])
            taken.append(np.isin(pairs.keys[some], _pair_keys(next_steps)))
            if not len(events.items):
                break
        return cls(habits, _fitted(np.vstack(features), np.concatenate(taken)), half_lives)

    def probabilities(self, events: Histories, now: float | None) -> tuple[Rows, Floats]:
        """One user's distinct items, and the chance of each."""
        if now is not None and events.times is not None:
            events = replace(events, times=np.minimum(events.times, now))
        pairs = _Pairs(events)
        nows = None if now is None else np.array([now])
        features = pairs.features(self.habits, nows, self.half_lives)
        return pairs.items, expit(np.vecdot(features, self.weights)).astype(np.float32)


class _LookBack(NamedTuple):
    earlier: Histories
    next_steps: Histories  # of each person who has one
    now: Floats | None  # for each person


def _looking_back(events: Histories) -> _LookBack:
    """Split the log at an earlier moment, into the events before and each user's next step.

    With times, the moment is the same for all users, because a request does not come at the time of
    a step either. Without times, each user's last step is held out.
    """
    if events.times is None:
        lasts = np.maximum(events.starts[1:] - 1, 0)
        is_last = events.step == events.step[lasts][events.people]
        return _LookBack(events.where(~is_last), events.where(is_last), None)
    now = np.quantile(events.times, 1 - _LATEST_SHARE)
    later = events.where(events.times >= now)
    is_next = later.step == later.step[later.starts[later.people]]
    nows = np.full(len(events.starts) - 1, now)
    return _LookBack(events.where(events.times < now), later.where(is_next), nows)


def _pair_keys(events: Histories) -> Rows:
    return events.people.astype(np.int64) << 32 | events.items


class _Pairs:
    """Each person's distinct items, with the steps in which they had each."""

    def __init__(self, events: Histories) -> None:
        keys = _pair_keys(events)
        steps = events.step
        order = np.argsort(keys, kind="stable")
        order = order[(np.diff(keys[order], prepend=-1) | np.diff(steps[order], prepend=-1)) != 0]
        self.keys, self._firsts, self._counts = np.unique(keys[order], True, return_counts=True)
        self.people = self.keys >> 32
        self.items = self.keys & 0xFFFFFFFF
        self._lasts = self._firsts + self._counts - 1
        self._pair = np.arange(len(self.keys)).repeat(self._counts)
        ends = events.starts[self.people + 1] - 1
        self._ago = steps[ends].repeat(self._counts) - steps[order]
        self._steps = steps[ends] - steps[events.starts[self.people]] + 1
        self._clock = -self._ago if events.times is None else events.times[order]

    def habits(self, size: int) -> Floats:
        """For each item: log repeats per step, log users, the mean interval, and its regularity."""

        def summed(values: Floats | Rows) -> Floats:
            return np.asarray(np.bincount(self.items, values, size + 1), float)

        repeats = summed(self._counts - 1)
        chances = summed(self._ago[self._firsts])
        rates = (repeats + _PRIOR) / (chances + _PRIOR * (chances.sum() + 1) / (repeats.sum() + 1))
        usual = (self._spans.sum() + 1) / (repeats.sum() + 1)
        intervals = (summed(self._spans) + _PRIOR * usual) / (repeats + _PRIOR)
        gaps = np.diff(self._clock, prepend=0) / intervals[self.items[self._pair]] - 1
        gaps[self._firsts] = 0
        spreads = np.sqrt((summed(self._summed(gaps**2)) + _PRIOR) / (repeats + _PRIOR))
        users = np.bincount(self.items, minlength=size + 1)
        evenness = np.maximum(1 - spreads, 0)
        return np.column_stack([np.log(rates), np.log1p(users), intervals, evenness])

    def features(self, habits: Floats, now: Floats | None, half_lives: tuple[float, ...]) -> Floats:
        """(pairs, features). Without times, the clock counts steps."""
        rates, users, intervals, evenness = habits[np.minimum(self.items, len(habits) - 1)].T
        is_habit = self._counts > 1
        present = np.ones(len(self.keys)) if now is None else now[self.people]
        counts = [np.log1p(self._summed(fade**self._ago)) for fade in _FADES]
        plain = [np.log(self._steps), np.log1p(self._ago[self._lasts]), rates, users]

        since = np.maximum(present - self._clock[self._lasts], 0)
        lateness = np.log(since * self._counts / (self._spans + intervals) + 0.03)
        timing = [np.ones(len(self.keys)), *(np.clip(lateness, knot, 3) - knot for knot in _KNOTS)]
        timing += [column * factor for factor in (is_habit, evenness) for column in timing]

        ages = np.maximum(present[self._pair] - self._clock, 0)
        faded = [np.log(0.1 + self._summed(np.exp2(-ages / h))) for h in half_lives]
        return np.column_stack([*counts, *plain, rates * is_habit, *timing, *faded])

    def _summed(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self._pair, values, len(self.keys)), float)

    @cached_property
    def _spans(self) -> Floats:
        return np.asarray(self._clock[self._lasts] - self._clock[self._firsts], float)


def _fitted(features: Floats, taken: Mask) -> Floats:
    """Fit the logistic regression by Newton's method.

    The prior favours the first feature, the purchase count, so with little data the most bought
    items come first.
    """
    prior = np.eye(features.shape[1])[0]
    weights = np.zeros(len(prior))
    ridge = _RIDGE * np.eye(len(prior))
    for _ in range(_ROUNDS):
        probabilities = expit(features @ weights)
        curvature = (features.T * (probabilities * (1 - probabilities))) @ features + ridge
        slope = features.T @ (taken - probabilities) - ridge @ (weights - prior)
        weights += np.linalg.solve(curvature, slope)
    return weights
