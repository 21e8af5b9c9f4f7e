"""Nearest-neighbour search over users' taste profiles, for audiences and lookalikes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.cached import cached
from nearkin.live.recent_users import RecentUsers
from nearkin.live.state import ServingState
from nearkin.query.filters import Filter
from nearkin.query.scored import Scored

_DEEPER = 4  # the factor by which a search deepens when too few users are admitted
_DIRECT_SHARE = 16  # if at most 1 in this many users is wanted, scoring them beats the index
_RESCORED = 2  # candidates of an approximate index, for each one that is needed


class FoundUsers(NamedTuple):
    ids: list[str]
    rows: Rows  # each one's trained row, or -1 for a recent user


class Lift(NamedTuple):
    """Users whose scores are raised by `amount`: trained ones by row, and recent ones by id."""

    trained: Rows
    recent: Sequence[str]
    amount: float


@dataclass(frozen=True, eq=False)
class UserSearch:
    """Searches the users of one snapshot: the trained ones, and those changed since (recent).

    Internally, a user's "place" is their trained row. The recent users' places follow all the
    trained rows.
    """

    state: ServingState
    earlier: RecentUsers | None = None  # an earlier snapshot's, to update from

    def in_state(self, state: ServingState) -> Self:
        """A search of another snapshot, which reuses this one's profiles of recent users."""
        return type(self)(state, vars(self).get("recent", self.earlier))

    @cached
    def recent(self) -> RecentUsers:
        earlier = self.earlier or RecentUsers.none(self._trained_count)
        return earlier.updated(self.state)

    def best(
        self,
        query: Floats,
        k: int,
        filter: Filter | None,
        admits: Callable[[FoundUsers], Mask],
        lift: Lift | None = None,
    ) -> tuple[list[str], Floats]:
        """The k admitted users whose `Profiles.vectors` have the largest product with the query."""
        trained, recent = self._wanted(filter)
        lifted = self._lifted(lift, trained, recent)
        everyone_recent = self._scored(query, self._trained_count + recent.nonzero()[0])
        count = 2 * k
        while True:
            nearest = self._nearest(query, trained, count)
            candidates = Scored.joined([self._scored(query, nearest), everyone_recent])
            if lift is not None:
                others = candidates[~np.isin(candidates.items, lifted)]
                raised = Scored(lifted, self._scored(query, lifted).scores + lift.amount)
                candidates = Scored.joined([others, raised])
            leaders = _leaders(candidates, count)
            found = self._found(leaders.items)
            are_admitted = admits(found)
            if self.state.updates.deleted:
                are_admitted &= (found.rows < 0) | ~self.state.updates.deleted.among(found.ids)
            best = are_admitted.nonzero()[0][:k]
            if len(best) == k or len(leaders) < count:
                return [found.ids[place] for place in best.tolist()], leaders.scores[best]
            count *= _DEEPER

    @property
    def _trained_count(self) -> int:
        return len(self.state.model.graph.users)

    def _wanted(self, filter: Filter | None) -> tuple[Mask, Mask]:
        """Who meets the filter: masks over the unchanged trained users, and the recent users."""
        trained = self.recent.unchanged
        recent = np.ones(len(self.recent.users), bool)
        if filter is None:
            return trained, recent
        attributes = self.state.users.attributes
        trained = trained & attributes.trained_matching(filter)
        return trained, attributes.matching(filter, list(self.recent.users))

    def _lifted(self, lift: Lift | None, trained: Mask, recent: Mask) -> Rows:
        """The places of those lifted users who are wanted."""
        if lift is None:
            return np.empty(0, np.int64)
        rows = self.recent.users.rows_of(lift.recent)
        rows = np.unique(rows[rows >= 0])
        places = lift.trained[trained[lift.trained]], self._trained_count + rows[recent[rows]]
        return np.concatenate(places, dtype=np.int64)

    def _nearest(self, query: Floats, wanted: Mask, count: int) -> Rows:
        """Rows of wanted trained users, among whom are the best `count`."""
        index = self.state.model.user_index
        available = np.count_nonzero(wanted)
        depth = count if index is None or index.exact else _RESCORED * count
        if index is None or available <= max(len(wanted) // _DIRECT_SHARE, depth):
            return wanted.nonzero()[0]
        rows = index.searcher.search_among(query[None], depth, wanted)
        return rows.astype(np.int64, copy=False) if len(rows) >= count else wanted.nonzero()[0]

    def _scored(self, query: Floats, places: Rows) -> Scored:
        """Score the users at `places`, in which the trained users must come first."""
        trained = np.count_nonzero(places < self._trained_count)
        scores = self.state.model.tastes.users.products(query, places[:trained])
        if trained < len(places):
            recent = self.recent.profiles.products(query, places[trained:] - self._trained_count)
            scores = np.append(scores, recent)
        return Scored(places, scores)

    def _found(self, places: Rows) -> FoundUsers:
        are_trained = places < self._trained_count
        trained = self.state.model.graph.users.ids.take(np.where(are_trained, places, 0))
        ids = trained.to_pylist()
        for position in (~are_trained).nonzero()[0].tolist():
            ids[position] = self.recent.users.ids[places[position] - self._trained_count].as_py()
        return FoundUsers(ids, np.where(are_trained, places, -1))


def _leaders(candidates: Scored, count: int) -> Scored:
    """The best `count` candidates, best first. The lower place wins a tie."""
    if len(candidates) > count:
        bar = np.partition(candidates.scores, -count)[-count]
        candidates = candidates[candidates.scores >= bar]
    return candidates[np.lexsort((candidates.items, -candidates.scores))[:count]]
