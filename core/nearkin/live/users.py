"""A user's state, from what the version stored and what was recorded since."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearkin.arrays import Rows
from nearkin.data.effects import Effect
from nearkin.data.histories import Histories
from nearkin.data.updates import Updates, hashes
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

    @cached_property
    def attributes(self) -> UserAttributes:
        return UserAttributes(self.model.graph, self.updates.deleted)

    def row(self, user: str | None) -> int:
        """The user's trained row, or -1 if they are unknown or deleted."""
        row = self.model.graph.users.row(user) if user else None
        return -1 if row is None or user in self.updates.deleted else row

    def as_trained(self, row: int, user: str | None = None) -> UserState:
        """The user of this row just as training left them. -1 is someone without events.

        `user` is their id, by which someone without a row may still have attributes.
        """
        events = self.model.histories.of_one(row)
        goal = self.model.weighting.goal_code
        state = UserState(events, events, row, has_changed=row < 0, now=self.now, goal=goal)
        lifts = self.model.attribute_lifts
        if lifts is None or (row < 0 and not user):
            return state
        values = self.attributes.values(user or self.model.graph.users[row], lifts.attributes)
        return replace(state, profile=lifts.profile(values))

    def state_of(self, user: str | None) -> UserState:
        state = self.as_trained(self.row(user), user)
        recorded = self._recorded(user) if user else None
        feedback = self._stored_feedback(user) if user else None
        if feedback is not None or (recorded is not None and not recorded.weights.all()):
            return self._with_feedback(state, feedback, recorded)
        return state if recorded is None else state.continued(recorded.in_order())

    def _with_feedback(
        self, state: UserState, stored: Histories | None, recorded: Histories | None
    ) -> UserState:
        """Without what was taken back, and with what they have passed over or disliked."""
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
        return state.continued(likes.in_order()) if len(likes.items) else state

    def _recorded(self, user: str) -> Histories | None:
        """What they have done since training, if anything, with effects."""
        found = self.updates.events_of(hashes([user])) if self.updates.events else None
        if found is None:
            return None
        _, events = found
        weighting = self.model.weighting
        weights, effects = weighting.judge(events)
        families = weighting.families(events["type"], effects)
        times = np.asarray(events["time"])
        named = events["item"].dictionary_encode()
        rows = self.items.all_rows(named.dictionary.to_pylist())[np.asarray(named.indices)]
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

    def _stored_feedback(self, user: str) -> Histories | None:
        """What they had only seen, or had disliked, when the version was trained."""
        feedback = self.model.feedback
        row = feedback.users.row(user) if feedback else None
        if feedback is None or row is None or user in self.updates.deleted:
            return None
        events = feedback.events.of_one(row)
        items = self.model.feedback_rows[events.items].astype(np.int64)
        untrained = np.flatnonzero(items < 0)
        items[untrained] = [self.items.row(feedback.items[row]) for row in events.items[untrained]]
        return replace(events, items=items).where(items >= 0)
