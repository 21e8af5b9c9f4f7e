"""Computes the reranker's features for each candidate of a caller's list.

No feature needs the candidate to be a trained item, so an unknown one is ranked too.
"""

import math
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats
from nearkin.cached import cached
from nearkin.data.reranking import Reranking
from nearkin.kernels.reranking import (
    LIST_ROWS,
    ROWS_PER_TYPE,
    ROWS_PER_VALUE,
    TASTE,
    VALUE_RANK,
    position_features,
    touch_features,
    value_features,
)

_ACTIVITY_ROWS = 2  # of the request's rows: the user's number of events, and their idle time


@dataclass(frozen=True, eq=False)
class ListFeatures:
    """The layout of the reranker's feature matrix, which has a column for each candidate.

    Its rows are, in order: those that every list has, those of each event type, those of each value
    that the caller sends with a candidate, those of the request, and the crosses.

    A context is the same for all candidates, so alone it cannot change a linear model's order.
    Hence the crosses: each is a value's rank in one context, and 0 in the others.
    """

    values: tuple[str, ...] = ()  # the names of the caller's values, such as price
    types: tuple[str, ...] = ()  # of events
    contexts: tuple[tuple[str, str], ...] = ()  # each a column and one of its values
    crossed_values: int = 0  # how many of the first `values` are crossed with each context

    @cached
    def count(self) -> int:
        return self._first_cross_row + len(self.contexts) * self.crossed_values

    def compute(self, reranking: Reranking) -> Floats:
        """(features, candidates)"""
        features = np.zeros((self.count, len(reranking.candidates)), np.float32)
        features[TASTE] = reranking.taste
        self._fill_touches_and_positions(reranking, features)
        self._fill_values(reranking, features)
        self._fill_request(reranking, features)
        self._fill_crosses(reranking, features)
        return features

    def count_missing(self, reranking: Reranking) -> int:
        """How many numbers the caller has left out, over all candidates and all of `values`."""
        candidates = reranking.candidates
        missing = 0
        for name in self.values:
            values = candidates.values.get(name)
            missing += len(candidates) if values is None else int(np.isnan(values).sum())
        return missing

    def _fill_touches_and_positions(self, reranking: Reranking, features: Floats) -> None:
        touches = reranking.touches
        idle = float(reranking.activity.idle_seconds)
        type_codes = [self._type_codes.get(name, -1) for name in touches.types]
        touch_features(
            touches.positions,
            touches.steps_ago,
            touches.seconds_ago,
            touches.seconds_spent,
            touches.are_spent,
            np.array(type_codes, np.int64),
            idle,
            features,
        )
        position_features(touches.positions, touches.steps_ago, touches.seconds_ago, idle, features)

    def _fill_values(self, reranking: Reranking, features: Floats) -> None:
        row = self._first_value_row
        for name in self.values:
            values = reranking.candidates.values.get(name)
            if values is None:
                values = np.full(len(reranking.candidates), np.nan)
            own_rows = features[row : row + ROWS_PER_VALUE]
            value_features(values, values.argsort(), reranking.touches.positions, own_rows)
            row += ROWS_PER_VALUE

    def _fill_request(self, reranking: Reranking, features: Floats) -> None:
        """The rows that are the same for all candidates: the user's activity, and the context."""
        activity = reranking.activity
        numbers = [math.log1p(activity.events), math.log1p(activity.idle_seconds)]
        numbers += [activity.last_type == name for name in self.types]
        numbers += [reranking.context.get(name) == value for name, value in self.contexts]
        rows = slice(self._first_request_row, self._first_cross_row)
        features[rows] = np.array(numbers, np.float32)[:, None]

    def _fill_crosses(self, reranking: Reranking, features: Floats) -> None:
        rank_rows = features[self._first_value_row + VALUE_RANK :: ROWS_PER_VALUE]
        ranks = rank_rows[: self.crossed_values]
        for number, (name, value) in enumerate(self.contexts):
            if reranking.context.get(name) == value:
                first = self._first_cross_row + number * self.crossed_values
                features[first : first + self.crossed_values] = ranks

    @property
    def _first_value_row(self) -> int:
        return LIST_ROWS + ROWS_PER_TYPE * len(self.types)

    @cached
    def _first_request_row(self) -> int:
        return self._first_value_row + ROWS_PER_VALUE * len(self.values)

    @cached
    def _first_cross_row(self) -> int:
        return self._first_request_row + _ACTIVITY_ROWS + len(self.types) + len(self.contexts)

    @cached
    def _type_codes(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self.types)}
