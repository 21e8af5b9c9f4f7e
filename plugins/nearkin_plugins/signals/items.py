"""Signals for the ranker about single items: popularity and trend, and a user's repeats.

The ranker is the network that orders a list's candidates, and a signal is one of its features. A
"step" is all of one user's events at one moment, and `ranks` are the processes of a distributed
training.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin import Floats, Graph, ItemFacts, Ranks, Repeats, Rows, Run, SignalMaker, Spread

DAY = 86_400.0
# Pairs of (seconds, share of the log's time span). The half-life is the shorter of the two.
_HALF_LIVES = (
    (3 * DAY, 0.01),
    (14 * DAY, 0.05),
    (60 * DAY, 0.25),
)
_PRIOR = 2  # smoothing: each item starts with this many events at the overall average


@dataclass(frozen=True)
class Trend(SignalMaker):
    """How much an item sells, how much of that is recent, and where in a history it comes."""

    name = "trend"
    topic = "trend"
    spread = Spread.USERS

    def make(self, graph: Graph, run: Run) -> dict[str, ItemFacts]:
        events = graph.histories
        means = _ItemMeans.of(events.items, len(graph.items), run.ranks)
        steps = np.asarray(events.steps)
        steps_before = steps - steps[events.starts[:-1].repeat(events.lengths)]
        facts = [
            np.log((means.counts + 1) / (graph.popularity + 1)),  # how often a user repeats it
            # How late in a history the item comes, and how long its users' histories are.
            means.lift(np.log(steps_before + 2, dtype=np.float32)),
            means.lift(np.log1p(events.lengths, dtype=np.float32).repeat(events.lengths)),
        ]
        if graph.anonymous is not None:
            guests = np.bincount(graph.anonymous.items, minlength=len(graph.items))
            facts.append(np.log1p(run.ranks.sum(guests)))

        sales = graph.popularity
        if events.times is not None:
            trends, ages = _trends_and_ages(events.times, means)
            facts += [*trends, *ages]
            # Popularity, adjusted by the trend at the middle half-life.
            sales = sales * np.exp(trends[1])
        columns = [np.sqrt(sales / sales.max()), np.log1p(graph.popularity), *facts]
        return {self.name: ItemFacts(np.column_stack(columns))}


@dataclass(frozen=True, eq=False)
class _ItemMeans:
    """Averages a number of each event by item, over all ranks."""

    items: Rows  # of the events
    counts: Rows  # (items,): how many events each has
    ranks: Ranks

    @classmethod
    def of(cls, items: Rows, size: int, ranks: Ranks) -> Self:
        return cls(items, ranks.sum(np.bincount(items, minlength=size)), ranks)

    def lift(self, values: Floats) -> Floats:
        """The log of each item's smoothed mean of `values`, over the mean of all events."""
        sums = self.ranks.sum(np.bincount(self.items, values, len(self.counts)))
        scaled = sums * self.counts.sum() / sums.sum()
        return np.asarray(np.log((scaled + _PRIOR) / (self.counts + _PRIOR)))


def _trends_and_ages(times: Floats, means: _ItemMeans) -> tuple[list[Floats], list[Floats]]:
    """Each item's trend at each half-life, and the log ages of its first and its last event."""
    ranks = means.ranks
    ages = (ranks.max(times.max()) - times).astype(np.float32)
    span = max(float(ranks.max(ages.max())), 1.0)
    half_lives = [min(most, share * span) for most, share in _HALF_LIVES]
    trends = [means.lift(np.exp2(-ages / half_life)) for half_life in half_lives]

    oldest = np.zeros(len(means.counts), np.float32)
    newest = np.full(len(means.counts), span, np.float32)
    np.maximum.at(oldest, means.items, ages)
    np.minimum.at(newest, means.items, ages)
    ends = ranks.max(oldest), ranks.min(newest)
    return trends, [np.log(end / span + 1e-3) for end in ends]


@dataclass(frozen=True)
class Again(SignalMaker):
    """A person's own items, where they may be offered again."""

    name = "repeats"
    topic = "repeats"
    spread = Spread.USERS
    for_repeats = True

    def make(self, graph: Graph, run: Run) -> dict[str, Repeats]:
        return {self.name: Repeats()}
