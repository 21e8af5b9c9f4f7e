"""Signals for the ranker about single items: popularity and trend, and a user's repeats."""

from dataclasses import dataclass

import numpy as np

from nearkin import Floats, Graph, ItemFacts, Repeats, Run, SignalMaker, Spread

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
        size = len(graph.items)
        ranks = run.ranks
        counts = ranks.sum(np.bincount(events.items, minlength=size))

        def lift(values: Floats) -> Floats:
            """The log of each item's smoothed mean of `values`, over the mean of all events."""
            sums = ranks.sum(np.bincount(events.items, values, size))
            return np.asarray(
                np.log((sums * counts.sum() / sums.sum() + _PRIOR) / (counts + _PRIOR))
            )

        steps = np.asarray(events.steps)
        firsts = events.starts[:-1].repeat(events.lengths)
        sales = graph.popularity
        facts = [np.log((counts + 1) / (graph.popularity + 1))]
        facts += [lift(np.log(steps - steps[firsts] + 2, dtype=np.float32))]
        facts += [lift(np.log1p(events.lengths, dtype=np.float32).repeat(events.lengths))]
        if graph.anonymous is not None:
            facts.append(np.log1p(ranks.sum(np.bincount(graph.anonymous.items, minlength=size))))
        if events.times is not None:
            ages = (ranks.max(events.times.max()) - events.times).astype(np.float32)
            span = max(float(ranks.max(ages.max())), 1.0)
            lifts = [lift(np.exp2(-ages / min(most, share * span))) for most, share in _HALF_LIVES]
            oldest = np.zeros(size, np.float32)
            newest = np.full(size, span, np.float32)
            np.maximum.at(oldest, events.items, ages)
            np.minimum.at(newest, events.items, ages)
            oldest = ranks.max(oldest)
            newest = ranks.min(newest)
            facts += [*lifts, np.log(oldest / span + 1e-3), np.log(newest / span + 1e-3)]
            sales = sales * np.exp(lifts[1])
        columns = [np.sqrt(sales / sales.max()), np.log1p(graph.popularity), *facts]
        return {self.name: ItemFacts(np.column_stack(columns))}


@dataclass(frozen=True)
class Again(SignalMaker):
    """A person's own items, where they may be offered again."""

    name = "repeats"
    topic = "repeats"
    spread = Spread.USERS
    for_repeats = True

    def make(self, graph: Graph, run: Run) -> dict[str, Repeats]:
        return {self.name: Repeats()}
