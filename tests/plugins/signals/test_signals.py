"""Each signal against a plain version of its formula."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import nearkin
from logs import log_of, routes, rows_of
from nearkin import Graph, Run
from nearkin.data.csr import dense_block
from nearkin.training.ranker.tables import overlaid, pruned
from nearkin_plugins.signals.items import Again, Trend
from nearkin_plugins.signals.tables import Baskets, Order, SharedUsers
from stages import candidates_for

DAY = 86_400
ROWS = [(*row[:3], row[3] // 120 * 120) for row in rows_of(routes(30, 25, 10))]
GRAPH = Graph.of(log_of(*ROWS))
SIZE, USERS = len(GRAPH.items), GRAPH.popularity.astype(float)


def steps_of_users():
    steps = defaultdict(lambda: defaultdict(lambda: np.zeros(SIZE)))
    for user, item, _, time in ROWS:
        steps[user][time][GRAPH.items.row(item)] = 1
    return [[step / step.sum() ** 0.5 for _, step in sorted(s.items())] for s in steps.values()]


def assert_table(maker, name, plain, graph=GRAPH):
    table = maker.make(graph, Run(threads=1))[name].toarray()
    np.testing.assert_allclose(table, plain * ~np.eye(len(plain), dtype=bool), rtol=1e-4, atol=1e-7)


def test_shared_users():
    pairs = GRAPH.matrix.toarray() > 0
    scaled = pairs / pairs.sum(axis=1, keepdims=True) ** 0.5 / USERS**0.4
    assert_table(SharedUsers(), "shared-users", scaled.T @ scaled)


def test_what_follows_and_what_precedes():
    counts = sum(
        0.6 ** (gap - 1) * np.outer(earlier, later)
        for steps in steps_of_users()
        for gap in range(1, 6)
        for earlier, later in zip(steps, steps[gap:], strict=False)
    )
    for name, table in ("follows", counts), ("precedes", counts.T):
        assert_table(Order(), name, table / USERS[:, None] ** 0.5 / USERS**0.25)


def test_items_of_one_step_are_a_basket():
    steps = np.array([s for steps in steps_of_users() for s in steps if np.count_nonzero(s) > 1])
    assert_table(Baskets(), "baskets", (steps / USERS**0.4).T @ (steps / USERS**0.4))


def test_baskets_without_a_user_teach_the_table_and_are_no_users(tmp_path):
    lines = "customer,item,invoice", "ann,a,1", "bob,b,2", "cy,c,3", ",a,4", ",b,4"
    (tmp_path / "log.csv").write_text("\n".join(lines))
    graph = Graph.of(nearkin.read(tmp_path / "log.csv"))
    assert list(graph.users) == ["ann", "bob", "cy"]
    assert_table(Baskets(), "baskets", np.outer([1, 1, 0], [1, 1, 0]) / 2, graph)


def all_items_for_the_first_user(graph):
    return candidates_for(graph.histories.of_one(0), len(graph.items))


def test_a_table_is_read_through_each_view_of_a_history():
    tables = Order().make(GRAPH, Run(threads=1))
    table, links = tables["follows"].toarray(), overlaid(tables, SIZE)
    items, times = np.array([(GRAPH.items.row(r[1]), r[3]) for r in ROWS if r[0] == "u0"], int).T
    back = np.array([len(set(times[times > time])) for time in times])
    views = [back >= 0, 0.7**back, back == 0, 0.9**back / (1 + (times.max() - times) / 1800)]
    plain = [view / view.sum() @ table[items] / table.max() for view in views]
    found = links.compute(all_items_for_the_first_user(GRAPH))[:4]
    np.testing.assert_allclose(found, plain, rtol=0.023, atol=1e-6)  # half a step of a byte


def test_overlaid_tables_take_a_byte_for_each_value_and_keep_their_signs():
    likes = sparse.csr_array(np.array([[0, 8, 0.01], [0, 0, 0], [2, 0, 0]], "f"))
    signed = sparse.csr_array(np.array([[0, -3, 0], [0, 0, 1], [0, 0, 0]], "f"))
    links = overlaid({"likes": likes, "signed": signed}, 3)
    stored = links.votes.indices, links.votes.data, links.values
    assert sum(array.nbytes for array in stored) == 4 * (2 + 1 + 2)
    shares = [[1, -1], [0.01 / 8, 0], [0, 1 / 3], [1 / 4, 0]]
    np.testing.assert_allclose(links.decoded[links.codes], shares, rtol=0.045)
    assert dense_block(links.votes, np.array([0]), np.arange(3)).tolist() == [[0, 255, 1]]


def test_large_tables_lose_the_weak_entries_of_the_rows_that_are_seldom_read(monkeypatch):
    table = sparse.csr_array(np.array([[0, 4, 1], [4, 0, 1], [1, 4, 0]], "f"))
    links = overlaid({"likes": table}, 3)
    popularity = np.array([1, 9, 1], "f")
    assert pruned(links, popularity) is links
    monkeypatch.setattr("nearkin.training.ranker.tables._FEW_ENTRIES", 4)
    monkeypatch.setattr("nearkin.training.ranker.tables._ENTRIES_AN_ITEM", 1)
    small = pruned(links, popularity)
    votes = dense_block(small.votes, np.arange(3), np.arange(3))
    assert votes.tolist() == [[0, 255, 0], [255, 0, 64], [0, 255, 0]]
    assert small.decoded[small.codes[:, 0]] == pytest.approx([1, 1, 0.25, 1], 0.023)


def test_repeats_are_counted_and_faded_by_steps_and_by_days():
    graph = Graph.of(log_of(("u", "a", 1, 0), ("u", "b", 1, 7 * DAY), ("u", "a", 1, 14 * DAY)))
    of_a = Again().make(graph, Run())["repeats"].compute(all_items_for_the_first_user(graph))[:, 0]
    by_days = [1 + 0.5 ** (14 / days) for days in (7, 30, 120)]
    assert of_a == pytest.approx([2, 1 + 0.85**2, 1.25, 1, *by_days])


def test_of_two_items_that_sold_alike_the_one_that_sells_now_leads():
    rows = [(f"u{n}", "old" if n < 20 else "new", 1, n * DAY) for n in range(40)]
    new, old = Trend().make(Graph.of(log_of(*rows)), Run())["trend"].facts[:, 0]
    assert new > 2 * old
    untimed = Graph.of(replace(log_of(*rows), time=None))
    assert Trend().make(untimed, Run())["trend"].facts[:, 0].tolist() == [1, 1]
