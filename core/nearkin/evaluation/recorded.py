"""Turns the events recorded since training into test cases, for `live_quality`.

A step is one user's events at one moment. Each case is a request made just before its step, with
the state that a server then had. An "entry" is a place in the event log, and a "like" is an event
that counts for its item, as a click does and a dislike does not.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.activity.stream import EventStream
from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.context import recorded_contexts
from nearkin.data.deletions import Deletions
from nearkin.data.merges import Merges
from nearkin.data.updates import EventBlock, Updates, Watermark, mapped
from nearkin.evaluation.cases import Case
from nearkin.pipeline.preparing import prepare
from nearkin.pipeline.recommender import Recommender
from nearkin.query.request import Request
from nearkin.trained.model import TrainedModel

_MOST_STEPS_OF_A_USER = 100  # so that no bot decides the figures
_ONE_MOMENT = 1e-5  # seconds; the log sets the events of one call a microsecond apart


@dataclass(frozen=True, eq=False)
class RecordedSteps:
    """A sample of recorded steps. A step is one user's events at one moment: a click, an order."""

    start: Recommender  # the state before any event; new items have rows, but are hidden
    events: pa.RecordBatch  # in the order of their entries
    changes: pa.Table  # upserts of items, in the same order
    merges: Merges  # of user ids that are one person
    users: Rows  # (events,): a number for each user
    items: Rows  # (events,): -1 for an event that is no like
    wanted: Mask  # (events,): the targets, which a list should contain
    starts: Rows  # (steps,): where each lies in `events`
    ends: Rows

    @classmethod
    def sampled(cls, model: TrainedModel, updates: Updates, most: int, seed: int) -> Self:
        """Sample at most `most` steps that have a goal event. `updates` must have events."""
        events = _in_order(updates)
        are_likes = model.weighting.judge(events)[0] > 0
        likes = events.filter(are_likes)
        changes = _with_arrivals(updates.items, likes)
        start = _before_events(model, updates, changes, likes["item"].unique().to_pylist())
        items = np.full(len(events), -1)
        items[are_likes] = mapped(likes["item"], start.items.row)
        wanted = are_likes & model.weighting.are_goal(events["type"])

        users = np.asarray(events["user"].indices)
        starts = _step_starts(users, np.asarray(events["time"]))
        ends = np.append(starts[1:], len(events))
        steps = np.flatnonzero(np.logical_or.reduceat(wanted, starts))
        steps = steps[_sample(users[starts[steps]], most, np.random.default_rng(seed))]
        merges = updates.merges
        return cls(start, events, changes, merges, users, items, wanted, starts[steps], ends[steps])

    def __len__(self) -> int:
        return len(self.starts)

    def likes(self) -> EventStream:
        are_likes = self.items >= 0
        return EventStream.of_items(
            self.items[are_likes], np.asarray(self.events["time"])[are_likes]
        )

    def cases(self, k: int) -> Iterator[Case]:
        """A case for each step, except those with only owned items that cannot be offered."""
        recommender = self.start
        likes_before = np.append(0, np.cumsum(self.items >= 0))
        recorded = 0
        for start, end in zip(self.starts.tolist(), self.ends.tolist(), strict=True):
            updates = recommender.state.updates
            updates = updates.plus(self._between(recorded, start, updates))
            recommender = recommender.in_state(recommender.state.continued(updates))
            recorded = start
            user = recommender.state.user_state(self.events["user"][start].as_py())
            answers = np.unique(self.items[start:end][self.wanted[start:end]])
            if not recommender.trained.include_seen:
                answers = np.setdiff1d(answers, user.owned.items)
            if len(answers):
                [context], _ = recorded_contexts(self.events["context"].slice(start, 1))
                prepared = prepare(recommender.shelves, Request(k=k, context=context), user)
                yield Case(prepared, answers, int(self.users[start]), int(likes_before[start]))

    def _between(self, first: int, last: int, known: Updates) -> Updates:
        """The events from `first` up to `last`, and the changes of items that came before that."""
        after = known.until.entry
        until = self.events["entry"][last].as_py() - 1
        low, high = np.asarray(self.changes["entry"]).searchsorted([after, until], side="right")
        blocks = (EventBlock.of(self.events[first:last]),) if first < last else ()
        changes = _latest(self.changes[low:high])
        merges = self.merges.between(after, until)
        return Updates(after, Watermark(entry=until), blocks, changes, merges=merges)


def _in_order(updates: Updates) -> pa.RecordBatch:
    events = pa.concat_batches([block.table for block in updates.events])
    return events.take(np.argsort(events["entry"]))


def _before_events(
    model: TrainedModel, updates: Updates, changes: pa.Table, items: list[str]
) -> Recommender:
    """The recommender as it was before the first recorded event, with rows for `items`.

    A deleted user is unknown from the start, since their earlier events are gone.
    """
    earlier = _latest(changes.filter(pc.less_equal(changes["entry"], updates.after)))
    deleted = Deletions(tuple(row._replace(entry=updates.after) for row in updates.deleted.rows))
    merges = updates.merges.between(0, updates.after)
    known = Updates(updates.after, Watermark(entry=updates.after), (), earlier, deleted, merges)
    recommender = Recommender.of(model, known)
    state = recommender.state
    return recommender.in_state(state.with_items(state.items.including(items)))


def _with_arrivals(changes: pa.Table, likes: pa.RecordBatch) -> pa.Table:
    """The item changes in entry order, plus an inferred arrival for some items.

    The log keeps only an item's last change. An item with a like before that change is put on offer
    from its first like on, since an earlier upsert most likely added it.
    """
    taken = likes["item"].cast(pa.string())
    first_entries = likes["entry"].take(pc.index_in(changes["item"], value_set=taken))
    arrivals = changes.set_column(changes.column_names.index("entry"), "entry", first_entries)
    shown = pa.array(np.zeros(len(changes), bool))
    arrivals = arrivals.set_column(changes.column_names.index("hidden"), "hidden", shown)
    arrivals = arrivals.filter(pc.less(first_entries, changes["entry"]))
    return pa.concat_tables([changes, arrivals]).sort_by("entry").combine_chunks()


def _latest(changes: pa.Table) -> pa.Table:
    """Each item's last change."""
    if len(changes) < 2:
        return changes
    places = {item: place for place, item in enumerate(changes["item"].to_pylist())}
    return changes.take(sorted(places.values()))


def _step_starts(users: Rows, times: Floats) -> Rows:
    is_another_user = np.diff(users, prepend=-1) != 0
    is_another_moment = np.abs(np.diff(times, prepend=-np.inf)) > _ONE_MOMENT
    return np.flatnonzero(is_another_user | is_another_moment)


def _sample(users: Rows, most: int, rng: np.random.Generator) -> Rows:
    """The sorted indices of at most `most` random steps, with a cap on each user's steps."""
    shuffled = rng.permutation(len(users))
    by_user = shuffled[np.argsort(users[shuffled], kind="stable")]
    place_among_own = np.arange(len(users)) - users[by_user].searchsorted(users[by_user])
    allowed = np.sort(by_user[place_among_own < _MOST_STEPS_OF_A_USER])
    return np.sort(rng.permutation(allowed)[:most])
