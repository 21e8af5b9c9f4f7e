"""Turns held-out data into test cases: a request, and the items that its list should hold.

Each request is prepared as a server would prepare it at that moment, so that evaluation measures
the lists that would be served. A `Validation` gives a case for each user, and a `Replay` a case for
each sampled step of the held-out events: all of one user's events at one moment.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np

from nearkin.arrays import Mask, Rows
from nearkin.evaluation.replay import Replay
from nearkin.pipeline.batches import batch_size, in_batches, match_batch, with_heads
from nearkin.pipeline.preparing import Prepared, prepare
from nearkin.pipeline.recommender import Recommender
from nearkin.plugin.validation import Validation
from nearkin.query.request import Request
from nearkin.trained.model import TrainedModel

Test: TypeAlias = Validation | Replay

_MATCHED_CELLS = 1 << 23  # cases times items, in one matrix product
_MOST_MATCHED = 256  # cases
_LONGEST_SPAN = 10_000  # events, between the first and the last of those cases


class Case(NamedTuple):
    prepared: Prepared
    answers: Rows  # the items that the list should name
    person: int  # a number for its user
    position: int = 0  # how many events of a replay's stream came before it
    step: int = -1  # its place among a replay's cases


def cases_of(
    model: TrainedModel, test: Test, request: Request, only: Mask | None = None
) -> Iterator[Case]:
    """The test's cases. Those of a replay come in the order of time.

    `only` is a mask of the model's own items, and no other item is eligible.
    """
    cases = (
        _replay_cases(model, test, request)
        if isinstance(test, Replay)
        else _validation_cases(model, test, request)
    )
    if only is not None:
        cases = (_narrowed(case, only) for case in cases)
    return _matched(model, cases)


def batches_of(cases: Iterable[Case]) -> Iterator[list[Case]]:
    """Group the cases into batches, whose size depends on the number of items."""
    cases = iter(cases)
    for first in cases:
        yield from in_batches(chain([first], cases), first.prepared.query.space.size)


def headed(cases: Iterable[Case]) -> Iterator[Case]:
    """The same cases, each with its ranked candidates (its list's head), computed in batches."""
    for batch in batches_of(cases):
        prepared = with_heads([case.prepared for case in batch])
        for case, one in zip(batch, prepared, strict=True):
            yield case._replace(prepared=one)


def size_of(test: Test) -> int:
    return len(test) if isinstance(test, Replay) else len(test.users)


def _matched(model: TrainedModel, cases: Iterator[Case]) -> Iterator[Case]:
    """The same cases, of which many share one matrix product in place of exact searches.

    A product reads all the keys, so it pays to take more cases at once than a server would.
    """
    items = len(model.graph.items)
    size = batch_size(items)
    if model.index.exact:
        size = max(size, min(_MATCHED_CELLS // items, _MOST_MATCHED))
    for group in _close_groups(cases, size):
        match_batch(model, [case.prepared for case in group])
        yield from group


def _close_groups(cases: Iterable[Case], size: int) -> Iterator[list[Case]]:
    """Groups of up to `size` cases, which lie close together in a replay's stream.

    Each case holds the live counters of its moment, so a group's memory grows with its span.
    """
    group: list[Case] = []
    for case in cases:
        if group and (len(group) == size or case.position - group[0].position > _LONGEST_SPAN):
            yield group
            group = []
        group.append(case)
    if group:
        yield group


def _validation_cases(model: TrainedModel, test: Validation, request: Request) -> Iterator[Case]:
    """A case for each user, with all of their held-out items as its answers."""
    shelves = Recommender.of(model).shelves
    held_out = test.held_out
    for row in test.users.tolist():
        user = shelves.state.users.as_trained(row)
        answers = held_out.indices[held_out.indptr[row] : held_out.indptr[row + 1]]
        if user.goal is not None and not model.include_seen:
            answers = np.setdiff1d(answers, user.owned.items)
        if len(answers):
            yield Case(prepare(shelves, request, user), answers, row)


def _replay_cases(model: TrainedModel, replay: Replay, request: Request) -> Iterator[Case]:
    """A case for each step, prepared after every earlier event has been recorded.

    A newcomer is an item that the model was not trained on. It is eligible only after its first
    event.
    """
    recommender = Recommender.of(model)
    state = recommender.state
    first_newcomer = len(state.items)
    state = state.with_items(state.items.including(replay.newcomers).offering(replay.newcomers))
    arrivals = _arrivals(replay)[first_newcomer:]
    positions = replay.positions()
    people = replay.whose
    stream = None if replay.by_time is None else replay.by_time.coded(model.contexts)
    recorded = 0
    for case in np.argsort(positions, kind="stable").tolist():
        position = int(positions[case])
        if stream is not None:
            state = state.with_events(stream[recorded:position])
            recorded = position
        recommender = recommender.in_state(state)
        person = int(people[case])
        user = state.users.as_trained(int(replay.users[person]), replay.user_ids[person])
        user = user.continued(replay.before(case))
        asked = replace(request, context=replay.context_of(case)) if replay.context else request
        prepared = prepare(recommender.shelves, asked, user)
        prepared.query.eligible[first_newcomer:] &= arrivals < position
        yield Case(prepared, replay.answers(case), person, position, case)


def _arrivals(replay: Replay) -> Rows:
    """The position of each item's first event. Before it, a server would not know a newcomer."""
    arrivals = np.full(replay.size, np.iinfo(np.int64).max)
    if replay.stream is not None:
        items, firsts = np.unique(replay.stream.items, return_index=True)
        arrivals[items] = firsts
    return arrivals


def _narrowed(case: Case, only: Mask) -> Case:
    """The case with only these items eligible. Items past the end of the mask are not."""
    query = case.prepared.query
    query = query.filtered(np.pad(only, (0, query.space.size - len(only))))
    return case._replace(prepared=case.prepared._replace(query=query))
