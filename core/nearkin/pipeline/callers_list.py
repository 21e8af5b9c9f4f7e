"""Reranks the candidates that a caller sends with a request, such as its own search results.

The reranker scores them all. They then become a shelf (a kind of list) of their own, so filters and
rules apply as usual. A candidate that the model does not know borrows a blank, spare row for this
request.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.candidate_list import CandidateList
from nearkin.data.reranking import Reranking
from nearkin.live.id_normalizer import IdNormalizer
from nearkin.live.spare_rows import spare_id, with_spare_rows
from nearkin.live.state import ServingState
from nearkin.pipeline.pipeline import Pipeline
from nearkin.pipeline.shelves import ShelfConfig, Shelves
from nearkin.query.request import Basis, Request
from nearkin.query.user_embedding import UserEmbedding
from nearkin.query.user_state import UserState
from nearkin.reranking.evidence import activity_of, taste_of, touches_of
from nearkin.reranking.reranker import UNTRAINED, Reranker
from nearkin.retrievers.callers_list import CallersListRetriever

_MAY_NEED_NORMALIZING = re.compile(r"\s|[.,]0")  # as in " 12" and "12.0"


@dataclass(frozen=True, eq=False, kw_only=True)
class _OneShelf(Shelves):
    """Gives the same configuration for any request."""

    only: ShelfConfig

    def config(self, request: Request, embedding: UserEmbedding) -> ShelfConfig:
        return self.only


@dataclass(frozen=True, eq=False)
class CallersList:
    """One request's candidates, scored. `prepare` takes its `shelves`, `request` and `user`."""

    shelves: Shelves
    request: Request  # it names unknown candidates by the ids of their spare rows
    user: UserState  # with the request's history
    rows: Rows  # of the candidates
    reranking: Reranking
    missing_values: int  # how many values, such as prices, the reranker wanted and did not get

    @classmethod
    def of(cls, state: ServingState, request: Request, user: UserState, *, personal: bool) -> Self:
        """Score the request's candidates. Unless it is `personal`, they keep the caller's order."""
        candidates = request.candidates
        assert candidates is not None
        ids = _normalized_ids(state, candidates)
        rows = state.items.all_rows(ids)
        unknown = (rows < 0).nonzero()[0]
        # The widened state also shows the known items that the model would not offer by itself.
        if len(unknown) or not state.items.shown[rows].all():
            rows[unknown] = len(state.items) + np.arange(len(unknown))
            state = with_spare_rows(state, len(unknown))
            request = _naming_spare_rows(request, ids, unknown)
        if request.history:
            user = user.with_session(state.items.rows(request.history))
            request = replace(request, history=())

        embedding = UserEmbedding(state.space, user)
        reranking = _reranking(state, request, embedding, rows)
        reranker = state.model.reranker or UNTRAINED
        config = _config(reranker if personal else None, reranking, embedding, rows)
        shelves = _OneShelf(state, (), only=config)
        missing_values = reranker.features.count_missing(reranking)
        return cls(shelves, request, user, rows, reranking, missing_values)

    def ids(self, rows: Rows) -> list[str]:
        """The ids of these rows. A candidate's id is spelled as the caller sent it."""
        sent = dict(zip(self.rows.tolist(), self.reranking.candidates.ids, strict=True))
        items = self.shelves.state.items

        def id_in_model(row: int) -> str:
            [item] = items.ids(np.array([row]))
            return item

        return [sent.get(row) or id_in_model(row) for row in rows.tolist()]


def _normalized_ids(state: ServingState, candidates: CandidateList) -> Sequence[str]:
    if not _MAY_NEED_NORMALIZING.search("".join(candidates.ids)):
        return candidates.ids
    ids = IdNormalizer(state.model.graph).items(candidates.ids)
    return CandidateList(ids).ids  # which refuses two spellings of one id, as it does any repeat


def _naming_spare_rows(request: Request, ids: Sequence[str], unknown: Rows) -> Request:
    """The request, with each unknown candidate's id replaced by that of its spare row."""
    if not (request.history or request.exclude or request.only):
        return request
    spares = {ids[position]: spare_id(number) for number, position in enumerate(unknown.tolist())}

    def renamed(items: Sequence[str]) -> list[str]:
        return [spares.get(item, item) for item in items]

    return replace(
        request,
        history=renamed(request.history),
        exclude=renamed(request.exclude),
        only=request.only and renamed(request.only),
    )


def _reranking(
    state: ServingState, request: Request, embedding: UserEmbedding, rows: Rows
) -> Reranking:
    """Gather all that the reranker reads. The same value is logged, to train it on later."""
    assert request.candidates is not None
    model = state.model
    user = embedding.user
    touches = touches_of(user, rows, offers_again=model.include_seen)
    taste = taste_of(embedding, model.graph.popularity, rows, touches)
    context = state.model.contexts.named_values(request.context, request.segment)
    return Reranking(request.candidates, taste, touches, activity_of(user), context, request.offset)


def _config(
    reranker: Reranker | None, reranking: Reranking, embedding: UserEmbedding, rows: Rows
) -> ShelfConfig:
    """A shelf of only the candidates: by the reranker's scores, or else in the caller's order."""
    scores: Floats
    if reranker is None or not len(rows):
        scores = 1 / np.arange(1, len(rows) + 1, dtype=np.float32)
    else:
        scores = reranker.probabilities(reranking)
    retriever = CallersListRetriever.of(rows, scores, reranking.taste)
    are_candidates = np.zeros(embedding.space.size, bool)
    are_candidates[rows] = True
    is_personal = reranker is not None
    return ShelfConfig(
        Pipeline(retriever, head_size=max(len(rows), 1)),
        _basis(embedding.user) if is_personal else Basis.POPULAR,
        include_seen=True,
        only=are_candidates,
        lowers_disliked=is_personal,
    )


def _basis(user: UserState) -> Basis:
    """What the reply says that a reranked list is based on."""
    if not len(user.events.items):
        return Basis.POPULAR
    return Basis.TRAINED if user.row >= 0 else Basis.FOLDED_IN
