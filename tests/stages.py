"""Inputs for one stage of the pipeline, made without any training."""

from dataclasses import replace

import numpy as np

from nearkin.activity.stream import EventStream
from nearkin.query.candidate_set import CandidateSet
from nearkin.query.query import Query
from nearkin.query.scored import Scored
from nearkin.query.user_embedding import UserEmbedding
from nearkin.query.user_state import UserState


def candidates_for(events, size):
    """Every one of so many items, for a user with these events."""
    query = Query.example(size=size)
    user = UserState(events, events)
    query = replace(query, user=user, embedding=UserEmbedding(query.space, user))
    return CandidateSet(query, np.arange(size))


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
