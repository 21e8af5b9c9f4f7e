"""Answers requests from a trained model and what has happened since."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.updates import NOTHING, Updates
from nearkin.errors import InputError, NotFoundError
from nearkin.live.descriptions import descriptions
from nearkin.live.id_normalizer import IdNormalizer
from nearkin.live.items import Items
from nearkin.live.state import ServingState
from nearkin.pipeline.audience import audience
from nearkin.pipeline.batches import batch_size, pages_of
from nearkin.pipeline.callers_list import CallersList
from nearkin.pipeline.placing import prepare_placed
from nearkin.pipeline.preparing import Prepared
from nearkin.pipeline.reasons import reasons
from nearkin.pipeline.retrievers import candidate_retrievers
from nearkin.pipeline.scores import scores_of
from nearkin.pipeline.search import Search
from nearkin.pipeline.shelves import Shelves
from nearkin.pipeline.similar_users import similar_users, tastes_of
from nearkin.pipeline.user_search import UserSearch
from nearkin.pipeline.user_vectors import user_vectors
from nearkin.query.filters import Filter
from nearkin.query.request import Basis, Recommendations, Request
from nearkin.query.scored import Scored
from nearkin.query.shelf import Shelf
from nearkin.query.user_state import UserState
from nearkin.trained.model import TrainedModel


@dataclass(frozen=True, eq=False)
class Recommender:
    """The entry point for requests to one version, in one snapshot of its live state.

    It translates between callers' ids and the model's rows, and leaves making the lists to the
    pipeline. It is immutable, so any thread may use it: `updated` returns a new one.
    """

    shelves: Shelves
    user_search: UserSearch

    @classmethod
    def of(cls, model: TrainedModel, updates: Updates = NOTHING) -> Self:
        ranker = model.ranker
        retrievers = candidate_retrievers(model.index, ranker.features) if ranker else []
        state = ServingState.of(model)
        return cls(Shelves(state, retrievers), UserSearch(state)).updated(updates)

    def updated(self, updates: Updates) -> Self:
        """A recommender that also knows these updates, which must continue its own."""
        if updates is self.state.updates:
            return self
        return self.in_state(self.state.updated(updates))

    def in_state(self, state: ServingState) -> Self:
        """A recommender for another snapshot of the same version."""
        if state is self.state:
            return self
        shelves = Shelves(state, self.shelves.candidate_retrievers)
        return type(self)(shelves, self.user_search.in_state(state))

    @property
    def state(self) -> ServingState:
        return self.shelves.state

    @property
    def trained(self) -> TrainedModel:
        return self.state.model

    @property
    def items(self) -> Items:
        return self.state.items

    @property
    def id_normalizer(self) -> IdNormalizer:
        return IdNormalizer(self.trained.graph)

    def check(self, request: Request) -> None:
        """Raise the `InputError` that the request would, so that it need not fail a batch."""
        without_ids = replace(request, history=request.history[:1], exclude=(), only=None)
        self._check_attributes(request)
        self._prepared_for(without_ids, self.state.users.as_trained(-1), personal=True)

    def recommend(self, requests: Sequence[Request]) -> list[Recommendations]:
        """A list for each request. If one is refused, all are."""
        return self._answers(requests, personal=True)

    def popular(self, requests: Sequence[Request]) -> list[Recommendations]:
        """What an anonymous user would get, without what each one has seen."""
        return self._answers(requests, personal=False)

    def recommend_each(
        self, users: Sequence[str], request: Request, among: Mask | None = None
    ) -> list[Scored]:
        """What `recommend` gives each of many users for one request, as rows of `items`.

        `among` narrows the items, as a filter would.
        """
        request = self.id_normalizer.request(request)
        states = map(self.state.user_state, self.id_normalizer.users(users))
        prepared = (prepare_placed(self.shelves, request, user, among=among) for user in states)
        return [page for _, page in pages_of(self.trained, prepared)]

    def similar(self, items: Sequence[str], request: Request) -> list[Recommendations]:
        """For each item, those most like it, within the request's k and filters."""
        self._rows(items)
        request = replace(request, user=None, shelf=Shelf.SIMILAR, explain=False)
        return self.recommend([replace(request, history=[item]) for item in items])

    def similar_to(self, item: str | None, request: Request) -> Recommendations:
        """The items most like one item, or else like the request's vector."""
        if bool(item) == bool(len(request.vector)):
            raise InputError("Give either an item or a vector, to find the items most like it.")
        if item:
            return self.similar([item], request)[0]
        return self.recommend([replace(request, user=None, shelf=Shelf.SIMILAR)])[0]

    def find(self, text: str, *, prefix: bool = False) -> Rows:
        """Every row of `items` that a query matches, hidden ones too. The best is first."""
        reader = self.items.reader(hidden_too=True)
        return Search.of(self.state, Request(query=text, prefix=prefix), reader).having_any_word()

    def score(
        self, user: str | None, items: Sequence[str], history: Sequence[str] = ()
    ) -> Recommendations:
        """The scores of these items, in the order given."""
        prepared = self.prepared(Request(user, history=history), personal=True)
        scores = scores_of(prepared, self._rows(items))
        return Recommendations(list(items), scores.tolist(), prepared.source)

    def audience(
        self, item: str, k: int = 10, *, include_seen: bool = False, filter: Filter | None = None
    ) -> Recommendations:
        """The users most likely to take an item next, without those who have it."""
        [row] = self._rows([item]).tolist()
        source = Basis.TRAINED if row < len(self.items.trained) else Basis.FOLDED_IN
        found = audience(self.user_search, row, Request(k=k).k, filter, include_seen=include_seen)
        return Recommendations(*found, source)

    def similar_users(
        self, users: Sequence[str], k: int = 10, filter: Filter | None = None
    ) -> Recommendations:
        """The other users whose taste is nearest to that of these, taken together."""
        found = similar_users(
            self.user_search, self.id_normalizer.users(users), Request(k=k).k, filter
        )
        return Recommendations(*found, Basis.TRAINED)

    def history(self, user: str) -> list[str]:
        """The user's items, the latest first, or the heaviest where they have no order."""
        [user] = self.id_normalizer.users([user])
        events = self.state.user_state(user).events.in_order()
        latest = events.items[np.lexsort((-events.weights, -events.step))]
        return list(dict.fromkeys(self.items.ids(latest)))

    def user_vectors(self, users: Sequence[str]) -> tuple[list[str], Floats]:
        """Those of the users who have a vector, and the vectors."""
        known, vectors = user_vectors(self.state, self.id_normalizer.users(users))
        return known, self.trained.exported(vectors)

    def user_tastes(self, users: Sequence[str]) -> tuple[list[str], Floats]:
        """Those of the users who have any item, and their tastes."""
        return tastes_of(self.state, self.id_normalizer.users(users))

    def item_vectors(self, items: Sequence[str]) -> tuple[list[str], Floats, Floats]:
        """Those of the items that are known, their keys and their biases."""
        rows = self.items.rows(self.id_normalizer.items(items))
        keys, bias = self.state.space.match.vectors(rows)
        bias = np.zeros(len(rows), np.float32) if bias is None else bias
        return self.items.ids(rows), self.trained.exported(keys), bias

    def prepared(self, request: Request, *, personal: bool) -> Prepared:
        """The query and the pipeline that answer a request. No list is made yet."""
        request = self.id_normalizer.request(request)
        return self._prepared_for(request, self.state.user_state(request.user), personal=personal)

    def _answers(self, requests: Sequence[Request], *, personal: bool) -> list[Recommendations]:
        # A batch is prepared before any of it is ranked, so only the later ones need a check.
        for request in requests[batch_size(len(self.items.trained)) :]:
            self.check(request)
        prepared = (self.prepared(request, personal=personal) for request in requests)
        return [self._answer(one, page) for one, page in pages_of(self.trained, prepared)]

    def _prepared_for(self, request: Request, user: UserState, *, personal: bool) -> Prepared:
        if request.candidates is None:
            return prepare_placed(self.shelves, request, user, personal=personal)
        own = CallersList.of(self.state, request, user, personal=personal)
        return prepare_placed(own.shelves, own.request, own.user)._replace(callers_list=own)

    def _answer(self, prepared: Prepared, page: Scored) -> Recommendations:
        request = prepared.request
        own = prepared.callers_list
        items = self.items if own is None else own.shelves.state.items
        ids_of = items.ids if own is None else own.ids
        because = None
        rules = None
        attributes = None
        if request.attributes:
            self._check_attributes(request)
            attributes = descriptions(items.attributes, page.items, request.attributes)
        if request.explain and prepared.placed_by:
            rules = list(map(prepared.placed_by, page.items.tolist()))
        if request.explain:
            pipeline = prepared.pipeline
            retrievers = pipeline.retrievers if pipeline.ranker else [pipeline.first_stage]
            causes = reasons(retrievers, prepared.query, page.items, items.shown)
            because = [tuple(ids_of(rows)) for rows in causes]
        ids = ids_of(page.items)
        scores = page.scores.tolist()
        return Recommendations(
            ids,
            scores,
            prepared.source,
            because,
            prepared.corrected_query,
            rules=rules,
            attributes=attributes,
            reranking=None if own is None else own.reranking,
            missing_values=0 if own is None else own.missing_values,
        )

    def _check_attributes(self, request: Request) -> None:
        """Refuse an attribute that this version lacks, unless the placement asked for it.

        Such an attribute is only left out, so that a new version does not break the page.
        """
        of_placement = request.placement.attributes if request.placement else ()
        for name in request.attributes:
            if name not in of_placement:
                self.items.attributes.require(name)

    def _rows(self, items: Sequence[str]) -> Rows:
        """The rows of these items. Raises `NotFoundError` if one is unknown."""
        items = self.id_normalizer.items(items)
        rows = self.items.rows(items)
        if len(rows) < len(items):
            unknown = next(item for item in items if self.items.row(item) < 0)
            raise NotFoundError(f"The model does not know the item {unknown!r}. Check its id.")
        return rows
