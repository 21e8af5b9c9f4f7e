"""Nearest-neighbour search over users' taste profiles, for audiences and lookalikes.

A profile is a vector of a user's taste, plus a number for how active they are. An audience is the
users most likely to take an item, and lookalikes are the users most like some others. Trained users
are searched in the version's index, and those with events since training are scored directly.
"""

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
    rows: Rows  # each user's trained row, or -1 for a user who has changed since training


class Bonus(NamedTuple):
    """Users whose scores are raised by `amount`: trained ones by row, and recent ones by id."""

    trained: Rows
    recent: Sequence[str]
    amount: float


class _Wanted(NamedTuple):
    """The users who meet a filter."""

    trained: Mask  # over the trained users; False for each one who has changed since
    recent: Mask  # over the recent users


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
        computed = vars(self).get("recent")  # there only once a search has needed it
        return type(self)(state, computed or self.earlier)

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
        bonus: Bonus | None = None,
    ) -> tuple[list[str], Floats]:
        """The k admitted users whose `Profiles.vectors` have the largest product with the query.

        `admits` is costly, so it is asked only about the best users. If it admits too few, the
        search goes deeper.
        """
        wanted = self._wanted(filter)
        recent = self._scored(query, self._trained_count + wanted.recent.nonzero()[0])
        with_bonus = None if bonus is None else self._scored_with_bonus(query, bonus, wanted)
        count = 2 * k
        while True:
            nearest = self._scored(query, self._nearest(query, wanted.trained, count))
            candidates = Scored.joined([nearest, recent])
            if with_bonus is not None:
                others = candidates[~np.isin(candidates.items, with_bonus.items)]
                candidates = Scored.joined([others, with_bonus])
            leaders = _best_first(candidates, count)
            found = self._found(leaders.items)
            are_admitted = self._without_deleted(found, admits(found))
            best = are_admitted.nonzero()[0][:k]
            has_tried_everyone = len(leaders) < count
            if len(best) == k or has_tried_everyone:
                return [found.ids[place] for place in best.tolist()], leaders.scores[best]
            count *= _DEEPER

    @property
    def _trained_count(self) -> int:
        return len(self.state.model.graph.users)

    def _wanted(self, filter: Filter | None) -> _Wanted:
        unchanged = self.recent.unchanged
        if filter is None:
            return _Wanted(unchanged, np.ones(len(self.recent.users), bool))
        attributes = self.state.users.attributes
        return _Wanted(
            trained=unchanged & attributes.trained_matching(filter),
            recent=attributes.matching(filter, list(self.recent.users)),
        )

    def _scored_with_bonus(self, query: Floats, bonus: Bonus, wanted: _Wanted) -> Scored:
        """The wanted users who get the bonus, with their raised scores."""
        trained = bonus.trained[wanted.trained[bonus.trained]]
        recent = self.recent.users.rows_of(bonus.recent)
        recent = np.unique(recent[recent >= 0])
        recent = recent[wanted.recent[recent]]
        places = np.concatenate([trained, self._trained_count + recent], dtype=np.int64)
        return Scored(places, self._scored(query, places).scores + bonus.amount)

    def _without_deleted(self, found: FoundUsers, are_admitted: Mask) -> Mask:
        """Refuse a deleted user's stored profile. A recent profile has only their later events."""
        deleted = self.state.updates.deleted
        if not deleted:
            return are_admitted
        are_recent = found.rows < 0
        return are_admitted & (are_recent | ~deleted.among(found.ids))

    def _nearest(self, query: Floats, wanted: Mask, count: int) -> Rows:
        """Rows of wanted trained users, among whom are the best `count`."""
        index = self.state.model.user_index
        available = np.count_nonzero(wanted)
        depth = count if index is None or index.exact else _RESCORED * count
        are_few = available <= max(len(wanted) // _DIRECT_SHARE, depth)
        if index is None or are_few:
            return wanted.nonzero()[0]
        rows = index.searcher.search_among(query[None], depth, wanted)
        if len(rows) < count:  # an approximate index may find too few under a filter
            return wanted.nonzero()[0]
        return rows.astype(np.int64, copy=False)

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
            recent_row = places[position] - self._trained_count
            ids[position] = self.recent.users.ids[recent_row].as_py()
        return FoundUsers(ids, np.where(are_trained, places, -1))


def _best_first(candidates: Scored, count: int) -> Scored:
    """The best `count` candidates, best first. The lower place wins a tie."""
    if len(candidates) > count:
        threshold = np.partition(candidates.scores, -count)[-count]
        candidates = candidates[candidates.scores >= threshold]
    return candidates[np.lexsort((candidates.items, -candidates.scores))[:count]]
