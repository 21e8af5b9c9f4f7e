"""A version with what has happened since. It depends on those two alone, not on when they came."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial, reduce
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.effects import Effect
from nearkin.data.histories import Histories
from nearkin.data.updates import NOTHING, Updates, hashes
from nearkin.ranking.chart import Chart
from nearkin.ranking.grown import Grown
from nearkin.ranking.items import Items
from nearkin.ranking.marks import after_effects
from nearkin.ranking.new_items import NewItems
from nearkin.ranking.recorded import Recorded
from nearkin.ranking.request import Basis
from nearkin.ranking.selling import Selling
from nearkin.ranking.servable import Servable
from nearkin.scoring.people import MOST_EVENTS, People
from nearkin.scoring.score import Score
from nearkin.shelves.sales import trend
from nearkin.shelves.segments import Segments

_REMEMBERED_CHARTS = 16


class Askers(NamedTuple):
    people: People  # with the items that the model was trained on
    seen: Histories  # every item of theirs, new ones too
    passed: Histories | None = None  # what else counts as seen
    disliked: Histories | None = None
    session: Histories | None = None  # the request's own part of `seen`
    goal: int | None = None  # the type of event by which someone has an item, if not any

    @property
    def had(self) -> Histories:
        seen = self.seen
        return seen if self.goal is None else seen.where(np.asarray(seen.types == self.goal))

    def banned(self, again: bool) -> Histories:
        """What each may not get. `again` allows what they have seen."""
        own = [self.had, self.passed, None if self.goal is None else self.session]
        parts = [self.seen.where(self.seen.items < 0)] if again else own
        return reduce(Histories.then, filter(None, [*parts, self.disliked]))

    @property
    def known(self) -> Mask:
        """Who has a query. For the others, popularity has to do."""
        return (self.people.users >= 0) | (self.people.histories.lengths > 0)

    def basis(self, place: int) -> Basis:
        if self.people.users[place] >= 0:
            return Basis.TRAINED
        return Basis.FOLDED_IN if self.people.histories.lengths[place] else Basis.POPULAR

    def take(self, places: Rows) -> "Askers":
        if len(places) == len(self.seen):
            return self
        others = (part and part.take(places) for part in (self.passed, self.disliked, self.session))
        passed, disliked, session = others
        people, seen = self.people.take(places), self.seen.take(places)
        return Askers(people, seen, passed, disliked, session, self.goal)


@dataclass(frozen=True, eq=False)
class Current(Recorded):
    new_items: NewItems
    selling: Selling | None

    @classmethod
    def of(cls, servable: Servable) -> Self:
        items = Items.of(servable.graph, servable.texts)
        sales = servable.stock.sales if servable.stock else None
        selling = Selling(sales, sales.counts) if sales else None
        return cls(servable, NOTHING, items, NewItems.none(servable), selling)

    def updated(self, updates: Updates) -> Self:
        """`updates` continue those that it has. Only what is new in them costs time."""
        if not self.updates.until.leads_to(updates.until):
            return self.of(self.servable).updated(updates)
        fresh = updates.since(entry := self.updates.until.entry)
        items = self.items.changed(updates.items.filter(pc.greater(updates.items["entry"], entry)))
        for block in fresh.events:
            items = items.including(self._named(block.table, "item"))
            trusted = block.table.filter(pc.invert(block.table["by_token"]))
            items = items.offering(self._named(trusted, "item"))
        now = replace(self, updates=updates, items=items)
        now = replace(now, selling=self.selling and self.selling.after(fresh, self, now))
        theirs = self.histories(self.updates.hashes_of(fresh.deleted)) if fresh.deleted else None
        if theirs is None or (theirs.items < len(items.trained)).all():
            return replace(now, new_items=self.new_items.after(fresh.events, self, now))
        new_items = NewItems.none(self.servable).after(updates.events, None, now)
        if (new_items.users | items.named[len(items.trained) :]).all():
            return replace(now, new_items=new_items)
        return self.of(self.servable).updated(updates)  # an item went with its only user

    @cached_property
    def score(self) -> Score:
        """The version's, with keys for the new items."""
        score, new = self.servable.score, self.new_items
        if not len(new.slots):
            return score
        texts, text_keys = self.items.texts, self.servable.text_keys
        match = Grown(**vars(replace(score.match)), new=new, texts=texts, text_keys=text_keys)
        return replace(score, match=match)

    @cached_property
    def popularity(self) -> Floats:
        """How many users each item has: in training, or, if it is new, since."""
        trained, new = self.servable.graph.popularity, self.new_items.users
        return np.append(trained, new.astype(np.float32)) if len(new) else trained

    @cached_property
    def chart(self) -> Callable[..., Chart]:
        """From a segment to what sells there now, or with `trending`, to what sells more."""
        stock = self.servable.stock
        segments = stock.segments if stock else None
        return lru_cache(_REMEMBERED_CHARTS)(
            partial(_chart, self.popularity, self.selling, segments)
        )

    @cached_property
    def now(self) -> float | None:
        """The latest time of any event, trained or recorded. Serving reads no other clock."""
        if (end := self.servable.end) is None:
            return None
        return max([end, *(block.latest for block in self.updates.events)])

    def users(self) -> list[str]:
        """Everyone of whom something is known: the trained users, then the new ones."""
        trained = (user for user in self.servable.graph.users if user not in self.updates.deleted)
        later = {user for block in self.updates.events for user in self._named(block.table, "user")}
        return list(dict.fromkeys([*trained, *sorted(later)]))

    def untrained_types(self) -> Counter[str]:
        """How many likes were recorded since training, of each type that its data lacked."""
        counts, servable = Counter[str](), self.servable
        for block in self.updates.events if servable.stock else ():
            types = block.table["type"].filter(pc.equal(block.table["effect"], Effect.LIKE))
            for entry in types.drop_null().value_counts().to_pylist():
                if not servable.weighting.knows(entry["values"]):
                    counts[entry["values"].lower()] += entry["counts"]
        return counts

    def lately_active(self, count: int) -> list[str]:
        """The last so many users to have recorded an event."""
        if not self.updates.events:
            return []
        events = pa.Table.from_batches([block.table for block in self.updates.events])
        users = events["user"].cast(pa.string()).take(np.argsort(events["entry"])[::-1])
        return list(users.unique()[:count].to_pylist())

    def askers(self, users: Sequence[str | None], sessions: Sequence[Sequence[str]] = ()) -> Askers:
        """Each user's trained events, then their recorded ones, then their session."""
        rows = np.fromiter(map(self.user_row, users), np.int64)
        trained, marks = self.servable.histories.take(rows), self.marks(users)
        later = self.events(hashes(users)) if self.updates.events else None
        if marks is None and (later is None or later.weights.all()):
            return self._continued(rows, trained, later and later.in_order(), sessions)
        none = replace(trained.take(np.full(len(rows), -1)), effects=np.empty(0, np.int8))
        weighting = self.servable.weighting
        marks, kept, later = after_effects(weighting, marks or none, trained, later or none)
        lost = kept.lengths < trained.lengths
        rows[lost & (kept.lengths == 0)] = -1
        likes = later.where(later.weights > 0).in_order() if later.weights.any() else None
        askers = self._continued(rows, kept, likes, sessions)
        people = askers.people
        if lost.any():
            people = replace(people, trained=trained.latest(MOST_EVENTS), moved=people.moved | lost)
        passed, disliked = (
            marks.with_effect(effect).then(later.with_effect(effect))
            for effect in (Effect.SEEN, Effect.DISLIKE)
        )
        return askers._replace(
            people=people, passed=passed, disliked=disliked if len(disliked.items) else None
        )

    def stood_in(self, events: Histories) -> Rows:
        """The events' items, with trained ones standing in for new ones where they can."""
        if self.items.texts is None or (events.items < len(self.items.trained)).all():
            return events.items
        return self.servable.stand_ins.rows(events, self.items.texts)

    def as_trained(self, events: Histories) -> Histories:
        """What the signals can read of them."""
        if (items := self.stood_in(events)) is not events.items:
            events = replace(events, items=items)
        return events.where(items < len(self.items.trained))

    def _continued(
        self,
        rows: Rows,
        trained: Histories,
        later: Histories | None,
        sessions: Sequence[Sequence[str]],
    ) -> Askers:
        asked, goal = None, self.servable.weighting.goal_code
        if any(sessions):
            asked = Histories.of_sessions([self.items.rows(session) for session in sessions])
            later = asked if later is None else later.then(asked)
        if later is None:
            return Askers(People.continued(rows, trained, None), trained, goal=goal)
        now = None if self.now is None else np.full(len(rows), self.now)
        people = People.continued(rows, trained, self.as_trained(later), now)
        return Askers(people, trained.then(later), session=asked, goal=goal)

    def _named(self, events: pa.RecordBatch, column: str) -> list[str]:
        """The distinct ids in those of the events that count."""
        return list(events[column].filter(self.weights(events) > 0).unique().to_pylist())


def _chart(
    popularity: Floats,
    selling: Selling | None,
    segments: Segments | None,
    segment: str,
    *,
    trending: bool = False,
) -> Chart:
    scores = popularity
    if selling is not None:
        scores = trend(selling.counts) if trending else selling.counts[0]
        scores = np.pad(scores, (0, len(popularity) - len(scores)))
    if segments is not None:
        scores = scores * segments.lifts(segment, len(scores))
    return Chart(scores.astype(np.float32, copy=False))
