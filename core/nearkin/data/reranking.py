"""The reranker's inputs for a list that the caller supplies.

The reranker is the model that reorders such a list, for example a search engine's results. It reads
the list itself, the embedding's score of each item, and the user's recent events. These inputs are
logged with the list, so that training sees exactly what serving saw.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.candidate_list import CandidateList


class Touches(NamedTuple):
    """A user's latest events on the items of one list, oldest first."""

    positions: Rows  # int64: the position in the list of each event's item
    steps_ago: Rows  # int64: before the user's last event
    seconds_ago: Floats  # float64: before the user's last event
    seconds_spent: Floats  # float64: until their next event; 0 for the last
    are_spent: Mask  # whether the event gave them an item that the model does not offer twice
    types: Sequence[str]

    @classmethod
    def of(cls, columns: Sequence[Sequence[Any]]) -> Self:
        positions, steps_ago, seconds_ago, seconds_spent, are_spent, types = columns
        return cls(
            np.array(positions, np.int64),
            np.array(steps_ago, np.int64),
            np.array(seconds_ago, np.float64),
            np.array(seconds_spent, np.float64),
            np.array(are_spent, bool),
            types,
        )


class Activity(NamedTuple):
    """A summary of all of a user's events, on listed items or not."""

    events: int = 0
    idle_seconds: float = 0.0
    last_type: str = ""


NO_TOUCHES = Touches.of([()] * len(Touches._fields))
NO_ACTIVITY = Activity()


@dataclass(frozen=True, eq=False)
class Reranking:
    """A caller's list, with what was known of its user at that moment."""

    candidates: CandidateList
    taste: Floats  # float32: the method's score of each, in standard deviations; 0 if unknown
    touches: Touches = NO_TOUCHES
    activity: Activity = NO_ACTIVITY
    context: Mapping[str, str] = field(default_factory=dict)  # normalized
    offset: int = 0  # of the page that was asked for

    @classmethod
    def from_json(cls, stored: str) -> Self:
        fields = json.loads(stored)
        values = {name: np.array(column, np.float64) for name, column in fields["values"].items()}
        return cls(
            CandidateList(fields["ids"], values),
            np.array(fields["taste_percent"], np.float32) / 100,
            Touches.of(fields["touches"]),
            Activity(*fields["activity"]),
            fields["context"],
            fields["offset"],
        )

    def to_json(self) -> str:
        *numbers, types = self.touches
        fields = {
            "ids": list(self.candidates.ids),
            "values": {
                name: _as_json_list(column) for name, column in self.candidates.values.items()
            },
            "taste_percent": np.rint(100 * self.taste).astype(np.int64).tolist(),
            "touches": [*(np.asarray(column).tolist() for column in numbers), list(types)],
            "activity": self.activity,
            "context": dict(self.context),
            "offset": self.offset,
        }
        return json.dumps(fields, separators=(",", ":"))


def _as_json_list(values: Floats) -> list[float | None]:
    """The values as a list, with None for NaN, which JSON lacks."""
    listed: list[float | None] = values.tolist()
    for place in np.isnan(values).nonzero()[0].tolist():
        listed[place] = None
    return listed


@dataclass(frozen=True, eq=False)
class ChosenList:
    """A list that someone chose from: one example for the reranker."""

    reranking: Reranking
    shown: Rows  # int64: the positions of the candidates that were shown, in the order shown
    chosen: Rows  # int64: places in `shown`
    user: str
    time: float
    was_reranked: bool  # False if it was shown in the caller's own order, as a file's lists were

    @classmethod
    def in_callers_order(cls, reranking: Reranking, chosen: int, user: str, time: float) -> Self:
        shown = np.arange(len(reranking.candidates))
        return cls(reranking, shown, np.array([chosen]), user, time, was_reranked=False)
