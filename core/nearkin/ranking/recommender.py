"""Answers requests from a trained model and what has happened since."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.histories import Histories
from nearkin.data.updates import NOTHING, Updates
from nearkin.errors import NotFoundError
from nearkin.ranking.audience import audience, scores_of
from nearkin.ranking.choice import Choice
from nearkin.ranking.current import Askers, Current
from nearkin.ranking.factors import averse, boost_factors, boosted
from nearkin.ranking.items import Items
from nearkin.ranking.request import Basis, Recommendations, Request
from nearkin.ranking.servable import Servable
from nearkin.ranking.shelves import ForYou, shelf_for
from nearkin.ranking.similar import Similar
from nearkin.ranking.spelling import Spelling
from nearkin.ranking.table import Table
from nearkin.ranking.variety import pool_size, varied
from nearkin.scoring.people import People


@dataclass(frozen=True, eq=False)
class Recommender:
    """The one ranking path. It never changes, so any thread may use it."""

    current: Current

    @classmethod
    def of(cls, servable: Servable, updates: Updates = NOTHING) -> Self:
        return cls(Current.of(servable)).updated(updates)

    def updated(self, updates: Updates) -> Self:
        """With updates that continue those it has."""
        same = updates is self.current.updates
        return self if same else type(self)(self.current.updated(updates))

    @property
    def servable(self) -> Servable:
        return self.current.servable

    @property
    def items(self) -> Items:
        return self.current.items

    @property
    def spelling(self) -> Spelling:
        return Spelling(self.servable.graph)

    def check(self, request: Request) -> None:
        """Raise the `InputError` that the request would, so that it need not fail a batch."""
        shelf_for(self.current, request)
        self.items.allowed(request.filter)
        if request.query.strip():
            self.items.matching("")
        if request.boosts:
            boost_factors(self.items, request.boosts)
        if request.cap is not None:
            self.items.attributes.require(request.cap.attribute)

    def recommend(self, requests: Sequence[Request]) -> list[Recommendations]:
        """A list for each request. Those that ask alike share one pass over the index."""
        return self._each(requests, personal=True)

    def popular(self, requests: Sequence[Request]) -> list[Recommendations]:
        """What a stranger would get, without what each one has seen."""
        return self._each(requests, personal=False)

    def _each(self, requests: Sequence[Request], *, personal: bool) -> list[Recommendations]:
        alike, requests = defaultdict(list), list(map(self.spelling.request, requests))
        for place, request in enumerate(requests):
            self.check(request)
            only = None if request.only is None else tuple(request.only)
            limits = request.filter, only, request.query, request.include_seen
            alike[
                pool_size(request), limits, request.boosts, request.shelf, request.segment
            ].append(place)
        answers: dict[int, Recommendations] = {}
        for places in alike.values():
            found = self._answers([requests[place] for place in places], personal)
            answers.update(zip(places, found, strict=True))
        return [answers[place] for place in range(len(requests))]

    def recommend_each(self, users: Sequence[str], request: Request) -> Table:
        """What `recommend` gives each of many users for one request, as rows of `items`."""
        self.check(request := self.spelling.request(request))
        askers = self.current.askers(self.spelling.users(users), [request.history] * len(users))
        choice = self._choice(request, askers, [request.exclude] * len(users))
        pools = self._select(request, askers, choice, pool_size(request))
        if not (request.diversity or request.cap):
            return Table(pools.items[:, request.offset :], pools.scores[:, request.offset :])
        table = Table.empty(len(users), min(request.k, len(self.items)))
        for place in range(len(users)):
            items, scores = self._page(request, pools, askers, choice, place)
            table.items[place, : len(items)], table.scores[place, : len(items)] = items, scores
        return table

    def lists(self, askers: Askers, choice: Choice, k: int) -> Table:
        """Each one's best k items."""
        return ForYou(self.current, Request()).lists(askers, choice, min(k, len(self.items)))

    def similar(self, items: Sequence[str], request: Request) -> list[Recommendations]:
        """For each item, those most like it, within the request's k and filters."""
        request = replace(self.spelling.request(request), include_seen=False, shelf=None)
        self.check(request)
        rows, answers = self._rows(items), []
        for row in rows:
            itself = Histories.of_sessions([np.array([row])])
            asker = Askers(People.anonymous(itself), itself)
            choice = self._choice(request, asker, [request.exclude])
            select = partial(boosted, self.items, request.boosts, Similar(self.current, row).best)
            found, scores = select(choice, pool_size(request)).row(0)
            if request.diversity or request.cap:
                found, scores = varied(self.current, request, (found, scores), choice, select)
            found, scores = found[request.offset :], scores[request.offset :]
            basis = Basis.TRAINED if row < len(self.items.trained) else Basis.FOLDED_IN
            answers.append(Recommendations(self.items.ids(found), scores.tolist(), basis))
        return answers

    def score(
        self, user: str | None, items: Sequence[str], history: Sequence[str] = ()
    ) -> Recommendations:
        """The scores of these items, in the order given."""
        askers = self.current.askers(
            self.spelling.users([user or ""]), [self.spelling.items(history)]
        )
        scores = scores_of(self.current, askers, self._rows(items))[0]
        return Recommendations(list(items), scores.tolist(), askers.basis(0))

    def audience(self, item: str, k: int = 10, *, include_seen: bool = False) -> Recommendations:
        """The users with the highest `score` for an item, without those who have it."""
        [row] = self._rows([item]).tolist()
        basis = Basis.TRAINED if row < len(self.items.trained) else Basis.FOLDED_IN
        return Recommendations(*audience(self.current, row, Request(k=k).k, include_seen), basis)

    def history(self, user: str) -> list[str]:
        """The user's items, the latest first, or the heaviest where they have no order."""
        seen = self.current.askers(self.spelling.users([user])).seen.in_order()
        latest = seen.items[np.lexsort((-seen.weights, -seen.step))]
        return list(dict.fromkeys(self.items.ids(latest)))

    def user_vectors(self, users: Sequence[str]) -> tuple[list[str], Floats]:
        """Those of the users who have a query, and the queries."""
        askers = self.current.askers(users := self.spelling.users(users))
        queries = self.current.score.match.queries_of(askers.people)[askers.known]
        known = [user for user, has_one in zip(users, askers.known, strict=True) if has_one]
        return known, self.servable.exported(queries)

    def item_vectors(self, items: Sequence[str]) -> tuple[list[str], Floats, Floats]:
        """Those of the items that are known, their keys and their biases."""
        keys, bias = self.current.score.match.vectors(
            rows := self.items.rows(self.spelling.items(items))
        )
        bias = np.zeros(len(rows), np.float32) if bias is None else bias
        return self.items.ids(rows), self.servable.exported(keys), bias

    def _rows(self, items: Sequence[str]) -> Rows:
        rows = self.items.rows(items := self.spelling.items(items))
        if len(rows) < len(items):
            unknown = next(item for item in items if self.items.row(item) < 0)
            raise NotFoundError(f"The model does not know the item {unknown!r}. Check its id.")
        return rows

    def _choice(self, request: Request, askers: Askers, excluded: list[Sequence[str]]) -> Choice:
        again = self.servable.include_seen if request.include_seen is None else request.include_seen
        choice = shelf_for(self.current, request).choice(askers, again)
        banned = choice.banned
        if any(excluded):
            banned = banned.then(Histories.of_sessions([self.items.rows(ids) for ids in excluded]))
        allowed = self.items.allowed(request.filter)
        if request.only is not None:
            named = np.zeros(len(self.items), bool)
            named[self.items.rows(request.only)] = True
            allowed = named if allowed is None else named & allowed
        if request.query.strip():
            found = self.items.matching(request.query)
            allowed = found if allowed is None else found & allowed
        choice = replace(choice, banned=banned)
        return choice if allowed is None else choice.within(allowed)

    def _answers(self, requests: Sequence[Request], personal: bool) -> Iterator[Recommendations]:
        askers = self.current.askers([r.user for r in requests], [r.history for r in requests])
        if not personal:
            askers = askers._replace(people=self.current.askers([None] * len(requests)).people)
        choice = self._choice(requests[0], askers, [r.exclude for r in requests])
        table = self._select(requests[0], askers, choice, pool_size(requests[0]))
        shelf = shelf_for(self.current, requests[0])
        for place, request in enumerate(requests):
            rows, scores = self._page(request, table, askers, choice, place)
            ids, because = self.items.ids(rows), None
            if request.explain:
                because = shelf.reasons(askers.take(np.array([place])), rows)
            yield Recommendations(ids, scores.tolist(), shelf.basis(askers, place), because)

    def _select(self, request: Request, askers: Askers, choice: Choice, k: int) -> Table:
        shelf = shelf_for(self.current, request)
        select = partial(shelf.lists, askers)
        if shelf.averse:
            select = partial(averse, self.current, shelf.lists, askers)
        return boosted(self.items, request.boosts, select, choice, min(k, len(self.items)))

    def _page(
        self, request: Request, pools: Table, askers: Askers, choice: Choice, place: int
    ) -> tuple[Rows, Floats]:
        items, scores = pool = pools.row(place)
        if request.diversity or request.cap:
            one = np.array([place])
            select = partial(self._select, request, askers.take(one))
            items, scores = varied(self.current, request, pool, choice.take(one), select)
        return items[request.offset :], scores[request.offset :]
