"""Makes the reranker's training examples from a log that records which items each user was shown.

An example is a shown list, the item chosen from it, and the features that a server would have had
just before the choice, so that nothing later leaks in. Of those features, "touches" are the user's
earlier events on the list's items, and "taste" is the embedding's standardized score of each item.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.candidate_list import CandidateList
from nearkin.data.histories import Histories, history_order
from nearkin.data.interactions import Interactions
from nearkin.data.reranking import ChosenList, Reranking, Touches
from nearkin.kernels.activity import QUORUM
from nearkin.live.state import ServingState
from nearkin.query.user_embedding import UserEmbedding
from nearkin.query.user_state import UserState
from nearkin.reranking.evidence import activity_of, taste_of, touches_of
from nearkin.trained.model import TrainedModel

_LOOKED_BACK = 256  # events that are searched for the `QUORUM` of users who move the clock


def file_lists(
    log: Interactions, earlier: TrainedModel | None, most: int, *, include_seen: bool
) -> Iterator[ChosenList]:
    """The latest `most` shown lists. `earlier` is a model fitted to the first part of the log.

    Only `earlier` can score a list without having seen its choice. The lists from its own training
    period get a taste of zero, which means unknown.
    """
    if log.shown is None:
        return
    histories = Histories.of(log)
    assert histories.steps is not None
    places = np.argsort(history_order(log))  # each event's, in the histories
    clock = _Clock(log)
    tastes = None if earlier is None else _EarlierModelScores(earlier, log)
    for event in _latest(log, most).tolist():
        person = int(log.user[event])
        step_start = int(histories.steps.searchsorted(histories.steps[places[event]]))
        before = histories.of_run(int(histories.starts[person]), step_start)
        user = UserState(before, before, now=clock.before(event), goal=log.weighting.goal_code)
        candidates = _candidates(log, event)
        touches = touches_of(user, log.items.rows_of(candidates.ids), offers_again=include_seen)
        time = 0.0 if log.time is None else float(log.time[event])
        taste = np.zeros(len(candidates), np.float32)
        if tastes is not None and tastes.can_tell(time):
            taste = tastes.of(log.users[person], before, candidates, touches)
        context = {name: column.value_of(event) for name, column in log.context.items()}
        reranking = Reranking(candidates, taste, touches, activity_of(user), context)
        chosen = candidates.ids.index(log.items[log.item[event]])
        yield ChosenList.in_callers_order(reranking, chosen, log.users[person], time)


def _latest(log: Interactions, most: int) -> Rows:
    """The latest `most` events that have a list, in an order independent of the file's rows."""
    assert log.shown is not None
    events = np.asarray(log.shown.is_valid()).nonzero()[0]
    keys = log.item, log.user, *reversed(log.moments)
    return np.asarray(events[np.lexsort([key[events] for key in keys])][-most:])


def _candidates(log: Interactions, event: int) -> CandidateList:
    assert log.shown is not None
    (_, ids), *named = log.shown[event].items()
    values = {name: np.array(own.values) for name, own in named if len(own)}
    return CandidateList(ids.values.to_pylist(), values)


class _Clock:
    """A server's "now" is the latest time that several people's events have reached."""

    def __init__(self, log: Interactions) -> None:
        self._log = log
        self._quorum = -(-QUORUM // log.ranks.size)  # each training process's share
        if log.time is not None:
            order = np.lexsort((log.user, log.time))
            self._times = log.time[order]
            self._users = log.user[order]

    def before(self, event: int) -> float | None:
        if self._log.time is None:
            return None
        end = int(self._times.searchsorted(self._log.time[event]))
        start = max(end - _LOOKED_BACK, 0)
        witnesses = set()
        for back, user in enumerate(self._users[start:end][::-1].tolist(), 1):
            witnesses.add(user)
            if len(witnesses) == self._quorum:
                return float(self._times[end - back])
        return float(self._times[start])


class _EarlierModelScores:
    """Scores candidates with an earlier model, given the user's events since its training."""

    def __init__(self, model: TrainedModel, log: Interactions) -> None:
        self._model = model
        self._state = ServingState.of(model)
        self._rows = model.graph.items.rows(log.items).astype(np.int64)

    def can_tell(self, time: float) -> bool:
        return self._model.end is not None and time > self._model.end

    def of(
        self, user: str, events: Histories, candidates: CandidateList, touches: Touches
    ) -> Floats:
        assert events.times is not None
        assert self._model.end is not None
        users = self._state.users
        later = replace(events, items=self._rows[events.items])
        later = later.where((events.times > self._model.end) & (later.items >= 0))
        state = users.as_trained(users.row(user)).continued(later)
        embedding = UserEmbedding(self._state.space, state)
        rows = self._state.items.all_rows(candidates.ids)
        return taste_of(embedding, self._model.graph.popularity, rows, touches)
