"""Chooses the pipeline for a request's shelf.

A shelf is a kind of list, such as "for you", "trending" or "buy again". All run on the same
`Pipeline`, and differ in its first stage and in which items they may hold.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from nearkin.arrays import Mask, Rows
from nearkin.errors import InputError
from nearkin.features.repeats import Repeats
from nearkin.live import charts
from nearkin.live.state import ServingState
from nearkin.pipeline.pipeline import SHORT_HEAD, Pipeline
from nearkin.pipeline.search import Search
from nearkin.query.request import Basis, Request
from nearkin.query.shelf import Shelf
from nearkin.query.user_embedding import UserEmbedding
from nearkin.retrievers.basket import BasketRetriever
from nearkin.retrievers.given_vector import ItemVectorRetriever, UserVectorRetriever
from nearkin.retrievers.method import MethodRetriever
from nearkin.retrievers.popular import PopularRetriever
from nearkin.retrievers.popular_for_profile import PopularForProfileRetriever
from nearkin.retrievers.popular_in_context import PopularInContextRetriever
from nearkin.retrievers.repurchase import RepurchaseRetriever
from nearkin.retrievers.retriever import Retriever, Scorer
from nearkin.retrievers.similar import SimilarRetriever
from nearkin.shelves.shelf_models import ShelfModels


@dataclass(frozen=True)
class ShelfConfig:
    """A shelf's pipeline, and how the shelf changes the usual rules of what is eligible."""

    pipeline: Pipeline
    source: Basis
    include_seen: bool | None = None  # where the shelf decides it, whatever the request says
    only: Mask | None = None  # the items that the shelf holds, if not all
    excludes_history: bool = False  # True if the request's `history` is its subject
    lowers_disliked: bool = True  # whether what is like a dislike is lowered
    corrected_query: str = ""


