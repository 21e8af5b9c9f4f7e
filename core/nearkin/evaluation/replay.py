"""Picks the test cases of a replay, which predicts held-out events in order, as a server would.

A "step" is all of one user's events at one moment: a click, or the items of one order. A case asks
for a list before one step, and the step's items are the right answers. If the log names a type of
event to predict, such as a purchase, only events of that type ("goal events") are answers.

This file only selects the cases and says what preceded each. `cases.py` turns them into requests,
for measuring a model and for training its ranker.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearkin.activity.of_log import LogStream, stream_of
from nearkin.activity.stream import EventStream, keys_of_users
from nearkin.arrays import Mask, Rows
from nearkin.data.context import ContextColumn
from nearkin.data.graph import Graph
from nearkin.data.histories import Histories, history_order
from nearkin.data.interactions import Interactions
from nearkin.data.vocabulary import Vocabulary
from nearkin.scoring.query_batch import MOST_EVENTS


@dataclass(frozen=True, eq=False)
class Replay:
    """Held-out events, and the test cases among them. A case is one step of one user.

    Items are numbered in three runs: the trained ones, then those of the items table that have no
    training events (`graph.unsold`), then `newcomers`. The methods that narrow a replay drop cases
    or answers, and keep every event as history.
    """

    graph: Graph  # the training data
    later: Histories  # the held-out events, grouped by user and oldest first
    users: Rows  # for each person of `later`, their row in `graph`, or -1
    user_keys: Rows  # for each person of `later`, their key in `stream`
    user_ids: Vocabulary
    newcomers: Vocabulary  # the items that neither the graph nor its catalog has
    context: Mapping[str, ContextColumn]  # of the events of `later`
    by_time: LogStream | None  # the events of `later` in time order; None unless split by time
    wanted: Mask  # the targets: the events of `later` that a list should contain
    starts: Rows  # (cases,): each case's step is the events of `later` from `starts` to `ends`
    ends: Rows
    asked: Rows  # (cases,): the request sees the user's events in `later` up to here

    @classmethod
    def of(cls, graph: Graph, held_out: Interactions, *, is_later: bool) -> Self:
        """A case for each step with a goal event. `is_later` means that the split was by time."""
        held_out = held_out.aligned()
        item_rows, newcomers = _item_rows(graph, held_out.items)
        users = graph.users.rows(held_out.users)
        later = Histories.of(held_out)
        later = replace(later, items=item_rows[later.items])
        goal = held_out.weighting.goal_code
        wanted = (
            np.ones(len(later.items), bool) if goal is None else np.asarray(later.types == goal)
        )
        stream = None
        if is_later and graph.times is not None and held_out.time is not None:
            stream = stream_of(held_out, np.ones(len(held_out), bool), item_rows, users)
        user_keys = keys_of_users(held_out.users)
        starts = np.flatnonzero(np.diff(later.step, prepend=-1))
        ends = np.append(starts[1:], len(later.items))
        context = _context_in_order(held_out)
        people = users, user_keys, held_out.users
        steps = cls(graph, later, *people, newcomers, context, stream, wanted, starts, ends, starts)
        return steps.wanting(wanted)

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def stream(self) -> EventStream | None:
        """All users' held-out events in time order, as a server would receive them."""
        return None if self.by_time is None else self.by_time.events

    @property
    def whose(self) -> Rows:
        """(cases,): the person's place in `later`."""
        return self.later.people[self.starts]

    @property
    def size(self) -> int:
        """How many items there are in all."""
        return len(self.graph.items) + len(self.graph.unsold) + len(self.newcomers)

    def take(self, cases: Rows | Mask | slice) -> Self:
        """The replay with only these cases."""
        return replace(
            self, starts=self.starts[cases], ends=self.ends[cases], asked=self.asked[cases]
        )

    def wanting(self, events: Mask) -> Self:
        """Keep only these events of `later` as targets, and only the cases that still have one."""
        wanted = self.wanted & events
        before = np.append(0, wanted.cumsum())
        return replace(self, wanted=wanted).take(before[self.ends] > before[self.starts])

    def of_offered_items(self) -> Self:
        """Drop the targets that no list may hold: trained items that the catalog does not offer."""
        offered = np.ones(self.size, bool)
        offered[: len(self.graph.items)] = self.graph.offered
        return self.wanting(offered[self.later.items])

    def without_repeats(self, goal: int | None) -> Self:
        """Drop the targets that their user already has: by any event, or by one of type `goal`."""
        later = self.later
        pairs = later.people.astype(np.int64) << 32 | later.items
        owning = np.arange(len(pairs)) if goal is None else np.flatnonzero(later.types == goal)
        first = np.zeros(len(pairs), bool)
        first[owning[np.unique(pairs[owning], return_index=True)[1]]] = True
        trained = (self.graph.pairs if goal is None else self.graph.histories).take(self.users)
        if goal is not None:
            trained = trained.where(np.asarray(trained.types == goal))
        owned = trained.people.astype(np.int64) << 32 | trained.items
        return self.wanting(first & ~_are_among(pairs, owned))

    def after_an_item(self, *, trained: bool) -> Self:
        """Drop the cases of users with no earlier item. With `trained`, it must be the graph's."""
        counts = self.later.items < (len(self.graph.items) if trained else self.size)
        before = np.append(0, counts.cumsum())
        whose = self.whose
        has_one = before[self.starts] > before[self.later.starts[whose]]
        return self.take(has_one | (self.users[whose] >= 0))

    def asked_earlier(self, goal: int, rng: np.random.Generator) -> Self:
        """Move each case's request back to a random step since its user's last goal event.

        A server is asked between visits too, not only when the item has just been viewed.
        """
        later = self.later
        starts = np.flatnonzero(np.diff(later.step, prepend=-1))
        is_first = np.diff(later.people[starts], prepend=-1) > 0
        is_unknown = self.users[later.people[starts]] < 0
        follows_goal = np.roll(np.logical_or.reduceat(later.types == goal, starts), 1)
        # A request moves back no further than one of these steps. An unknown user's second step is
        # one, so that their request still has a history.
        opens = is_first | follows_goal | np.roll(is_first & is_unknown, 1)
        asked = starts[_somewhere_since(opens, rng)]
        return replace(self, asked=asked[starts.searchsorted(self.starts)])

    def first(self, cases: int, events: float) -> Self:
        """The first `cases` cases, or fewer if their histories hold over `events` events in all.

        In distributed training, the two limits are divided among the processes (`ranks`).
        """
        users = self.users[self.whose]
        part = self.graph.ranks.part
        lengths = self.asked - self.later.starts[self.whose]
        lengths += np.diff(self.graph.matrix.indptr)[users] * (users >= 0)
        affordable = np.searchsorted(np.minimum(lengths, MOST_EVENTS).cumsum(), part(events))
        return self.take(slice(min(part(cases), max(int(affordable), 1))))

    def positions(self) -> Rows:
        """(cases,): how many events of `stream` come before each is asked."""
        if self.stream is None or self.later.times is None:
            return np.zeros(len(self), np.int64)
        moments, stream_moments = np.unique(self.stream.times, return_inverse=True)
        case_moments = moments.searchsorted(self.later.times[self.asked])
        in_stream = stream_moments << 32 | self.stream.user_keys
        return np.asarray(in_stream.searchsorted(case_moments << 32 | self.user_keys[self.whose]))

    def before(self, case: int) -> Histories:
        """The user's held-out events from before the case's request."""
        person = self.later.people[self.starts[case]]
        return self.later.of_run(self.later.starts[person], self.asked[case])

    def context_of(self, case: int) -> dict[str, str]:
        """The context of the step at which the case's request is made."""
        return {name: column.value_of(self.asked[case]) for name, column in self.context.items()}

    def answers(self, case: int) -> Rows:
        """The distinct items that the case's list should hold."""
        step = slice(self.starts[case], self.ends[case])
        items = self.later.items[step][self.wanted[step]]
        return items if len(items) == 1 else np.unique(items)


