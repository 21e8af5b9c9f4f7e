"""Answers requests from a trained model and what has happened since."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.errors import NotFoundError
from nearkin.ranking.bulk import Bulk, Table
from nearkin.ranking.live import Live
from nearkin.ranking.request import Basis, Recommendations, Request
from nearkin.ranking.scorer import Scorer, Taste
from nearkin.ranking.selection import Ranked, Selector, Wish
from nearkin.ranking.servable import Servable
from nearkin.ranking.variety import capped, diversified, unit

_VARIETY_POOL = 5  # a varied list is picked from this many times k items
_BATCH = 1024
_SUPPORT = 5  # users that an item needs for its similarities to count half


class Recommender:
    """The one ranking path. Feed `live` what happens after training. Not thread-safe."""

    def __init__(self, servable: Servable) -> None:
        self.servable = servable
        self.live = Live(servable)
        self._scorer = Scorer(servable, self.live)
        self._selector = Selector(servable, self.live, self._scorer)

    def check(self, request: Request) -> None:
        """Raise the `InputError` that the request would, so that it need not fail a batch."""
        self.live.allowed(request.filter)
        if request.cap is not None:
            self.live.attributes.require(request.cap.attribute)

    def recommend(self, requests: Sequence[Request]) -> list[Recommendations]:
        """A list for each request. A batch shares one pass over the index."""
        self._scorer.catch_up()
        wishes = [self._wish(r, self._scorer.taste(r.user, r.history)) for r in requests]
        return [
            self._answer(request, wish, ranked, lambda wish: self._selector.select([wish])[0])
            for request, wish, ranked in zip(
                requests, wishes, self._selector.select(wishes), strict=True
            )
        ]

    def recommend_each(self, users: Sequence[str], request: Request, threads: int = 1) -> Table:
        """What `recommend` gives each of many users for one request, as rows of `live`'s items."""
        table = Table.empty(len(users), min(request.k, self.live.n_items))
        if bulk := self._bulk(request):
            rows = np.array([self._row_as_trained(user) for user in users], np.int64)
            table.items[rows >= 0], table.scores[rows >= 0] = bulk.select(rows[rows >= 0], threads)
        rest = np.flatnonzero(table.items[:, -1] < 0)
        for batch in np.array_split(rest, len(rest) // _BATCH + 1):
            answers = self.recommend([replace(request, user=users[place]) for place in batch])
            for place, answer in zip(batch, answers, strict=True):
                table.items[place, : len(answer)] = self.live.item_rows(answer.items)
                table.scores[place, : len(answer)] = answer.scores
        return table

    def similar(self, items: Sequence[str], request: Request) -> list[Recommendations]:
        """For each item, those most like it, within the request's k and filters.

        The score is the cosine of the keys times `users / (users + 5)`, which keeps items of
        which little is known from topping lists by chance.
        """
        self._scorer.catch_up()
        rows = self._item_rows(items)
        directions, trained = unit(self._scorer.keys(rows)), self.servable.embedding.keys
        new = np.arange(len(trained), self.live.n_items)
        new_keys = self._scorer.keys(new)
        likeness = np.hstack(
            [
                directions @ trained.T * self._trained_likeness_scale,
                directions @ new_keys.T * self._likeness_scale(new_keys, new),
            ]
        )
        return [
            self._most_like(row, scores, request)
            for row, scores in zip(rows, likeness, strict=True)
        ]

    def score(
        self, user: str | None, items: Sequence[str], history: Sequence[str] = ()
    ) -> Recommendations:
        """The scores of these items, in the order given."""
        self._scorer.catch_up()
        taste = self._scorer.taste(user, history)
        scores = self._scorer.scores(taste, self._item_rows(items))
        return Recommendations(list(items), scores.tolist(), taste.basis)

    def history(self, user: str) -> list[str]:
        """The user's items, the latest first, or the heaviest where there are no times."""
        taste = self._scorer.taste(user)
        items, weights, times = taste.history
        order = np.lexsort((-weights,) if times is None else (-weights, -times))
        return self.live.item_ids(np.append(taste.seen[len(items) :], items[order]))

    def user_vector(self, user: str) -> Floats | None:
        """The user's query, or None if they are unknown."""
        query = self._scorer.taste(user).query
        return None if query is None else self.servable.exported(query)

    def item_vector(self, item: str) -> Floats | None:
        """The item's key, or None if it is unknown."""
        self._scorer.catch_up()
        row = self.live.item_row(item)
        return (
            None if row is None else self.servable.exported(self._scorer.keys(np.array([row]))[0])
        )

    def item_vectors(self, items: Sequence[str]) -> tuple[Floats, Floats]:
        """The keys of these items, and their biases."""
        self._scorer.catch_up()
        part = self._scorer.embedding_of(self._item_rows(items))
        bias = np.zeros(len(items), np.float32) if part.bias is None else part.bias
        return self.servable.exported(part.keys), bias

    def _item_rows(self, items: Sequence[str]) -> Rows:
        rows = self.live.item_rows(items)
        if len(rows) < len(items):
            unknown = next(item for item in items if self.live.item_row(item) is None)
            raise NotFoundError(f"The model does not know the item {unknown!r}. Check its id.")
        return rows

    def _bulk(self, request: Request) -> Bulk | None:
        """The quick way through many users, if the request and the catalogue are plain enough."""
        plain = Request(k=request.k, exclude=request.exclude, include_seen=request.include_seen)
        if request != plain or not request.k < self.live.n_items == self._scorer.n_trained:
            return None
        banned = self.live.item_rows(request.exclude)
        if (shown := self.live.allowed(None)) is not None:
            banned = np.append(banned, np.flatnonzero(~shown))
        bulk = Bulk(self.servable, request.k, banned, self._includes_seen(request))
        return bulk if bulk.possible else None

    def _row_as_trained(self, user: str) -> int:
        """-1 if they are unknown, or have done something since."""
        row = self.live.user_row(user)
        return -1 if row is None or len(self.live.recent(user).items) else row

    def _includes_seen(self, request: Request) -> bool:
        return self.servable.include_seen if request.include_seen is None else request.include_seen

    def _wish(self, request: Request, taste: Taste) -> Wish:
        banned = taste.seen[:0] if self._includes_seen(request) else taste.seen
        if request.exclude:
            banned = np.append(banned, self.live.item_rows(request.exclude))
        only = None if request.only is None else np.unique(self.live.item_rows(request.only))
        count = request.k * (_VARIETY_POOL if request.diversity or request.cap else 1)
        return Wish(taste, count, banned, self.live.allowed(request.filter), only)

    def _answer(
        self, request: Request, wish: Wish, ranked: Ranked, select: Callable[[Wish], Ranked]
    ) -> Recommendations:
        rows, scores = ranked
        if request.diversity or request.cap:
            rows, scores = self._varied(request, ranked)
            if len(rows) < request.k and len(ranked.rows) == wish.count:  # the cap used them up
                wider = replace(wish, count=4 * wish.count)
                return self._answer(request, wider, select(wider), select)
        because = None
        if request.explain:
            because = [tuple(self.live.item_ids(r)) for r in self._scorer.reasons(wish.taste, rows)]
        return Recommendations(self.live.item_ids(rows), scores.tolist(), wish.taste.basis, because)

    def _varied(self, request: Request, ranked: Ranked) -> Ranked:
        rows, scores = ranked
        admit: Callable[[int], bool] = lambda place: True  # noqa: E731
        if request.cap is not None:
            attributes, (attribute, most) = self.live.attributes, request.cap
            attributes.require(attribute)
            admit = capped(lambda place: attributes.values(attribute, int(rows[place])), most)
        if request.diversity and len(rows):
            picks = diversified(
                scores, self._scorer.keys(rows), request.diversity, request.k, admit
            )
        else:
            picks = np.fromiter(islice(filter(admit, range(len(rows))), request.k), np.int64)
        return Ranked(rows[picks], scores[picks])

    def _most_like(self, row: int, scores: Floats, request: Request) -> Recommendations:
        basis = Basis.TRAINED if row < self._scorer.n_trained else Basis.FOLDED_IN
        taste = self._scorer.taste(None)._replace(basis=basis, seen=np.array([row]))
        wish = self._wish(replace(request, include_seen=False), taste)
        rows = self._selector.qualifying(wish)

        def select(wish: Wish) -> Ranked:
            return Ranked.best(rows, scores[rows], wish.count)

        return self._answer(request, wish, select(wish), select)

    @cached_property
    def _trained_likeness_scale(self) -> Floats:
        keys = self.servable.embedding.keys
        return self._likeness_scale(keys, np.arange(len(keys)))

    def _likeness_scale(self, keys: Floats, rows: Rows) -> Floats:
        users, lengths = self._scorer.popularity(rows), np.sqrt(np.einsum("ij,ij->i", keys, keys))
        return np.asarray(users / (users + _SUPPORT) / np.maximum(lengths, 1e-30))