@dataclass(frozen=True, eq=False)
class Shelves:
    """The shelves of one snapshot. A shelf that the model's data cannot give is refused."""

    state: ServingState
    candidate_retrievers: Sequence[Retriever]  # those that supply the ranker
    _charts: dict[bool, Scorer] = field(default_factory=dict)  # by whether it is trending

    def config(self, request: Request, embedding: UserEmbedding) -> ShelfConfig:
        config = self._shelf(request, embedding)
        return self._searching(request, config) if request.query.strip() else config

    def _shelf(self, request: Request, embedding: UserEmbedding) -> ShelfConfig:
        if len(request.vector):
            return self._by_vector(request)
        match request.shelf:
            case Shelf.AGAIN:
                return self._again(embedding)
            case Shelf.TRENDING:
                return self._trending()
            case Shelf.NEW:
                return self._new(embedding)
            case Shelf.TOGETHER:
                return self._together(request, embedding)
            case Shelf.SIMILAR:
                return self._similar(request, embedding)
        return self._for_you(embedding, request.include_seen)

    def _searching(self, request: Request, config: ShelfConfig) -> ShelfConfig:
        """A query makes a list of its own, or narrows one that the request has asked for."""
        search = Search.of(self.state, request, self.state.items.reader())
        if request.shelf or len(request.vector):
            having = search.having_all_words()
            only = having if config.only is None else having & config.only
            return replace(config, only=only, corrected_query=search.corrected_query)
        is_personal = config.source is not Basis.POPULAR
        return ShelfConfig(
            search.pipeline(self._chart(trending=False), is_personal=is_personal),
            config.source,
            include_seen=request.include_seen is not False,
            lowers_disliked=False,
            corrected_query=search.corrected_query,
        )

    def _for_you(self, embedding: UserEmbedding, include_seen: bool | None) -> ShelfConfig:
        """The model's own ranking, or for a user without events what sells now to such users."""
        has_new_items = not embedding.exists and self._any_on_offer(embedding.user.events.items)
        if not (embedding.exists or (has_new_items and self._reads_new_items(include_seen))):
            chart = self._chart(trending=False)
            if embedding.user.profile is not None:
                chart = PopularForProfileRetriever(chart)
            return ShelfConfig(Pipeline(chart), Basis.POPULAR)
        source = Basis.TRAINED if embedding.user.row >= 0 else Basis.FOLDED_IN
        return ShelfConfig(self._personal, source)

    def _any_on_offer(self, items: Rows) -> bool:
        """An id outside the items table may well be mistyped, and says nothing of its user."""
        return bool(np.count_nonzero(self.state.items.shown[items]))

    def _reads_new_items(self, include_seen: bool | None) -> bool:
        """Whether a ranker makes anything of a history in which the method knows no item."""
        ranker = self.state.model.ranker
        if ranker is None:
            return False
        has_repeats = any(isinstance(one, Repeats) for one in ranker.features.features.values())
        return ranker.features.is_live or (has_repeats and include_seen is not False)

    def _again(self, embedding: UserEmbedding) -> ShelfConfig:
        """The user's own items, by how due they are."""
        repurchase = self._models.repurchase
        if repurchase is None:
            raise InputError(
                "The shelf again needs repeats, and in the model's data no user has an item "
                "twice. Train on a row for each event."
            )
        source = Basis.FOLDED_IN if embedding.exists else Basis.POPULAR
        return ShelfConfig(
            Pipeline(RepurchaseRetriever(repurchase)),
            Basis.TRAINED if embedding.user.row >= 0 else source,
            include_seen=True,
            lowers_disliked=False,
        )

    def _trending(self) -> ShelfConfig:
        """What sells more than it did."""
        if self._models.sales is None:
            raise InputError(
                "The shelf trending needs times, and the model's data has none. Train with --time."
            )
        return ShelfConfig(Pipeline(self._chart(trending=True)), Basis.POPULAR)

    def _new(self, embedding: UserEmbedding) -> ShelfConfig:
        """Of the items that have just arrived, those that suit the user."""
        items = self.state.items
        if self._models.sales is None and len(items) == len(items.trained):
            raise InputError(
                "The shelf new needs times, or items that came after training, and the model has "
                "neither. Train with --time, or upsert the new items."
            )
        config = self._for_you(embedding, include_seen=False)
        return replace(config, include_seen=False, only=self.arrivals)

    def _together(self, request: Request, embedding: UserEmbedding) -> ShelfConfig:
        """What completes the basket in the request's `history`."""
        if not request.history:
            raise InputError("The shelf together needs a history. Give the basket's items in it.")
        together = self._models.together
        if together is None:
            raise InputError(
                "The shelf together needs baskets of several items, and the model's data has "
                "none. Train with --basket."
            )
        return ShelfConfig(
            Pipeline(BasketRetriever(together)),
            Basis.FOLDED_IN if len(embedding.user.session) else Basis.POPULAR,
            excludes_history=True,
            lowers_disliked=False,  # to dislike one tent says nothing against the pegs for another
        )

    def _similar(self, request: Request, embedding: UserEmbedding) -> ShelfConfig:
        """What is like the items in the request's `history`."""
        if not request.history:
            raise InputError("The shelf similar needs a history. Give the seed items in it.")
        state = self.state
        seeds = embedding.user.session
        retriever = SimilarRetriever(state.model, state.space, state.popularity, seeds)
        are_trained = len(seeds) and (seeds < len(state.items.trained)).all()
        source = Basis.TRAINED if are_trained else Basis.FOLDED_IN
        return ShelfConfig(Pipeline(retriever), source, excludes_history=True)

    def _by_vector(self, request: Request) -> ShelfConfig:
        """What a user's vector matches best, or for the shelf similar what is like an item's."""
        model = self.state.model
        dim = model.score.match.keys.shape[1]
        if len(request.vector) != dim:
            raise InputError(
                f"vector has {len(request.vector):,} numbers, and the model's vectors have {dim}. "
                "Send one of this version's space, as GetVectors and `nearkin vectors` give them."
            )
        vector = model.imported(np.array([request.vector], np.float32))
        if not request.shelf:
            return ShelfConfig(Pipeline(UserVectorRetriever(model.index, vector)), Basis.FOLDED_IN)
        if request.shelf != Shelf.SIMILAR:
            raise InputError(f"The shelf {request.shelf} takes no vector. Leave one of them out.")
        if request.history:
            raise InputError("vector and history both say what to be like. Give only one.")
        if not np.linalg.norm(vector):
            raise InputError("vector is all zeros, so it is like no item. Send an item's vector.")
        return ShelfConfig(Pipeline(ItemVectorRetriever(model, vector)), Basis.FOLDED_IN)

    @cached_property
    def arrivals(self) -> Mask:
        """The items whose events are recent, or came after training, or are still to come."""
        items = self.state.items
        arrivals = np.arange(len(items)) >= len(items.trained)
        if self.state.model.sales is not None:
            arrivals[self.state.model.sales.arrivals] = True
        return arrivals

    @cached_property
    def _personal(self) -> Pipeline:
        model = self.state.model
        method = MethodRetriever(model.index)
        return Pipeline(method, self.candidate_retrievers, model.ranker, head_size=SHORT_HEAD)

    def _chart(self, *, trending: bool) -> Scorer:
        """The best sellers, or the trending items. Each chart is made once for a snapshot."""
        if trending in self._charts:
            return self._charts[trending]
        model = self.state.model
        size = len(self.state.items)
        if trending and model.sales is not None:
            scores = charts.trending(model.sales, self.state.counters, size)
        else:
            scores = charts.best_sellers(model, self.state.counters, size)
        chart = PopularRetriever(scores, self.state.items.ties)
        self._charts[trending] = PopularInContextRetriever(chart)
        return self._charts[trending]

    @property
    def _models(self) -> ShelfModels:
        if self.state.model.shelves is None:
            raise InputError("This version was trained before shelves existed. Train it again.")
        return self.state.model.shelves
