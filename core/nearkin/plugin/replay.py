"""Held-out steps, each to be predicted from all that came before it, as a live server would."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from scipy import sparse

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.graph import Graph
from nearkin.data.histories import Histories
from nearkin.data.interactions import Interactions
from nearkin.scoring.people import MOST_EVENTS, People

_BATCH = 512  # cases


@dataclass(frozen=True, eq=False)
class Replay:
    """A case is a step of someone who had an item of `graph` before it."""

    graph: Graph
    later: Histories  # what it lacks; unsold items follow its own, and an unknown one is -1
    users: Rows  # each one's row in `graph`, or -1
    wanted: Mask  # the events of `later` that a list should name
    starts: Rows  # (cases,): where each lies in `later`
    ends: Rows
    asked: Rows  # (cases,): where what is known of `later` ends
    now: Floats | None  # (cases,): the log's latest time before each
    include_seen: bool

    @classmethod
    def of(
        cls,
        graph: Graph,
        held_out: Interactions,
        include_seen: bool,
        wanting: Literal["trained", "unsold", "any"] = "trained",
        rng: np.random.Generator | None = None,
    ) -> Self:
        """It asks for trained items, for the unsold ones too, or even for unknown ones.

        With `rng`, a goal is asked for at any step since the one before: a server is asked between
        visits too, not only when the item has just been viewed.
        """
        later = Histories.of(held_out)
        users = graph.users.rows(held_out.users)
        rows = graph.items.rows(held_out.items)
        unsold = graph.unsold.rows(held_out.items)
        people = later.people
        items = np.where(unsold < 0, rows, len(graph.items) + unsold)[later.items]
        known = rows[later.items] >= 0
        once_in = (later.step if include_seen else people).astype(np.int64)
        wanted = np.zeros(len(items), bool)
        goal = held_out.weighting.goal_code
        events = np.arange(len(items)) if goal is None else np.flatnonzero(later.types == goal)
        wanted[events[np.unique((once_in << 32 | later.items)[events], True)[1]]] = True
        if not include_seen and len(pairs := np.flatnonzero(known & (users[people] >= 0))):
            wanted[pairs] &= graph.matrix[users[people[pairs]], items[pairs]] == 0
        wanted &= {"trained": known, "unsold": items >= 0, "any": True}[wanting]
        if wanting != "unsold":  # what is not on offer teaches a ranker, but measures nothing
            wanted[known] &= graph.offered[items[known]]
        starts = np.flatnonzero(np.diff(later.step, prepend=-1))
        ends = np.append(starts[1:], len(items))
        whose = people[starts]
        known_before = np.append(0, known.cumsum())
        has_past = (users[whose] >= 0) | (known_before[starts] > known_before[later.starts[whose]])
        asked = starts
        now = None
        if goal is not None and rng is not None:
            opens = (np.diff(whose, prepend=-1) > 0) | ~np.roll(has_past, 1)
            opens |= np.roll(np.logical_or.reduceat(later.types == goal, starts), 1)
            asked = starts[_somewhere_since(opens, rng)]
        if later.times is not None and graph.times is not None:
            times = np.append(-np.inf, np.sort(later.times))
            now = np.maximum(times[times.searchsorted(later.times[asked]) - 1], graph.times.max())
        later = replace(later, items=items)
        steps = cls(graph, later, users, wanted, starts, ends, asked, now, include_seen)
        return steps.take(np.flatnonzero(has_past & np.logical_or.reduceat(wanted, starts)))

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def whose(self) -> Rows:
        """(cases,): the person's place in `later`."""
        return self.later.people[self.starts]

    def take(self, cases: Rows | slice) -> Self:
        starts = self.starts[cases]
        ends = self.ends[cases]
        asked = self.asked[cases]
        now = None if self.now is None else self.now[cases]
        return replace(self, starts=starts, ends=ends, asked=asked, now=now)

    def first(self, cases: int, events: float) -> Self:
        """At most so many, whose histories hold at most so many events together, on all ranks."""
        users = self.users[self.whose]
        part = self.graph.ranks.part
        lengths = self.asked - self.later.starts[self.whose]
        lengths += np.diff(self.graph.matrix.indptr)[users] * (users >= 0)
        affordable = np.searchsorted(np.minimum(lengths, MOST_EVENTS).cumsum(), part(events))
        return self.take(slice(min(part(cases), max(int(affordable), 1))))

    def batches(self) -> Iterator[Self]:
        return (self.take(slice(start, start + _BATCH)) for start in range(0, len(self), _BATCH))

    def people(self, trained: Histories) -> People:
        """As they were before each case. `trained` has a history for each user of `graph`."""
        users = self.users[self.whose]
        later = self.before()
        later = later.where(later.items < len(self.graph.items))
        return People.continued(users, trained.take(users), later, self.now)

    def before(self) -> Histories:
        """For each case, the held-out events that came before it."""
        later = self.later.between(self.later.starts[self.whose], self.asked)
        return later.where(later.items >= 0)

    def answers(self) -> tuple[sparse.csr_array, Rows]:
        """(cases, items) of ones, and how many each case wants, the unknown too."""
        steps = replace(self.later, weights=self.wanted.astype(np.float32))
        steps = steps.between(self.starts, self.ends)
        steps = steps.where(steps.weights > 0)
        known = steps.where(steps.items >= 0)
        return known.matrix(
            known.weights, len(self.graph.items) + len(self.graph.unsold)
        ), steps.lengths


def _somewhere_since(opens: Mask, rng: np.random.Generator) -> Rows:
    """For each place, one from where its run opens up to itself. Both ends are drawn often."""
    places = np.arange(len(opens))
    reach = places - np.maximum.accumulate(places * opens)
    back = np.rint(reach * rng.uniform(-0.5, 1.5, len(opens)).clip(0, 1))
    return np.asarray(places - back, int)
