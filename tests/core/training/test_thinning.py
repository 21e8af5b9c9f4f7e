"""A ranker skips most of the steps that it cannot learn from, and weighs the rest to match."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import nearkin
from nearkin.data.csr import Csr
from nearkin.data.graph import Graph
from nearkin.evaluation.replay import Replay
from nearkin.training.ranker.thinning import LinkCheck, thinned

USERS = 6000


@pytest.fixture(scope="module")
def steps():
    """Each user has had `a`. Then a third take `b`, and the others `c`."""
    users = [f"u{number}" for number in range(USERS)]
    earlier = pd.DataFrame({"user": [*users, "x", "x"], "item": ["a"] * USERS + ["b", "c"]})
    later = pd.DataFrame({"user": users, "item": ["b", "c", "c"] * (USERS // 3)})
    return Replay.of(Graph.of(nearkin.read(earlier)), nearkin.read(later), is_later=False)


@pytest.fixture
def a_to_b(steps):
    table = sparse.csr_array(([1], ([0], [1])), (3, 3), np.uint8)
    return LinkCheck(Csr.of(table), steps.graph.histories)


def take_b(steps):
    return steps.later.items[steps.starts] == 1


def test_unlinked_steps_are_sampled_and_keep_their_total_weight(steps, a_to_b):
    hits = np.flatnonzero(take_b(steps))
    kept, weights = thinned(steps, steps, hits, a_to_b, np.random.default_rng(0))
    assert weights[take_b(kept)].tolist() == [1] * (USERS // 3)
    assert np.count_nonzero(~take_b(kept)) == pytest.approx(USERS * 2 / 9, rel=0.1)
    assert weights[~take_b(kept)].sum() == pytest.approx(USERS * 2 / 3, rel=0.1)


def test_all_are_kept_where_unlinked_items_are_candidates_too(steps, a_to_b):
    kept, weights = thinned(steps, steps, np.arange(0, USERS, 2), a_to_b, np.random.default_rng(0))
    assert len(kept) == weights.sum() == USERS


def test_a_small_log_is_replayed_whole(steps, a_to_b):
    few = steps.take(slice(900))
    kept, _ = thinned(few, few, np.flatnonzero(take_b(few)), a_to_b, np.random.default_rng(0))
    assert len(kept) == 900