def _are_among(keys: Rows, others: Rows) -> Mask:
    """`np.isin`, which is ten times as slow on millions of keys that are nearly sorted."""
    if not len(others):
        return np.zeros(len(keys), bool)
    others = np.sort(others)
    return np.asarray(others.take(others.searchsorted(keys), mode="clip") == keys)


def _context_in_order(log: Interactions) -> dict[str, ContextColumn]:
    """The log's context columns, such as the country, in the order of its histories."""
    if not log.context:
        return {}
    order = history_order(log)
    return {name: column.take(order) for name, column in log.context.items()}


def _item_rows(graph: Graph, items: Vocabulary) -> tuple[Rows, Vocabulary]:
    """The row of each of these items, and the newcomers: those in neither graph nor catalog."""
    rows = graph.items.rows(items).astype(np.int64)
    unsold = graph.unsold.rows(items)
    rows[unsold >= 0] = len(graph.items) + unsold[unsold >= 0]
    unknown = rows < 0
    rows[unknown] = len(graph.items) + len(graph.unsold) + np.arange(unknown.sum())
    return rows, Vocabulary(items.ids.filter(unknown))


def _somewhere_since(opens: Mask, rng: np.random.Generator) -> Rows:
    """For each index, a random one from the last True of `opens` up to that index.

    Each end of the range is drawn at least a quarter of the time.
    """
    places = np.arange(len(opens))
    reach = places - np.maximum.accumulate(places * opens)
    back = np.rint(reach * rng.uniform(-0.5, 1.5, len(opens)).clip(0, 1))
    return np.asarray(places - back, int)
