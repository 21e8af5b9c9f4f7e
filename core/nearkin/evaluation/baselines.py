"""The non-learned baselines that a model has to beat, held to the same eligible items.

Each has a method that gives the top k items for a test case, which `lists.py` calls.
"""

import numpy as np

from nearkin.activity.stream import EventStream
from nearkin.arrays import Floats, Rows
from nearkin.data.graph import Graph
from nearkin.evaluation.cases import Case

POPULARITY = "popularity"
MOST_BOUGHT = "own most bought"
CLICKED_LATELY = "clicked lately"
HALF_LIVES = 600.0, 3600.0, 6 * 3600.0  # seconds; "clicked lately" has the best of them

_LEADERS = 300  # spare top items to try first; they fill most lists without a full scan
_WARM_UP = 30  # half-lives of earlier events that still count
_LONGEST_GROWTH = 200  # half-lives, after which the counts are scaled back


class Popularity:
    """The trained items with the most users."""

    def __init__(self, graph: Graph) -> None:
        self._users = graph.popularity
        self._order = np.argsort(-graph.popularity, kind="stable")

    def best(self, case: Case, k: int) -> Rows:
        eligible = case.prepared.query.eligible
        leaders = self._order[: k + _LEADERS]
        leaders = leaders[eligible[leaders]]
        return (leaders if len(leaders) >= k else self._order[eligible[self._order]])[:k]

    def after_own(self, case: Case, k: int) -> Rows:
        """The "own most bought" baseline: the user's most frequent items, then the popular ones."""
        query = case.prepared.query
        own = query.user.events.items
        own, counts = np.unique(own[query.eligible[own]], return_counts=True)
        own = own[np.lexsort((-self._users.take(own, mode="clip"), -counts))][:k]
        others = self.best(case, k + len(own))
        return np.append(own, others[~np.isin(others, own)])[:k]


class ClickedLately:
    """The items with the most events, where an event's weight halves with each half-life."""

    def __init__(self, earlier: EventStream, later: EventStream, half_life: float) -> None:
        recent = earlier[earlier.times > later.times[0] - _WARM_UP * half_life]
        items = np.concatenate([recent.items, later.items])
        self._items, self._columns = np.unique(items, return_inverse=True)
        self._ages = np.concatenate([recent.times, later.times]) / half_life
        self._earlier = len(recent)
        self._counted = 0
        self._origin = self._ages[0]  # the age at which an event weighs 1
        self._counts: Floats = np.zeros(len(self._items))
        self._leaders: Rows = np.empty(0, np.int64)  # the columns with the highest counts

    def best(self, case: Case, k: int) -> Rows:
        """The top `k` eligible items at the time of a case. Cases must come in time order."""
        self._count_up_to(self._earlier + case.position)
        eligible = case.prepared.query.eligible
        columns = self._leaders[eligible[self._items[self._leaders]]]
        if len(columns) < k and len(self._leaders) == _LEADERS:
            columns = np.flatnonzero(self._counts * eligible[self._items])
        columns = self._highest(columns, k)
        return np.asarray(self._items[columns[np.lexsort((columns, -self._counts[columns]))]])

    def _highest(self, columns: Rows, count: int) -> Rows:
        """Those of the columns that have the highest counts, in any order."""
        if len(columns) <= count:
            return columns
        return columns[self._counts[columns].argpartition(-count)[-count:]]

    def _count_up_to(self, end: int) -> None:
        """Count the events before `end`. Boosting new events ranks as decaying old ones would."""
        if end <= self._counted:
            return
        events = slice(self._counted, end)
        latest = self._ages[events].max()
        if latest - self._origin > _LONGEST_GROWTH:
            self._counts *= np.exp2(self._origin - latest)
            self._origin = latest
        np.add.at(self._counts, self._columns[events], np.exp2(self._ages[events] - self._origin))
        self._counted = end
        # Decay keeps the counts' order, so only an item with new events can become a leader.
        self._leaders = self._highest(np.union1d(self._leaders, self._columns[events]), _LEADERS)
