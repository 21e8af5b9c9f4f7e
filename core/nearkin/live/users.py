"""Builds a user's `UserState` from the version's stored history and the events recorded since.

A merge declares two ids to be one person, such as a visitor who has signed in, so a user may have
several ids. Undone events are dropped, and the items that the user disliked or only saw are kept
apart from those that they liked.
"""

from dataclasses import dataclass, replace

import numpy as np

from nearkin.arrays import Rows
from nearkin.data.effects import Effect
from nearkin.data.histories import Histories
from nearkin.data.ids import hashes
from nearkin.data.updates import Updates
from nearkin.data.vocabulary import Vocabulary
from nearkin.live.items import Items
from nearkin.live.user_attributes import UserAttributes
from nearkin.query.user_state import UserState
from nearkin.trained.feedback import after_effects
from nearkin.trained.model import TrainedModel


@dataclass(frozen=True)
class Users:
    model: TrainedModel
    updates: Updates
    items: Items
    now: float | None
    attributes: UserAttributes

    def row(self, user: str | None) -> int:
        """The user's trained row, or -1 if they are unknown or deleted."""
        return int(self.rows([user])[0]) if user else -1

    def rows(self, users: list[str]) -> Rows:
        """Each user's trained row, or -1. Of merged ids, the first that was trained on counts."""
        owners = self.updates.merges.owners(users)
        merged = self.updates.merges.merged_into(owners)
        each = (self._trained_rows([owner, *merged.get(owner, ())]) for owner in owners)
        return np.fromiter((rows[0] if rows else -1 for rows in each), np.int64)

    def as_trained(self, row: int, user: str | None = None) -> UserState:
        """The user of this row just as training left them. Row -1 is a user without events.

        `user` is their id, by which a user without a row may still have attributes.
        """
        events = self.model.histories.of_one(row)
        goal = self.model.weighting.goal_code
        state = UserState(
            events,
            events,
            row,
            has_changed=row < 0,
            now=self.now,
            goal=goal,
            is_one_step=self.model.ranker_knows_no_order,
        )
        lifts = self.model.attribute_lifts
        if lifts is None or (row < 0 and not user):
            return state
        values = self.attributes.values(user or self.model.graph.users[row], lifts.attributes)
        return replace(state, profile=lifts.profile(values))

    def state_of(self, user: str | None) -> UserState:
        """The user's current state, including the events of every id merged with theirs."""
        if not user:
            return self.as_trained(-1)
        ids = self.updates.merges.ids_of(user)
        row, *merged_rows = self._trained_rows(ids) or [-1]
        state = self.as_trained(row, ids[0])
        for other in merged_rows:
            state = state.continued(self.model.histories.of_one(other))
        recorded = self._recorded(ids)
        feedback = self._stored_feedback(ids)
        if feedback is not None or (recorded is not None and not recorded.weights.all()):
            return self._with_feedback(state, feedback, recorded)
        return state if recorded is None else state.continued(recorded)

    def _trained_rows(self, ids: list[str]) -> list[int]:
        return self._rows_in(self.model.graph.users, ids)

    def _rows_in(self, users: Vocabulary, ids: list[str]) -> list[int]:
        """The rows that these ids have in `users`. Unknown and deleted ids are dropped."""
        rows = []
        for user in ids:
            row = users.row(user)
            if row is not None and user not in self.updates.deleted:
                rows.append(row)
        return rows

    def _with_feedback(
        self, state: UserState, stored: Histories | None, recorded: Histories | None
    ) -> UserState:
        """The state without undone events, and with the new likes and the negative feedback."""
        nothing = replace(state.events.of_one(-1), effects=np.empty(0, np.int8))
        parts = stored or nothing, state.events, recorded or nothing
        stored, kept, recorded = after_effects(self.model.weighting, *parts)
        if len(kept.items) < len(state.events.items):
            row = state.row if len(kept.items) else -1
            state = replace(state, events=kept, row=row, has_changed=True)

        def marked(effect: Effect) -> Rows:
            return np.concatenate([part.with_effect(effect).items for part in (stored, recorded)])

        state = replace(state, passed=marked(Effect.SEEN), disliked=marked(Effect.DISLIKE))
        likes = recorded.where(recorded.weights > 0)
        return state.continued(likes)

    def _recorded(self, ids: list[str]) -> Histories | None:
        """The events of these ids since training, with their effects. None if there are none."""
        found = self.updates.events_of(hashes(ids)) if self.updates.events else None
        if found is None:
            return None
        _, events = found
        weighting = self.model.weighting
        weights, effects = weighting.judge(events)
        families = weighting.families(events["type"], effects)
        times = np.asarray(events["time"])
        rows = self.items.all_rows(events["item"].to_pylist())
        order = np.lexsort((families, weights, effects, rows, times))
        order = order[((weights > 0) | (effects != Effect.LIKE))[order] & (rows[order] >= 0)]
        recorded = Histories(
            np.array([0, len(order)]),
            rows[order],
            weights[order],
            times[order],
            effects=effects[order],
            families=families[order],
        )
        names = self.model.histories.type_names
        if not names:
            return recorded
        return replace(recorded, types=weighting.codes(events["type"])[order], type_names=names)

    def _stored_feedback(self, ids: list[str]) -> Histories | None:
        """The items that these ids had only seen, or had disliked, before training."""
        feedback = self.model.feedback
        rows = self._rows_in(feedback.users, ids) if feedback else []
        if feedback is None or not rows:
            return None
        events = feedback.events.take(np.array(rows))
        events = events.of_run(0, len(events.items))
        items = self.model.feedback_rows[events.items].astype(np.int64)
        untrained = np.flatnonzero(items < 0)
        items[untrained] = [self.items.row(feedback.items[row]) for row in events.items[untrained]]
        return replace(events, items=items).where(items >= 0)
