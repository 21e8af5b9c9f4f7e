"""The repurchase model: the probability that a user's next step holds an item they have had.

It is a logistic regression, fitted to the log's last steps. Its features are how often and how
lately the user had the item, how other users come back to it, and the time since the user last had
it, relative to its usual interval. A step is all of a user's events at one moment, such as one
order. The model makes the list "buy again".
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

# Each gives a feature: a count of purchases whose weight falls by this factor for each step back.
_STEP_DECAYS = 1.0, 0.85, 0.5, 0.0
_HALF_LIVES = 7 * DAY, 30 * DAY, 120 * DAY  # likewise, for counts that decay with time
# Lateness is the log of the time since the last purchase, over the usual interval. The model is
# piecewise linear in it, with these knots.
_LATENESS_KNOTS = -2, -1, -0.5, 0, 0.5, 1, 2
_MOST_LATENESS = 3  # lateness is clipped to this
_LEAST_INTERVALS_SINCE = 0.03  # this and the next keep a log finite
_LEAST_COUNT = 0.1
_PRIOR_REPEATS = 2  # every item starts with so many repeats of the average kind

# Training examples come from cutting the log short several times. A small log is cut more often.
_FEWEST_CUTS = 2
_MOST_CUTS = 10
_SHARE_CUT_OFF = 0.04  # of the events, each time
_ENOUGH_EXAMPLES = 300_000
_RIDGE = 1.0  # the logistic regression's L2 penalty
_NEWTON_STEPS = 8


@dataclass(frozen=True, eq=False)
class RepurchaseModel(Part):
    kind = "due"
    habits: Floats  # (items + 1, 4): the columns of `_ItemHabits`; the last row is for new items
    weights: Floats  # (features,)
    half_lives: tuple[float, ...] = ()  # in seconds, of the counts that decay with time

    @classmethod
    def fit(cls, events: Histories, size: int) -> Self:
        """Fit on the histories of a log that has `size` items."""
        half_lives = () if events.times is None else _HALF_LIVES
        habits = _UserItemPairs(events).item_habits(size)
        features, labels = _training_examples(events, size, half_lives)
        return cls(habits, _fit_logistic(features, labels), half_lives)

    def probabilities(self, events: Histories, now: float | None) -> tuple[Rows, Floats]:
        """One user's distinct items, and the chance of each."""
        if now is not None and events.times is not None:
            events = replace(events, times=np.minimum(events.times, now))
        pairs = _UserItemPairs(events)
        now_by_user = None if now is None else np.array([now])
        features = pairs.features(self.habits, now_by_user, self.half_lives)
        return pairs.items, expit(np.vecdot(features, self.weights)).astype(np.float32)


class _ItemHabits(NamedTuple):
    """How all users come back to each item."""

    log_repeat_rate: Floats  # repeats for each step after the first purchase
    log_users: Floats
    interval: Floats  # the mean gap between two purchases
    regularity: Floats  # from 0 to 1, where all gaps are equal


class _Cut(NamedTuple):
    earlier: Histories
    next_steps: Histories  # of each user who has one
    now: Floats | None  # the time of the cut, for each user


