"""Inputs for one stage of the pipeline, made without any training."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from nearkin import Catalog, Embedding, FoldIn, Graph, Interactions, Run, Vocabulary
from nearkin.activity.stream import EventStream
from nearkin.live.state import ServingState
from nearkin.query.candidate_set import CandidateSet
from nearkin.query.query import Query
from nearkin.query.scored import Scored
from nearkin.query.user_embedding import UserEmbedding
from nearkin.query.user_state import UserState
from nearkin.training.building import indexed
from nearkin_plugins.indexes.exact import Exact


def candidates_for(events, size):
    """Every one of so many items, for a user with these events."""
    query = Query.example(size=size)
    user = UserState(events, events)
    query = replace(query, user=user, embedding=UserEmbedding(query.space, user))
    return CandidateSet(query, np.arange(size))


def serving_state(keys, titles):
    """Of items with these keys, whose sum over a history is its vector. Further titles are new."""
    names = [f"i{number}" for number in range(len(titles))]
    pairs = [(user, item) for user in "abc" for item in names[: len(keys)]]
    catalog = Catalog(Vocabulary.encode(names)[0], pa.table({"title": list(titles)}))
    graph = replace(Graph.of(Interactions.from_columns(*zip(*pairs, strict=True))), catalog=catalog)
    fold_in = FoldIn(keys)
    embedding = Embedding(fold_in.of_all(graph), keys, fold_in=(fold_in,))
    return ServingState.of(indexed(graph, embedding, [Exact()], Run()))


def with_space(query, space):
    return replace(query, space=space, embedding=UserEmbedding(space, query.user))


def stream(pairs, times=None, contexts=None):
    """Of (user, item) numbers. They are a second apart, unless they have times."""
    users, items = np.array(pairs, np.int64).reshape(-1, 2).T.copy()
    times = np.arange(len(items)) if times is None else times
    contexts = np.zeros((len(items), 0)) if contexts is None else contexts
    return EventStream(
        users,
        np.full(len(items), -1),
        items,
        np.array(times, np.float64),
        np.ones(len(items), bool),
        np.array(contexts, np.int64),
    )


def after_events(query, pairs):
    """The query, once these events of other users have been counted."""
    counters, _ = query.space.counters.after(stream(pairs), query.space.ties)
    return replace(query, space=replace(query.space, counters=counters))


def ranking(*blocks):
    """Of blocks such as {item: score}."""
    for block in blocks:
        yield Scored(np.array(list(block)), np.array(list(block.values()), np.float32))


def listed(ranking):
    return [item for block in ranking for item in block.items.tolist()]
