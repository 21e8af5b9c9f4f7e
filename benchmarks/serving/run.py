"""Server CPU per list, throughput and latency, beside a health check and beside implicit's ALS.

    python benchmarks/serving/run.py STORE... [--factors N] [--sessions FILE] [--values A B C]

`--values` are three of the attribute `category`. The first is a filter, and all three are boosts.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from load import (
    HEALTH,
    RECOMMEND,
    TOP_10,
    Server,
    Traffic,
    Who,
    ask,
    asker,
    nearkin_server,
    started,
)

import nearkin
from nearkin import Floats, Graph, Model, Run
from nearkin.trained.vector_index import VectorIndex
from nearkin_plugins.indexes.exact import Exact
from nearkin_proto import messages
from nearkin_proto.v1 import recommender_pb2 as pb

CALLERS = 32, 1
ROUNDS = 5
PLAIN = "a top 10"
_CHECKED = 60  # replies of each round
_FACTORS = 2, 1.5, 0.5  # of the boosts

Check = Callable[[Traffic], float]


class Rival(NamedTuple):
    server: Server
    askers: Sequence[Who]
    check: Check
    path: str = RECOMMEND
    like: pb.RecommendRequest = TOP_10


def recall_by(graph: Graph, score: Callable[[np.ndarray], Floats]) -> Check:
    """The share of some replies' items that are in the top 10 when every item is scored."""

    def recall(traffic: Traffic) -> float:
        users, replies = zip(*traffic.parsed(_CHECKED), strict=True)
        rows = np.array([graph.users.row(user) for user in users])
        scores = score(rows)
        scores[graph.matrix[rows].nonzero()] = -np.inf
        tenth = np.array([np.partition(own, -10)[[-10]] for own in scores])
        got = np.array([[graph.items.row(item.id) for item in reply.items] for reply in replies])
        return np.mean(np.take_along_axis(scores, got, 1) >= tenth - 1e-5 * abs(tenth))

    return recall


def with_exact_search(model: Model) -> Model:
    """A ranker scores only its candidates, so its lists are held against those of this model."""
    keys, bias = model.trained.score.match.vectors(slice(None))
    vectors = keys if bias is None else np.column_stack([keys, bias])
    index = VectorIndex(Exact(), Exact().build(vectors, Run()))
    return replace(model, trained=replace(model.trained, index=index))


def recall_of(model: Model, k: int = 10, **request: object) -> Check:
    """The share of the model's own lists that some replies have."""

    def recall(traffic: Traffic) -> float:
        shares = []
        for who, reply in traffic.parsed(_CHECKED):
            expected = model.recommend(**asker(who), k=k, **request).items
            shares.append(len({item.id for item in reply.items} & set(expected)) / k)
        return np.mean(shares)

    return recall


def variants(plain: Rival, exact: Model, values: Sequence[str]) -> dict[str, Rival]:
    filters = [nearkin.Equal("category", value) for value in values]
    boosts = list(zip(filters, _FACTORS, strict=True))
    filtered = pb.RecommendRequest(k=10, filter=messages.equal("category", values[0]))
    heavy = pb.RecommendRequest(k=100, diversity=0.3)
    for value, factor in zip(values, _FACTORS, strict=True):
        heavy.boosts.add(filter=messages.equal("category", value), factor=factor)
    return {
        "with a filter": plain._replace(like=filtered, check=recall_of(exact, filter=filters[0])),
        "100 items, three boosts, diversity": plain._replace(
            like=heavy, check=recall_of(exact, 100, boosts=boosts, diversity=0.3)
        ),
    }


def around_implicit(stack: ExitStack, store: Path, graph: Graph, factors: int) -> tuple:
    """The baseline's server, and the check of its replies."""
    import baseline

    path = store.with_name(f"{store.name}-{factors}.npz")
    als = baseline.fitted(graph, factors, path)
    server = stack.enter_context(started(baseline.__file__, store, path))
    return server, recall_by(graph, lambda rows: als.user_factors[rows] @ als.item_factors.T)


def compare(store: Path, given: argparse.Namespace) -> None:
    model = nearkin.load(store)
    trained = model.trained
    graph = trained.graph
    print(
        f"\n{store.name}: {len(graph.items):,} items, {trained.score.match.keys.shape[1]} "
        f"dimensions, {model.manifest.index} index"
    )
    users = np.random.default_rng(0).permutation(graph.users.ids)[:30_000].tolist()
    exact = with_exact_search(model) if trained.ranker or given.values else model
    check = recall_of(exact) if trained.ranker else recall_by(graph, trained.scores)
    with ExitStack() as stack:
        ours = stack.enter_context(nearkin_server(store))
        plain = Rival(ours, sessions_in(given.sessions) if given.sessions else users, check)
        health = Rival(ours, [""], lambda _: 1, HEALTH, pb.RecommendRequest())
        rivals = {PLAIN: plain, "a health check": health}
        if given.values:
            rivals |= variants(plain, exact, given.values)
        if given.factors:
            peer, check = around_implicit(stack, store, graph, given.factors)
            rivals[f"implicit, {given.factors} factors"] = Rival(peer, users, check)
        rounds = defaultdict(list)
        for turn in range(ROUNDS):  # in turns, so that all meet the same neighbours
            for callers in CALLERS:
                for name, rival in rivals.items():
                    rounds[callers, name].append(measure(rival, turn, callers, given.seconds))
    report(rounds)


def measure(rival: Rival, turn: int, callers: int, seconds: float) -> tuple[float, ...]:
    server, askers, check, path, like = rival
    askers = askers[turn * len(askers) // ROUNDS :]
    ask(server, askers[::-1], callers, 0.1, path, like)
    before = server.cpu()
    traffic = ask(server, askers, callers, seconds, path, like)
    cpu = server.cpu() - before
    count = len(traffic.replies)
    assert not traffic.failures, traffic.failures
    assert path == HEALTH or all(len(reply.items) == like.k for _, reply in traffic.parsed())
    latencies = traffic.percentile(50), traffic.percentile(99)
    return 1000 * cpu / count, count / traffic.seconds, *latencies, check(traffic)


def report(rounds: dict[tuple[int, str], list[tuple[float, ...]]]) -> None:
    costs = "CPU ms | in top 10s | a top 10 in these"
    print(f"| callers | call | {costs} | a second | p50 ms | p99 ms | recall |")
    for (callers, name), measured in rounds.items():
        cpu, rate, median, worst, _ = np.median(measured, axis=0)
        ratio = np.median(np.array(measured)[:, 0] / np.array(rounds[callers, PLAIN])[:, 0])
        print(
            f"| {callers} | {name} | {cpu:.2f} | {ratio:.2f} | {1 / ratio:.2f} | {rate:,.0f} | "
            f"{median:.1f} | {worst:.1f} | {np.mean(measured, axis=0)[-1]:.3f} |"
        )


def sessions_in(table: Path) -> list[tuple[str, ...]]:
    histories = pd.read_csv(table, sep="\t", dtype=str).history
    return [tuple(history.split()) for history in histories.sample(frac=1, random_state=0)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("stores", type=Path, nargs="+", help="made by prepare.py")
    parser.add_argument("--factors", type=int, default=0, help="of the baseline; 0 for none")
    parser.add_argument("--seconds", type=float, default=1.0, help="of each round")
    parser.add_argument("--sessions", type=Path, help="a table whose `history` is sent, no user")
    parser.add_argument("--values", nargs=3)
    arguments = parser.parse_args()
    for one in arguments.stores:
        compare(one, arguments)