def _training_examples(
    events: Histories, size: int, half_lives: tuple[float, ...]
) -> tuple[Floats, Mask]:
    """The features of (user, item) pairs at each cut, and whether the next step held the item."""
    features = []
    labels = []
    cuts = int(np.clip(_ENOUGH_EXAMPLES // len(events.items), _FEWEST_CUTS, _MOST_CUTS))
    for _ in range(cuts):
        events, next_steps, now = _cut_short(events)
        pairs = _UserItemPairs(events)
        with_next_step = np.isin(pairs.users, next_steps.people).nonzero()[0]
        sample = with_next_step[:: len(with_next_step) // _ENOUGH_EXAMPLES + 1]
        features.append(pairs.features(pairs.item_habits(size), now, half_lives)[sample])
        labels.append(np.isin(pairs.keys[sample], _pair_keys(next_steps)))
        if not len(events.items):
            break
    return np.vstack(features), np.concatenate(labels)


def _cut_short(events: Histories) -> _Cut:
    """Split the log at an earlier moment, into the events before and each user's next step.

    With times, the moment is the same for all users, because a request does not come at the time of
    a step either. Without times, each user's last step is held out.
    """
    if events.times is None:
        last_events = np.maximum(events.starts[1:] - 1, 0)
        in_last_step = events.step == events.step[last_events][events.people]
        return _Cut(events.where(~in_last_step), events.where(in_last_step), None)
    now = np.quantile(events.times, 1 - _SHARE_CUT_OFF)
    later = events.where(events.times >= now)
    in_next_step = later.step == later.step[later.starts[later.people]]
    now_by_user = np.full(len(events.starts) - 1, now)
    return _Cut(events.where(events.times < now), later.where(in_next_step), now_by_user)


def _pair_keys(events: Histories) -> Rows:
    """One number for each event: its user in the high 32 bits, and its item in the low ones."""
    return events.people.astype(np.int64) << 32 | events.items


class _UserItemPairs:
    """Each user's distinct items. A pair has one *purchase* for each step that held the item."""

    def __init__(self, events: Histories) -> None:
        keys = _pair_keys(events)
        steps = events.step
        by_pair = np.argsort(keys, kind="stable")
        starts_pair = np.diff(keys[by_pair], prepend=-1) != 0
        starts_step = np.diff(steps[by_pair], prepend=-1) != 0
        purchases = by_pair[starts_pair | starts_step]  # events, by pair and then oldest first

        # For each pair.
        self.keys, self._first, self._count = np.unique(
            keys[purchases], return_index=True, return_counts=True
        )
        self.users = self.keys >> 32
        self.items = self.keys & 0xFFFFFFFF
        self._last = self._first + self._count - 1
        last_step = steps[events.starts[self.users + 1] - 1]
        self._user_steps = last_step - steps[events.starts[self.users]] + 1

        # For each purchase. Without times, the clock counts steps, and the user's last is at 0.
        self._pair = np.arange(len(self.keys)).repeat(self._count)
        self._steps_ago = last_step.repeat(self._count) - steps[purchases]
        self._clock = -self._steps_ago if events.times is None else events.times[purchases]

    def item_habits(self, size: int) -> Floats:
        """(size + 1, 4): the columns of `_ItemHabits`, each shrunk towards the average item's."""

        def sum_by_item(values: Floats | Rows) -> Floats:
            return np.asarray(np.bincount(self.items, values, size + 1), float)

        repeats = sum_by_item(self._count - 1)
        smoothed_repeats = repeats + _PRIOR_REPEATS
        chances = sum_by_item(self._steps_ago[self._first])
        prior_chances = _PRIOR_REPEATS * (chances.sum() + 1) / (repeats.sum() + 1)
        repeat_rate = smoothed_repeats / (chances + prior_chances)

        usual_interval = (self._span.sum() + 1) / (repeats.sum() + 1)
        interval = (sum_by_item(self._span) + _PRIOR_REPEATS * usual_interval) / smoothed_repeats

        deviations = np.diff(self._clock, prepend=0) / interval[self.items[self._pair]] - 1
        deviations[self._first] = 0  # a first purchase follows no gap
        squares = sum_by_item(self._sum_by_pair(deviations**2))
        spread = np.sqrt((squares + _PRIOR_REPEATS) / smoothed_repeats)

        habits = _ItemHabits(
            log_repeat_rate=np.log(repeat_rate),
            log_users=np.log1p(np.bincount(self.items, minlength=size + 1)),
            interval=interval,
            regularity=np.maximum(1 - spread, 0),
        )
        return np.column_stack(habits)

    def features(self, habits: Floats, now: Floats | None, half_lives: tuple[float, ...]) -> Floats:
        """(pairs, features). `now` is for each user; without it, now is their next step."""
        item = _ItemHabits(*habits[np.minimum(self.items, len(habits) - 1)].T)
        now_by_pair = np.ones(len(self.keys)) if now is None else now[self.users]
        has_repeated = self._count > 1
        return np.column_stack(
            [
                *self._counts_decayed_by_step(),
                np.log(self._user_steps),
                np.log1p(self._steps_ago[self._last]),
                item.log_repeat_rate,
                item.log_users,
                item.log_repeat_rate * has_repeated,
                *self._lateness_terms(item, now_by_pair, has_repeated),
                *self._counts_decayed_by_time(now_by_pair, half_lives),
            ]
        )

    def _counts_decayed_by_step(self) -> list[Floats]:
        return [np.log1p(self._sum_by_pair(decay**self._steps_ago)) for decay in _STEP_DECAYS]

    def _counts_decayed_by_time(self, now: Floats, half_lives: tuple[float, ...]) -> list[Floats]:
        ages = np.maximum(now[self._pair] - self._clock, 0)
        counts = [self._sum_by_pair(np.exp2(-ages / half_life)) for half_life in half_lives]
        return [np.log(_LEAST_COUNT + count) for count in counts]

    def _lateness_terms(self, item: _ItemHabits, now: Floats, has_repeated: Mask) -> list[Floats]:
        """A spline of the lateness: alone, for repeat buyers, and times the item's regularity."""
        since_last = np.maximum(now - self._clock[self._last], 0)
        # The pair's usual interval is the mean of its own gaps and of one gap of the item's.
        intervals_since = since_last * self._count / (self._span + item.interval)
        lateness = np.log(intervals_since + _LEAST_INTERVALS_SINCE)
        spline: list[Floats] = [np.ones(len(self.keys))]
        spline += [np.clip(lateness, knot, _MOST_LATENESS) - knot for knot in _LATENESS_KNOTS]
        return [
            *spline,
            *(term * has_repeated for term in spline),
            *(term * item.regularity for term in spline),
        ]

    def _sum_by_pair(self, by_purchase: Floats) -> Floats:
        return np.asarray(np.bincount(self._pair, by_purchase, len(self.keys)), float)

    @cached_property
    def _span(self) -> Floats:
        """For each pair, the time from its first purchase to its last."""
        return np.asarray(self._clock[self._last] - self._clock[self._first], float)


def _fit_logistic(features: Floats, labels: Mask) -> Floats:
    """Fit the logistic regression by Newton's method.

    The prior favours the first feature, the purchase count, so with little data the most bought
    items come first.
    """
    prior = np.eye(features.shape[1])[0]
    weights = np.zeros(len(prior))
    ridge = _RIDGE * np.eye(len(prior))
    for _ in range(_NEWTON_STEPS):
        probabilities = expit(features @ weights)
        hessian = (features.T * (probabilities * (1 - probabilities))) @ features + ridge
        gradient = features.T @ (labels - probabilities) - ridge @ (weights - prior)
        weights += np.linalg.solve(hessian, gradient)
    return weights
