"""The state that requests are served from: a trained version plus the updates recorded since.

Updates are events, upserts of items and users, and deletions and merges of users. The state depends
only on the version and the updates, not on when the updates arrived, so all workers agree. A
"recount" rebuilds the live counters from the version, by replaying all the updates.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.activity.counters import Counters
from nearkin.activity.stream import EventStream, keys_of_users
from nearkin.arrays import Floats, Rows
from nearkin.cached import cached
from nearkin.data.context import recorded_contexts
from nearkin.data.effects import Effect
from nearkin.data.ids import hashes
from nearkin.data.updates import BLOCK, NOTHING, EventBlock, Updates, distinct, mapped
from nearkin.live.cold_start import ColdStart
from nearkin.live.items import Items
from nearkin.live.user_attributes import UserAttributes
from nearkin.live.users import Users
from nearkin.query.item_space import ItemSpace
from nearkin.query.proxy_items import ProxyItems
from nearkin.query.user_state import UserState
from nearkin.scoring.cold_start import ColdStartMatch, KeysFromText
from nearkin.trained.model import TrainedModel

_LONG_HISTORY = 1000  # events; such a user's state is kept until the next write
_MOST_KEPT_USERS = 16  # with long histories, whose states are kept
# A recount is so quick that a request can wait for it, up to these sizes.
_FEW_ENTRIES = 10_000
_FEW_ITEMS = 100_000


@dataclass(frozen=True, eq=False)
class ServingState:
    """An immutable snapshot, so that a request sees the same data from start to end."""

    model: TrainedModel
    updates: Updates
    items: Items
    counters: Counters
    cold_start: ColdStart
    keys_from_text: KeysFromText
    proxy_items: ProxyItems | None
    user_attributes: UserAttributes
    needs_recount: bool = False  # the shared counts are from before a deletion or a merge
    _long_histories: dict[str | None, UserState] = field(init=False, default_factory=dict)

    @classmethod
    def of(cls, model: TrainedModel) -> Self:
        """The state just as training left it, with no updates."""
        items = Items.of(model.graph, model.texts, model.search_index)
        by_text = _keys_from_text(model, items), _proxy_items(model, items)
        counts = model.initial_counters, ColdStart.none(model)
        return cls(model, NOTHING, items, *counts, *by_text, UserAttributes.of(model.graph))

    def updated(self, updates: Updates) -> Self:
        """The state with `updates`, which extend its own. Only their new entries cost time.

        But the counters cannot take an event back, so a deletion or a merge of users costs a
        recount.
        """
        state = self.continued(updates)
        return state.recounted() if state.needs_recount else state

    def updated_quickly(self, updates: Updates) -> Self:
        """Like `updated`, but a recount that would hold up requests is left to the caller."""
        entries = updates.event_count + len(updates.items) + len(updates.users)
        is_small = entries <= _FEW_ENTRIES and len(self.items) <= _FEW_ITEMS
        return self.updated(updates) if is_small else self.continued(updates)

    def recounted(self) -> Self:
        """The state rebuilt from the trained version, by replaying all the updates."""
        return self.of(self.model).continued(self.updates)

    def continued(self, updates: Updates) -> Self:
        """Apply `updates` without a recount.

        Each user's own data is then right. `needs_recount` says whether the shared counts are
        stale.
        """
        if not self.updates.until.leads_to(updates.until):
            return self.of(self.model).continued(updates)
        entry = self.updates.until.entry
        fresh = updates.since(entry)
        needs_recount = self.needs_recount or self._has_counted_users_changed_by(fresh)
        state = replace(
            self,
            updates=updates,
            needs_recount=needs_recount,
            user_attributes=self.user_attributes.updated(self.updates, updates),
        )
        if updates.items is not self.updates.items:
            upserts = updates.items.filter(pc.greater(updates.items["entry"], entry))
            state = state._with_changes(upserts)
        for block in fresh.events:
            state = state._with_block(block)
        if fresh.event_count >= BLOCK:
            state = replace(state, counters=state.counters.shrunk())
        return state

    def with_items(self, items: Items) -> Self:
        if items is self.items:
            return self
        keys_from_text = _keys_from_text(self.model, items)
        proxy_items = self.proxy_items
        if items.texts is not self.items.texts:
            proxy_items = _proxy_items(self.model, items)
        return replace(self, items=items, keys_from_text=keys_from_text, proxy_items=proxy_items)

    def with_events(self, events: EventStream) -> Self:
        """A copy with these likes counted. Training replays a log through this same method."""
        if not len(events):
            return self
        counters, counted = self.counters.after(events, self.items.ties)
        cold_start = self.cold_start
        placing = (counted.mask & (events.items >= len(self.items.trained))).nonzero()[0]
        if len(placing):
            cold_start = cold_start.after(
                events.items[placing],
                events.user_rows[placing],
                counted.earlier_items[placing],
                self.model,
                self.keys_from_text,
            )
        return replace(self, counters=counters, cold_start=cold_start)

    @cached
    def space(self) -> ItemSpace:
        score = self.model.score
        match = ColdStartMatch.extending(score.match, self.keys_from_text, self.cold_start.placed)
        items = self.items
        return ItemSpace(
            match,
            score.signals,
            items.ties,
            self.counters,
            items.texts,
            self.proxy_items,
            items.text_vectors,
        )

    @cached
    def users(self) -> Users:
        end = self.model.end
        now = None if end is None else max(end, self.counters.clock)
        return Users(self.model, self.updates, self.items, now, self.user_attributes)

    @cached
    def popularity(self) -> Floats:
        """Each item's number of users: in training for a trained item, and since for a new one."""
        popularity = np.zeros(len(self.items), np.float32)
        popularity[: len(self.items.trained)] = self.model.graph.popularity
        popularity[self.cold_start.placed.items] = self.cold_start.users
        return popularity

    def user_state(self, user: str | None) -> UserState:
        state = self._long_histories.get(user) or self.users.state_of(user)
        is_long = len(state.events.items) + len(state.passed) > _LONG_HISTORY
        if is_long and len(self._long_histories) < _MOST_KEPT_USERS:
            self._long_histories[user] = state
        return state

    def user_ids(self) -> list[str]:
        """The ids of all known users: the trained users, then the new ones."""
        trained = (user for user in self.model.graph.users if user not in self.updates.deleted)
        later = set(self.user_attributes.ids())
        for block in self.updates.events:
            later.update(self._likes(block.table)["user"].unique().to_pylist())
        return list(dict.fromkeys(self.updates.merges.owners([*trained, *sorted(later)])))

    def untrained_types(self) -> Counter[str]:
        """How many likes were recorded since training, for each type that training never saw."""
        counts = Counter[str]()
        for block in self.updates.events if self.model.shelves else ():
            types = block.table["type"].filter(pc.equal(block.table["effect"], Effect.LIKE))
            for entry in types.drop_null().value_counts().to_pylist():
                if not self.model.weighting.knows(entry["values"]):
                    counts[entry["values"].lower()] += entry["counts"]
        return counts

    def _has_counted_users_changed_by(self, fresh: Updates) -> bool:
        """Whether `fresh` deletes or merges a user whose events have already been counted."""
        counted = self.updates
        if not counted.events:
            return False
        if len(counted.hashes_of(fresh.deleted)):
            return True
        merged = fresh.merges.between(fresh.after, fresh.until.entry).sources()
        each = (counted.events_of(hashes(fresh.merges.ids_of(user))) for user in merged)
        return any(events is not None for events in each)

    def _with_changes(self, changes: pa.Table) -> Self:
        if not len(changes):
            return self
        state = self.with_items(self.items.changed(changes))
        changed = state.items.rows(changes["item"].to_pylist())
        cold_start = state.cold_start.with_texts(changed, self.model, state.keys_from_text)
        return replace(state, cold_start=cold_start)

    def _with_block(self, block: EventBlock) -> Self:
        likes = self._likes(block.table)
        items = self._trained_rows(likes["item"])
        user_rows = np.full(len(likes), -1)
        state = self
        are_new = items < 0
        if are_new.any():
            new = likes.filter(are_new)
            state = self._with_items_of(new)
            items[are_new] = mapped(new["item"], state.items.row)
            users, places = distinct(new["user"])  # only a new item's key needs its user's row
            user_rows[are_new] = state.users.rows(users)[places]
        users, places = distinct(likes["user"])
        events = EventStream(
            user_keys=keys_of_users(self.updates.merges.owners(users))[places],
            user_rows=user_rows,
            items=items,
            times=np.asarray(likes["time"]),
            are_sales=self.model.weighting.are_goal(likes["type"]),
            contexts=self._context_codes(likes["context"]),
        )
        return state.with_events(events[np.argsort(likes["entry"])])

    def _trained_rows(self, items: pa.DictionaryArray) -> Rows:
        ids, places = distinct(items)
        return self.items.trained.rows_of(ids)[places]

    def _with_items_of(self, likes: pa.RecordBatch) -> Self:
        """Give rows to these likes' new items. An event sent by user token cannot show an item."""
        likes = likes.take(np.argsort(likes["entry"]))
        vouched_for = likes["item"].filter(pc.invert(likes["by_token"]))
        grown = self.items.including(likes["item"].unique().to_pylist())
        return self.with_items(grown.offering(vouched_for.unique().to_pylist()))

    def _context_codes(self, recorded: pa.Array) -> Rows:
        """(events, context columns): the code of each event's value in each column."""
        contexts = self.model.contexts
        if not contexts.columns or not len(recorded):
            return np.zeros((len(recorded), 0), np.int64)
        distinct, places = recorded_contexts(recorded)
        return np.array([contexts.resolve(context).live_codes for context in distinct])[places]

    def _likes(self, events: pa.RecordBatch) -> pa.RecordBatch:
        """The events that training would have counted: those with a positive weight."""
        weights, _ = self.model.weighting.judge(events)
        return events if weights.all() else events.filter(weights > 0)


def _keys_from_text(model: TrainedModel, items: Items) -> KeysFromText:
    return KeysFromText(
        len(items.trained), len(items), model.blank_key, items.texts, model.text_keys
    )


def _proxy_items(model: TrainedModel, items: Items) -> ProxyItems | None:
    if items.texts is None or not items.texts.width:
        return None
    return ProxyItems(model.popular_texts, items.texts)
