"""Builds and compiles what is made on first use, so that no request pays for it."""

from contextlib import suppress

import numpy as np

from nearkin.activity.stream import EventStream
from nearkin.data.candidate_list import CandidateList
from nearkin.data.reranking import Reranking
from nearkin.errors import InputError
from nearkin.kernels.reranking import standard_scores
from nearkin.live.recent_users import current_pairs
from nearkin.live.state import ServingState
from nearkin.pipeline.recommender import Recommender
from nearkin.query.filters import All
from nearkin.query.request import Boost, Request
from nearkin.query.shelf import Shelf
from nearkin.reranking.features import ListFeatures

_NEW_ITEM = "\0"  # an id that no item can have
_MISSPELT = "qxzvqxzv"
_CANDIDATES = 8
_FEW_PAIRS = 200_000


def warm(recommender: Recommender) -> None:
    """Asks for each sort of list, also after some made-up events that are then forgotten."""
    graph = recommender.trained.graph
    user = graph.users[0]
    item = graph.items[0]
    histories = (), (item,), (item, _NEW_ITEM)
    columns = recommender.trained.contexts.columns
    context = {column.name: column.values[-1] for column in columns}
    candidates = CandidateList(graph.items.ids[:_CANDIDATES].to_pylist())
    later = recommender.in_state(_after_events(recommender.state))
    for one in recommender, later:
        one.recommend([Request(user, history=history, explain=True) for history in histories])
        one.recommend([Request(), Request(context=context), Request(user, include_seen=True)])
        one.recommend([Request(user, diversity=0.5, boosts=[Boost(All(()), 2)])])
        one.recommend([Request(user, candidates=candidates), Request(candidates=candidates)])
        one.similar([item], Request())
        for shelf in Shelf:
            with suppress(InputError):  # the model's data cannot give this shelf
                one.recommend([Request(user, history=[item], shelf=shelf)])
        one.recommend([Request(user, query=f"{item[:20]} {_MISSPELT}")])
    _compare_texts(recommender.state)
    _search_users(recommender)
    _rerank_values(candidates)


def _compare_texts(state: ServingState) -> None:
    """Build the inverted index of the texts, which an item without text would not ask for."""
    texts = state.items.texts
    if texts is not None:
        texts.similarities(np.zeros(texts.width, np.float32), len(state.items))


def _rerank_values(candidates: CandidateList) -> None:
    """With the kernels that only some lists reach, or only a version that has learned from some."""
    ones = np.ones(len(candidates), np.float32)
    ListFeatures(values=("any",)).compute(Reranking(candidates, standard_scores(ones, ones)))


def _search_users(recommender: Recommender) -> None:
    """A large version without stored tastes is spared their fit, which few servers would use."""
    model = recommender.trained
    if model.stored_tastes is None and model.graph.matrix.nnz > _FEW_PAIRS:
        return
    if recommender.state.updates.events:  # it would place every user who has recorded one
        recommender = Recommender.of(model)
    recommender.audience(model.graph.items[0])
    model.tastes.profiles_of(current_pairs(recommender.state, [model.graph.users[0]]))


def _after_events(state: ServingState) -> ServingState:
    """A trained user and an unknown one each take a trained item, and then a new one."""
    items = state.items.including([_NEW_ITEM]).offering([_NEW_ITEM])
    new = items.row(_NEW_ITEM)
    events = EventStream(
        user_keys=np.array([-1, -1, -2, -2]),
        user_rows=np.array([0, 0, -1, -1]),
        items=np.array([0, new, 0, new]),
        times=np.full(4, state.counters.clock),
        are_sales=np.ones(4, bool),
        contexts=np.zeros((4, len(state.model.contexts.columns)), np.int64),
    )
    return state.with_items(items).with_events(events)
