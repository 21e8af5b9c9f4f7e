"""With the exact index, any request gets what scoring every item would give."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

from logs import planted
from nearkin import (
    All,
    AnyOf,
    Catalog,
    Embedding,
    Equal,
    FoldIn,
    Graph,
    Mlp,
    Neighbours,
    Not,
    OneOf,
    Range,
    Run,
    Scale,
)
from nearkin.data.updates import Event, ItemChange
from nearkin.events.database import Database
from nearkin.events.log import EventLog
from nearkin.pipeline.recommender import Recommender
from nearkin.query.request import Request
from nearkin.training.building import indexed
from nearkin_plugins.indexes import exact

GRAPH = Graph.of(planted(users=200, items=1500, events=60))
USERS, ITEMS = list(GRAPH.users), list(GRAPH.items)


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def random_embedding(rng, scorer):
    keys = normal(rng, len(ITEMS), 8) * rng.exponential(size=(len(ITEMS), 1)).astype(np.float32)
    if scorer == "ties":
        keys = keys[rng.integers(12, size=len(ITEMS))].round()
    fold_in = FoldIn(np.sign(keys), Scale(power=1))
    embedding = Embedding(fold_in.of_all(GRAPH), keys, fold_in=(fold_in,))
    if scorer == "bias":
        return replace(embedding, bias=30 * normal(rng, len(ITEMS)))
    if scorer == "sparse":
        matrix = sparse.random_array((len(ITEMS),) * 2, density=0.01, rng=rng, dtype=np.float32)
        matrix.data -= 0.3  # some entries lower a score
        return replace(embedding, neighbours=Neighbours(200 * matrix.tocsr(), Scale(power=1)))
    return embedding


def random_attributes(rng):
    return {
        "colour": [None, "red", "green", "blue"][rng.integers(4)],
        "price": None if rng.random() < 0.1 else float(rng.integers(100)),
        "tags": tuple(str(tag) for tag in rng.choice(list("abcdef"), rng.integers(3), False)),
    }


def random_filter(rng, depth=2):
    """A filter, and the same condition in plain Python."""
    kind, low = rng.integers(7 if depth else 4), float(rng.integers(100))
    if kind == 0:
        return Equal("colour", "red"), lambda a: a["colour"] == "red"
    if kind == 1:
        return OneOf("tags", ("a", "b")), lambda a: bool({"a", "b"} & set(a["tags"]))
    if kind == 2:
        return Range("price", low), lambda a: a["price"] is not None and a["price"] >= low
    if kind == 3:
        return Equal("price", low), lambda a: a["price"] == low
    (one, holds), (other, also) = random_filter(rng, depth - 1), random_filter(rng, depth - 1)
    if kind == 4:
        return Not(one), lambda a: not holds(a)
    if kind == 5:
        return All((one, other)), lambda a: holds(a) and also(a)
    return AnyOf((one, other)), lambda a: holds(a) or also(a)


def some(rng, most):
    return [str(item) for item in rng.choice([*ITEMS, "unknown"], rng.integers(most))]


@pytest.mark.parametrize("scorer", ["dot", "bias", "sparse", "ties"])
@pytest.mark.parametrize("seed", [0, 1])
def test_lists_equal_brute_force_under_any_mix_of_filters(scorer, seed, tmp_path):
    rng = np.random.default_rng(seed)
    embedding, attributes = (
        random_embedding(rng, scorer),
        {i: random_attributes(rng) for i in ITEMS},
    )
    catalog = Catalog(GRAPH.items, pa.Table.from_pylist(list(attributes.values())))
    trained = indexed(replace(GRAPH, catalog=catalog), embedding, [exact.Exact()], Run())
    log, weights, hidden = EventLog(Database(tmp_path), "default"), GRAPH.matrix.toarray(), set()
    if seed:
        hidden, changed = set(ITEMS[::7]), {item: random_attributes(rng) for item in ITEMS[::5]}
        log.upsert([ItemChange(item, hidden=True) for item in hidden])
        log.upsert([ItemChange(*change) for change in changed.items()])
        attributes |= changed
        pairs = rng.integers(len(USERS), size=(200, 2))
        log.record([Event(USERS[user], ITEMS[item], 2) for user, item in pairs])
        np.add.at(weights, tuple(pairs.T), 2)
    recommender = Recommender.of(trained, log.since())

    requests, conditions = [], []
    for _ in range(100):
        filter, holds = random_filter(rng) if rng.random() < 0.5 else (None, lambda a: True)
        request = Request(
            user=str(rng.choice(USERS)) if rng.random() < 0.7 else None,
            k=int(rng.choice([1, 10, 40, 150, 1200])),
            history=some(rng, 3),
            exclude=some(rng, 400),
            only=some(rng, 60) if rng.random() < 0.2 else None,
            filter=filter,
            include_seen=bool(rng.integers(2)),
        )
        requests.append(request)
        conditions.append(holds)

    for request, holds, answer in zip(
        requests, conditions, recommender.recommend(requests), strict=True
    ):
        history = weights[GRAPH.users.row(request.user)].copy() if request.user else 0 * weights[0]
        np.add.at(history, [GRAPH.items.row(i) for i in request.history if i in GRAPH.items], 1)
        scores = embedding.match(history[None] @ embedding.fold_in[0].vectors)[0]
        if embedding.neighbours:
            scores += history @ embedding.neighbours.matrix
        scores = scores if history.any() else GRAPH.popularity
        barred = hidden | set(request.exclude)
        qualifying = [
            row
            for row, item in enumerate(ITEMS)
            if item not in barred
            and (request.only is None or item in request.only)
            and (request.include_seen or not history[row])
            and holds(attributes[item])
        ]
        best = sorted(qualifying, key=lambda row: -scores[row])[: request.k]
        assert answer.items == [ITEMS[row] for row in best]
        np.testing.assert_allclose(answer.scores, scores[best], rtol=1e-4, atol=1e-3)


def test_an_mlp_is_served_with_its_measured_recall():
    rng = np.random.default_rng(0)
    mlp = Mlp(normal(rng, 8, 32), normal(rng, 8, 32), normal(rng, 32), normal(rng, 32), slope=0.1)
    embedding = Embedding(normal(rng, len(USERS), 8), normal(rng, len(ITEMS), 8), mlp=mlp)
    trained = indexed(GRAPH, embedding, [exact.Exact()], Run())
    answers = Recommender.of(trained).recommend([Request(u, include_seen=True) for u in USERS])
    hidden = (embedding.queries @ mlp.query_weights)[:, None] + embedding.keys @ mlp.key_weights
    hidden += mlp.hidden_bias
    scores = np.where(hidden > 0, hidden, 0.1 * hidden) @ mlp.output
    found = [
        len({ITEMS[row] for row in np.argsort(-own)[:10]} & set(answer.items)) / 10
        for own, answer in zip(scores, answers, strict=True)
    ]
    assert np.mean(found) >= 0.99
    assert trained.index.recall >= 0.99
    assert answers[0].scores[0] == pytest.approx(scores[0].max(), rel=1e-4)
