"""The numbers that describe each candidate of a caller's list. None needs a trained item."""

import math
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats
from nearkin.cached import cached
from nearkin.data.reranking import Reranking
from nearkin.kernels.reranking import (
    LIST_ROWS,
    ROWS_A_TYPE,
    ROWS_A_VALUE,
    TASTE,
    position_features,
    touch_features,
    value_features,
)

_RANK = 1  # which of a value's rows holds its rank within the list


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
    crossed_values: int = 0  # so many of the first values are crossed with each context

    @cached
    def count(self) -> int:
        return self._first_of_crosses + len(self.contexts) * self.crossed_values

    def compute(self, reranking: Reranking) -> Floats:
        """(features, candidates)"""
        length = len(reranking.candidates)
        touches = reranking.touches
        features = np.zeros((self.count, length), np.float32)
        features[TASTE] = reranking.taste
        idle = float(reranking.activity.idle_seconds)
        touch_features(
            touches.positions,
            touches.steps_ago,
            touches.seconds_ago,
            touches.seconds_spent,
            touches.are_spent,
            np.array([self._type_codes.get(name, -1) for name in touches.types], np.int64),
            idle,
            features,
        )
        position_features(touches.positions, touches.steps_ago, touches.seconds_ago, idle, features)
        row = self._first_of_values
        for name in self.values:
            values = reranking.candidates.values.get(name)
            if values is None:
                values = np.full(length, np.nan)
            own = features[row : row + ROWS_A_VALUE]
            value_features(values, values.argsort(), touches.positions, own)
            row += ROWS_A_VALUE
        features[row : self._first_of_crosses] = self._of_request(reranking)[:, None]
        self._fill_crosses(reranking, features)
        return features

    def count_missing(self, reranking: Reranking) -> int:
        """How many of the values that it reads the candidates lack."""
        candidates = reranking.candidates
        missing = 0
        for name in self.values:
            values = candidates.values.get(name)
            missing += len(candidates) if values is None else int(np.isnan(values).sum())
        return missing

    def _of_request(self, reranking: Reranking) -> Floats:
        activity = reranking.activity
        numbers = [math.log1p(activity.events), math.log1p(activity.idle_seconds)]
        numbers += [activity.last_type == name for name in self.types]
        numbers += [reranking.context.get(name) == value for name, value in self.contexts]
        return np.array(numbers, np.float32)

    def _fill_crosses(self, reranking: Reranking, features: Floats) -> None:
        ranks = features[self._first_of_values + _RANK :: ROWS_A_VALUE][: self.crossed_values]
        for number, (name, value) in enumerate(self.contexts):
            if reranking.context.get(name) == value:
                first = self._first_of_crosses + number * self.crossed_values
                features[first : first + self.crossed_values] = ranks

    @cached
    def _first_of_crosses(self) -> int:
        of_request = 2 + len(self.types) + len(self.contexts)
        return self._first_of_values + ROWS_A_VALUE * len(self.values) + of_request

    @property
    def _first_of_values(self) -> int:
        return LIST_ROWS + ROWS_A_TYPE * len(self.types)

    @cached
    def _type_codes(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self.types)}
