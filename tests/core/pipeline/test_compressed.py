"""A large model is searched by codes and stored in bytes, and its lists hardly change."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

from logs import planted
from nearkin import Catalog, Embedding, Equal, FoldIn, Graph, Mlp, Neighbours, Run
from nearkin.data.updates import Event
from nearkin.events.database import Database
from nearkin.events.log import EventLog
from nearkin.pipeline.recommender import Recommender
from nearkin.plugin.registry import Registry
from nearkin.query.request import Request
from nearkin.scoring.blend import blend
from nearkin.scoring.quantized import Int8Matrix
from nearkin.scoring.ridge import with_fold_in
from nearkin.store.layout import read_model, write_model
from nearkin.store.version import FORMAT
from nearkin.training import indexing, quantizing
from nearkin.training.building import indexed
from nearkin_plugins.indexes.exact import Exact
from nearkin_plugins.indexes.pq import Pq

PLAIN = Graph.of(planted(users=300, items=2500, events=60))
USERS, ITEMS = list(PLAIN.users), list(PLAIN.items)
SHELVES = pa.table({"shelf": [f"s{number % 4}" for number in range(len(ITEMS))]})
GRAPH = replace(PLAIN, catalog=Catalog(PLAIN.items, SHELVES))


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def blended(rng):
    """As the default is: a part with exact fold-in and a sparse term, and one with neither."""
    keys = normal(rng, len(ITEMS), 96) * rng.lognormal(0, 0.3, (len(ITEMS), 1)).astype("f")
    keys[:, -1] = 0
    fold_in = FoldIn(keys * rng.random((len(ITEMS), 1), "f") * rng.random(96, "f"))
    term = sparse.random_array((len(ITEMS),) * 2, density=0.01, rng=rng, dtype="f").tocsr()
    first = Embedding(
        fold_in.of_all(GRAPH), keys, neighbours=Neighbours(40 * term), fold_in=(fold_in,)
    )
    second = Embedding(
        normal(rng, len(USERS), 16), normal(rng, len(ITEMS), 16), normal(rng, len(ITEMS))
    )
    return blend([first, with_fold_in(second, GRAPH, rng)], [1, 0.5])


@pytest.fixture(scope="module", autouse=True)
def as_if_large():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(indexing, "QUICK_SCAN", 100)
        patch.setattr(quantizing, "QUICK_SCAN", 100)
        patch.setattr(indexing, "_SCANS_A_CANDIDATE", 1)
        yield


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """The exact model and the small one, from their files; their sizes; the stored match."""
    embedding, loaded, sizes = blended(np.random.default_rng(0)), [], []
    for indexes in [Exact()], [Pq(), Exact()]:
        folder = tmp_path_factory.mktemp("version")
        write_model(quantizing.quantized(indexed(GRAPH, embedding, indexes, Run())), folder)
        loaded.append(read_model(folder, FORMAT, Registry()))
        sizes.append(sum(file.stat().st_size for file in folder.rglob("*.*")))
    return *loaded, sizes, json.loads((folder / "model.json").read_text())["score"]["match"]


def assert_close(these, those):
    pairs = list(zip(these, those, strict=True))
    assert all(len(one) == len(other) for one, other in pairs)
    assert np.mean([len({*a.items} & {*b.items}) / len(a) for a, b in pairs]) > 0.98
    for one, other in pairs:
        assert one.scores[0] == pytest.approx(other.scores[0], rel=0.1)


def test_it_holds_no_array_that_follows_from_another(both):
    exact, small, (before, after), stored = both
    match = small.score.match
    assert isinstance(exact.score.match.keys, np.ndarray)
    assert stored["encoders"][0]["vectors"]["codes"] == stored["keys"]["codes"]
    assert match.queries.shape == (len(USERS), 16)
    assert after < 0.4 * before


@pytest.mark.parametrize(
    "asked",
    [
        {},
        {"k": 100},
        {"k": 900},
        {"history": ITEMS[:2]},
        {"filter": Equal("shelf", "s1")},
        {"only": ITEMS[::50]},
        {"exclude": ITEMS[::2]},
        {"include_seen": True},
    ],
    ids=lambda asked: "-".join(asked),
)
def test_its_lists_are_nearly_the_exact_ones(both, asked):
    requests = [Request(user, **asked) for user in USERS[:60]]
    exact, small = (Recommender.of(trained) for trained in both[:2])
    lists = small.recommend(requests)
    assert_close(exact.recommend(requests), lists)
    assert small.recommend(requests[:1]) == lists[:1]


@pytest.mark.parametrize("asked", [{}, {"filter": Equal("shelf", "s1")}, {"only": ITEMS[::50]}])
def test_its_similar_items_are_nearly_the_exact_ones(both, asked):
    assert both[0].similar is None
    assert both[1].similar.recall > 0.99
    assert_close(*(Recommender.of(s).similar(ITEMS[:60], Request(**asked)) for s in both[:2]))


def test_new_events_and_items_vectors_and_reasons_agree_too(both, tmp_path):
    log = EventLog(Database(tmp_path), "default")
    log.record([Event(user, item) for user in (*USERS[:20], "ann") for item in ("new", ITEMS[5])])
    exact, small = (Recommender.of(trained, log.since()) for trained in both[:2])
    requests = [Request(user, explain=True) for user in ("ann", *USERS[:40])]
    lists = exact.recommend(requests), small.recommend(requests)
    assert_close(*lists)
    assert np.mean([a.because[0] == b.because[0] for a, b in zip(*lists, strict=True)]) > 0.8
    assert_close(*(one.similar(["new", ITEMS[5]], Request(k=100)) for one in (exact, small)))
    for read in (
        lambda one: one.user_vectors(["ann", *USERS])[1],
        lambda one: one.item_vectors(["new", *ITEMS])[1],
        lambda one: np.float32(one.score(USERS[30], ["new", *ITEMS[:99]]).scores),
    ):
        true, narrow = read(exact), read(small)
        assert narrow.dtype == np.float32
        assert np.abs(narrow - true).max() < 0.02 * np.abs(true).max()
    first = small.recommend([Request(USERS[30])])[0]
    assert small.score(USERS[30], [*first.items, "new"]).scores[:-1] == first.scores


def test_numbers_stay_wide_where_bytes_would_change_the_lists():
    rng = np.random.default_rng(0)
    keys = 1 + 0.003 * normal(rng, len(ITEMS), 8)  # all that tells them apart is small
    embedding = Embedding(normal(rng, len(USERS), 8), keys)
    trained = indexed(GRAPH, embedding, [Pq()], Run())
    assert trained.index.recall > 0.99
    assert quantizing.quantized(trained) is trained


def test_an_mlp_is_searched_by_codes_too():
    rng = np.random.default_rng(0)
    mlp = Mlp(normal(rng, 8, 32), normal(rng, 8, 32), normal(rng, 32), normal(rng, 32), slope=0.1)
    embedding = Embedding(normal(rng, len(USERS), 8), normal(rng, len(ITEMS), 8), mlp=mlp)
    trained = indexed(GRAPH, embedding, [Pq(), Exact()], Run())
    lists = Recommender.of(trained).recommend([Request(u, include_seen=True) for u in USERS[:50]])
    best = np.argsort(-trained.scores(np.arange(50)))[:, :10]
    assert trained.index.index.name == "pq"
    hits = [ITEMS[row] in one.items for one, rows in zip(lists, best, strict=True) for row in rows]
    assert np.mean(hits) > 0.98


def test_bytes_keep_columns_and_rows_of_any_scale():
    rng = np.random.default_rng(0)
    rows, columns = (np.float32(10.0 ** rng.integers(-6, 6, size)) for size in (2000, 90))
    matrix = normal(rng, 2000, 90) * rows[:, None] * columns
    matrix[7], matrix[:, 3] = 0, 0
    read = Int8Matrix.of(matrix)[:]
    assert (np.abs(read - matrix) <= 0.03 * rows[:, None] * columns).all()
    assert not read[7].any()


def test_scores_never_rise_where_a_search_finds_late_what_it_missed():
    model = indexed(GRAPH, blended(np.random.default_rng(0)), [Pq(scan=1)], Run())
    recommender = Recommender.of(replace(model, index=replace(model.index, surplus=1)))
    lists = recommender.recommend([Request(user, k=200) for user in USERS[:20]])
    for listed in lists:
        assert len(set(listed.items)) == 200
        assert listed.scores == sorted(listed.scores, reverse=True)
    assert any(listed.scores[19] == listed.scores[20] for listed in lists)
