"""Exact scores: who a request is for, and how well each item suits them."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.ranking.live import Live
from nearkin.ranking.request import Basis
from nearkin.ranking.servable import Servable
from nearkin.scoring.embedding import Embedding
from nearkin.scoring.history import NO_HISTORY, History

_REASONS = 3


class Taste(NamedTuple):
    """What is known of the person who asks."""

    basis: Basis
    seen: Rows  # every item of theirs, new ones too
    history: History  # the items that the model was trained on
    query: Floats | None  # None where popularity has to do


class Scorer:
    """Scores trained items by the embedding, and new ones by a fold-in of their users."""

    def __init__(self, servable: Servable, live: Live) -> None:
        self._servable, self._live = servable, live
        self._embedding, self._graph = servable.embedding, servable.graph
        self.n_trained = len(self._graph.items)
        self._new = np.empty((0, self._embedding.keys.shape[1] + 2), np.float32)  # key, bias, users

    def catch_up(self) -> None:
        """Fold in the new items whose users have changed."""
        stale = self._live.take_stale()
        if missing := self._live.n_items - self.n_trained - len(self._new):
            self._new = np.pad(self._new, ((0, missing), (0, 0)))
        for row, users in stale.items():
            known = [q for user in sorted(users) if (q := self.taste(user).query) is not None]
            queries = np.reshape(known, (-1, self._embedding.queries.shape[1]))
            self._new[row - self.n_trained] = *self._servable.item_fold_in(queries), len(users)

    def taste(self, user: str | None, session: Sequence[str] = ()) -> Taste:
        """A known user's query moves by `fold(new history) − fold(trained history)`."""
        row = self._live.user_row(user)
        trained = NO_HISTORY if row is None else History.of(self._graph, row)
        recent = self._live.recent(user)
        if session:
            items = self._live.item_rows(session)
            recent = recent.plus(History(items, np.ones(len(items), np.float32)))
        if row is not None and not len(recent.items):
            return Taste(Basis.TRAINED, trained.items, trained, self._embedding.queries[row])
        everything = trained.plus(recent)
        history = everything.below(self.n_trained)
        if row is not None:
            query = self._embedding.queries[row] + self._fold(history) - self._fold(trained)
            return Taste(Basis.TRAINED, everything.items, history, query)
        if len(history.items):
            return Taste(Basis.FOLDED_IN, everything.items, history, self._fold(history))
        return Taste(Basis.POPULAR, everything.items, history, None)

    def match(self, taste: Taste, items: Rows) -> Floats:
        """The score without the neighbours term."""
        if taste.query is None:
            return self.popularity(items)
        part = self.embedding_of(items)
        return part.dot_each(taste.query) if part.mlp is None else part.match(taste.query[None])[0]

    def lifts(self, taste: Taste) -> Floats | None:
        """The neighbours term of every item, if the model has one."""
        if self._embedding.neighbours is None or taste.query is None:
            return None
        lifts = self._embedding.neighbours(taste.history)
        return np.pad(lifts, (0, len(self._new))) if len(self._new) else lifts

    def scores(self, taste: Taste, items: Rows) -> Floats:
        lifts = self.lifts(taste)
        return self.match(taste, items) + (0 if lifts is None else lifts[items])

    def reasons(self, taste: Taste, items: Rows) -> list[Rows]:
        """For each item, those of the history whose loss would cost its score the most."""
        history, neighbours = taste.history, self._embedding.neighbours
        if taste.query is None:
            return [history.items] * len(items)
        shares = np.hstack([part.shares(history) for part in self._embedding.fold_in])
        part = self.embedding_of(items)
        losses = part.match(taste.query[None]) - part.match(taste.query - shares)
        if neighbours is not None:
            trained = items < self.n_trained
            losses[:, trained] += neighbours.shares(history, items[trained])
        best = np.argsort(-losses, axis=0, kind="stable")[:_REASONS]
        return [history.items[top[losses[top, place] > 0]] for place, top in enumerate(best.T)]

    def keys(self, items: Rows) -> Floats:
        return self._gather(self._embedding.keys, self._new[:, :-2], items)

    def popularity(self, items: Rows) -> Floats:
        return self._gather(self._graph.popularity, self._new[:, -1], items)

    def embedding_of(self, items: Rows) -> Embedding:
        """The embedding of only these items."""
        bias = self._embedding.bias
        if bias is not None:
            bias = self._gather(bias, self._new[:, -2], items)
        return Embedding(self._embedding.queries, self.keys(items), bias, mlp=self._embedding.mlp)

    @cached_property
    def most_popular(self) -> Rows:
        """The trained items, most popular first."""
        return np.argsort(-self._graph.popularity, kind="stable")

    def _fold(self, history: History) -> Floats:
        return np.concatenate([part(history) for part in self._embedding.fold_in])

    def _gather(self, trained: Floats, new: Floats, items: Rows) -> Floats:
        gathered = trained.take(items, axis=0, mode="clip")
        if len(new):
            is_new = items >= self.n_trained
            gathered[is_new] = new[items[is_new] - self.n_trained]
        return gathered
