"""The retriever and the features that read a request's context, without any training."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from nearkin import Interactions
from nearkin.features.context_lifts import LiveContextLifts, StoredContextLifts
from nearkin.query.candidate_set import CandidateSet
from nearkin.query.query import Query
from nearkin.retrievers.popular import PopularRetriever
from nearkin.retrievers.popular_in_context import PopularInContextRetriever
from nearkin.shelves.contexts import Contexts
from stages import stream

CHART = PopularRetriever(np.array([5, 4, 3, 2, 1], np.float32), np.arange(5))
IN_CONTEXT = PopularInContextRetriever(CHART)
ITEMS = np.arange(5)
FEATURES = StoredContextLifts(), LiveContextLifts()


def contexts():
    """Everyone takes items 0 and 1. One in five is on a phone, and also takes item 2."""
    rows = [(user, item) for user in range(100) for item in (0, 1, 2)[: 2 + (user < 20)]]
    log = Interactions.from_columns([f"u{u}" for u, _ in rows], [f"i{i}" for _, i in rows])
    devices = ["phone" if user < 20 else "desktop" for user, _ in rows]
    log = log.with_context({"device": pa.array(devices)})
    return Contexts.fit(log, log)


def asking(device, history=(), phones_take=None):
    """With `phones_take`, phones have lately taken that item, and desktops item 0."""
    query = replace(Query.example(history), context=contexts().resolve({"device": device}))
    if phones_take is None:
        return query
    codes = contexts().columns[0].live_codes
    pairs = [(user, phones_take if user % 5 == 0 else 0) for user in range(1, 201)]
    devices = [[codes["phone" if user % 5 == 0 else "desktop"]] for user, _ in pairs]
    counters, _ = query.space.counters.after(stream(pairs, contexts=devices), query.space.ties)
    return replace(query, space=replace(query.space, counters=counters))


def best(query, count=3):
    return IN_CONTEXT.retrieve(query, count).items.tolist()


def lifts(feature, query):
    return np.exp(feature.compute(CandidateSet(query, ITEMS)))


def test_a_contexts_own_taste_lifts_an_item_in_the_chart():
    assert best(asking("phone")) == [2, 0, 1]
    assert best(asking("desktop")) == [0, 1, 3]


def test_what_a_context_takes_now_lifts_an_item_that_training_never_saw():
    assert best(asking("phone", phones_take=3), 2) == [2, 3]


def test_a_stored_and_a_live_lift_that_agree_do_not_multiply():
    query = asking("phone", phones_take=2)
    [stored], [live] = (lifts(feature, query) for feature in FEATURES)
    assert min(stored[2], live[2]) > 2
    assert IN_CONTEXT.scores(query, ITEMS)[2] == pytest.approx(3 * max(stored[2], live[2]), 1e-5)


def test_an_unknown_value_leaves_the_chart_as_it_is():
    query = asking("watch", phones_take=3)
    assert IN_CONTEXT.scores(query, ITEMS).tolist() == CHART.chart.tolist()
    assert best(query) == [0, 1, 2]


def test_the_chart_in_a_context_has_only_eligible_items_and_all_of_them():
    assert best(asking("phone", history=[2]), 5) == [0, 1, 3, 4]


def test_stored_lifts_follow_the_training_data_and_are_one_for_a_new_item():
    [phone] = lifts(StoredContextLifts(), asking("phone", phones_take=3))
    [desktop] = lifts(StoredContextLifts(), asking("desktop"))
    assert phone[2] > 1 > desktop[2]
    assert phone[3:].tolist() == [1, 1]


def test_live_lifts_follow_the_recent_events_alone():
    [phone] = lifts(LiveContextLifts(), asking("phone", phones_take=3))
    [desktop] = lifts(LiveContextLifts(), asking("desktop", phones_take=3))
    assert phone[3] > 1 > desktop[3]
    assert phone[0] < 1 < desktop[0]
    assert phone[2] == 1


@pytest.mark.parametrize("feature", FEATURES)
def test_an_unknown_value_lifts_nothing(feature):
    assert lifts(feature, asking("watch", phones_take=3)).tolist() == [[1] * 5]
