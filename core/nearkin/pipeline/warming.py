"""Warms a version up before it serves, so that no caller waits for a compiler or a lazy index.

Kernels are compiled and caches are built at their first use, so it is enough to make up requests.

A shelf is a kind of list, such as trending. An item's audience is the users most likely to take it,
who are found by their "tastes": a short vector for each user.
"""

from contextlib import suppress

import numpy as np

from nearkin.activity.stream import EventStream
from nearkin.data.candidate_list import CandidateList
from nearkin.data.reranking import Reranking
from nearkin.errors import InputError
from nearkin.kernels.reranking import standard_scores
from nearkin.live.current_pairs import current_pairs
from nearkin.live.state import ServingState
from nearkin.pipeline.recommender import Recommender
from nearkin.query.filters import All
from nearkin.query.request import Boost, Request
from nearkin.query.shelf import Shelf
from nearkin.reranking.features import ListFeatures

_NEW_ITEM = "\0"  # an id that no item can have
_MISSPELT = "qxzvqxzv"  # long enough to be corrected by two edits
_CANDIDATES = 8
_FEW_PAIRS = 200_000  # in a log this small, to fit the tastes takes no time


def warm(recommender: Recommender) -> None:
    """Ask for each sort of list, also after some made-up events that are then forgotten."""
    first_items = recommender.trained.graph.items.ids[:_CANDIDATES]
    candidates = CandidateList(first_items.to_pylist())
    after_events = recommender.in_state(_after_events(recommender.state))
    _ask_for_lists(recommender, candidates)
    _ask_for_lists(after_events, candidates)
    _compare_texts(recommender.state)
    _search_users(recommender)
    _rerank_values(candidates)


def _ask_for_lists(recommender: Recommender, candidates: CandidateList) -> None:
    model = recommender.trained
    user = model.graph.users[0]
    item = model.graph.items[0]
    histories = (), (item,), (item, _NEW_ITEM)
    context = {column.name: column.values[-1] for column in model.contexts.columns}
    recommend = recommender.recommend

    recommend([Request(user, history=history, explain=True) for history in histories])
    recommend([Request(), Request(context=context), Request(user, include_seen=True)])
    recommend([Request(user, diversity=0.5, boosts=[Boost(All(()), 2)])])
    recommend([Request(user, candidates=candidates), Request(candidates=candidates)])
    recommender.similar([item], Request())
    for shelf in Shelf:
        with suppress(InputError):  # the model's data cannot give this shelf
            recommend([Request(user, history=[item], shelf=shelf)])
    recommend([Request(user, query=f"{item[:20]} {_MISSPELT}")])


def _compare_texts(state: ServingState) -> None:
    """Build the inverted index of the texts, which an item without text would not ask for."""
    texts = state.items.texts
    if texts is not None:
        texts.similarities(np.zeros(texts.width, np.float32), len(state.items))


def _rerank_values(candidates: CandidateList) -> None:
    """Call the reranker's kernels that a made-up request may not reach: for taste and values.

    The reranker orders a list that a caller sends. Its `taste` is the method's standardized score
    of each candidate, and `values` are numbers that the caller sends with each, such as a price.
    """
    ones = np.ones(len(candidates), np.float32)
    taste = standard_scores(ones, ones)
    ListFeatures(values=("any",)).compute(Reranking(candidates, taste))


def _search_users(recommender: Recommender) -> None:
    """Ask for an audience, unless a large version would first have to fit the users' tastes.

    That is slow, and few servers would use them.
    """
    model = recommender.trained
    if model.stored_tastes is None and model.graph.matrix.nnz > _FEW_PAIRS:
        return
    if recommender.state.updates.events:  # a search would first profile each of their users
        recommender = Recommender.of(model)
    recommender.audience(model.graph.items[0])
    model.tastes.profiles_of(current_pairs(recommender.state, [model.graph.users[0]]))


def _after_events(state: ServingState) -> ServingState:
    """A trained user and an unknown one each take a trained item, and then a new one."""
    items = state.items.including([_NEW_ITEM]).offering([_NEW_ITEM])
    new = items.row(_NEW_ITEM)
    events = EventStream(
        user_keys=np.array([-1, -1, -2, -2]),  # real keys are hashes of ids, and never negative
        user_rows=np.array([0, 0, -1, -1]),
        items=np.array([0, new, 0, new]),
        times=np.full(4, state.counters.clock),
        are_sales=np.ones(4, bool),
        contexts=np.zeros((4, len(state.model.contexts.columns)), np.int64),
    )
    return state.with_items(items).with_events(events)
