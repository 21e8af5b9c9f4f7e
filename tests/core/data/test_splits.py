import numpy as np
import pytest

from logs import log_of, planted, rows_of
from nearkin import Graph
from nearkin.data import splits
from nearkin.evaluation.protocol import pairs_to_test, split_log
from nearkin.training.holdout import hold_out

ROWS = rows_of(planted(users=100, timed=True))
REPEATED = log_of(
    *ROWS, *((user, item, 1, ROWS[n - 1][3]) for n, (user, item, *_) in enumerate(ROWS[:700]))
)


def pairs_of(graph, matrix):
    return {(graph.users[u], graph.items[i]) for u, i in zip(*matrix.nonzero(), strict=True)}


@pytest.mark.parametrize("name", ["random", "time", "last"])
def test_no_tested_pair_reaches_training_by_a_repeat(name):
    split = split_log(REPEATED, name, 0.2, seed=0)
    graph = Graph.of(split.train)
    tested = pairs_of(graph, pairs_to_test(graph, split.test, include_seen=False).held_out)
    assert len(tested) > 30
    assert not tested & {row[:2] for row in rows_of(split.train)}


def test_no_validated_pair_reaches_the_validated_fit():
    validation = hold_out(REPEATED).tuning
    graph = validation.graph
    assert not pairs_of(graph, validation.held_out) & pairs_of(graph, graph.matrix)


def test_an_undirected_edge_is_held_out_together_with_its_reverse():
    edges = [(str(a), str(b)) for a in range(30) for b in range(a)]
    held = splits.by_hash(log_of(*edges, *(edge[::-1] for edge in edges)), 0.3, undirected=True)
    assert held[: len(edges)].tolist() == held[len(edges) :].tolist()
    assert held.mean() == pytest.approx(0.3, abs=0.06)


def test_a_pair_stays_on_its_side_as_the_log_grows():
    whole, part = splits.by_hash(log_of(*ROWS), 0.2), splits.by_hash(log_of(*ROWS[500:]), 0.2)
    assert np.array_equal(whole[500:], part)


def test_what_is_left_of_a_random_split_can_still_be_validated():
    assert hold_out(split_log(planted(), "random", 0.2, seed=0).train).split == "random"


def test_the_time_split_tests_only_on_the_future():
    split = split_log(REPEATED, None, 0.25, seed=0)
    assert split.train.time.max() < split.test.time.min()
    assert len(split.test) / len(REPEATED) == pytest.approx(0.25, abs=0.01)


def test_the_last_split_leaves_each_user_something_to_train_on():
    log = log_of(
        ("a", "x", 1, 2), ("a", "y", 1, 3), ("a", "y", 1, 3), ("a", "z", 1, 1), ("b", "x", 1, 9)
    )
    assert splits.last_step(log).tolist() == [False, True, True, False, False]
