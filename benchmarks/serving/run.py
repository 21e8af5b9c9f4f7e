"""Server CPU per request, throughput and latency, beside a thread pool around implicit's ALS.

python benchmarks/serving/run.py STORE... [--factors N] [--seconds N] [--sessions FILE]
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import baseline
import numpy as np
import pandas as pd
from load import RECOMMEND, Server, Traffic, ask, asker, nearkin_server, started

import nearkin
from nearkin import Floats, Graph, Model

CALLERS, ROUNDS = (32, 1), 3
HEALTH = "/grpc.health.v1.Health/Check"
_CHECKED = 100  # replies of each round

Check = Callable[[Traffic], float]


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


def agreement_with(model: Model) -> Check:
    """A ranker scores its candidates alone, so its replies are held against Python's."""

    def agreement(traffic: Traffic) -> float:
        return np.mean(
            [
                [item.id for item in reply.items] == model.recommend(**asker(who)).items
                for who, reply in traffic.parsed(_CHECKED // 4)
            ]
        )

    return agreement


def compare(store: Path, factors: int, seconds: float, sessions: Sequence[tuple[str, ...]]) -> None:
    model = nearkin.load(store)
    graph, trained = model.trained.graph, model.trained
    size = sum(file.stat().st_size for file in store.glob("*/versions/1/**/*")) / 2**20
    print(
        f"\n{store.name}: {len(graph.items):,} items, {trained.score.match.keys.shape[1]} "
        f"dimensions, {model.manifest.index} index, {size:,.0f} MiB"
    )
    users = np.random.default_rng(0).permutation(graph.users.ids)[:30_000].tolist()
    check = agreement_with(model) if trained.ranker else recall_by(graph, trained.scores)
    with ExitStack() as stack:
        ours = stack.enter_context(nearkin_server(store))
        rivals = {
            "nearkin": (ours, RECOMMEND, sessions or users, check),
            "its health check": (ours, HEALTH, [""], None),
        }
        if factors:
            als = baseline.fitted(
                graph, factors, path := store.with_name(f"{store.name}-{factors}.npz")
            )
            peer = stack.enter_context(started(baseline.__file__, store, path))
            check = recall_by(graph, lambda rows: als.user_factors[rows] @ als.item_factors.T)
            rivals[f"implicit, {factors} factors"] = peer, RECOMMEND, users, check
        rounds = defaultdict(list)
        for turn in range(ROUNDS):  # in turns, so that all meet the same neighbours
            for callers in CALLERS:
                for name, (server, path, askers, check) in rivals.items():
                    own = askers[turn * len(askers) // ROUNDS :]
                    rounds[callers, name].append(
                        measure(server, path, own, callers, seconds, check)
                    )
    print("| callers | server | CPU ms | nearkin's share | a second | p50 ms | p99 ms | right |")
    for (callers, name), measured in rounds.items():
        cpu, rate, median, worst, _ = np.median(measured, axis=0)
        share = np.median(np.array(rounds[callers, "nearkin"])[:, 0] / np.array(measured)[:, 0])
        print(
            f"| {callers} | {name} | {cpu:.2f} | {share:.3f} | {rate:,.0f} | {median:.1f} | "
            f"{worst:.1f} | {np.mean(measured, axis=0)[-1]:.3f} |"
        )


def measure(
    server: Server, path: str, askers: Sequence, callers: int, seconds: float, check: Check | None
) -> tuple[float, ...]:
    ask(server, askers[::-1], callers, 0.2, path)
    before, traffic = server.cpu(), ask(server, askers, callers, seconds, path)
    cpu, count = server.cpu() - before, len(traffic.replies)
    assert not traffic.failures, traffic.failures
    assert not check or all(len(reply.items) == 10 for _, reply in traffic.parsed())
    latencies = traffic.percentile(50), traffic.percentile(99)
    return 1000 * cpu / count, count / traffic.seconds, *latencies, check(traffic) if check else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stores", type=Path, nargs="+", help="made by prepare.py")
    parser.add_argument("--factors", type=int, default=0, help="of the baseline; 0 for none")
    parser.add_argument("--seconds", type=float, default=2.0, help="of each round")
    parser.add_argument("--sessions", type=Path, help="a table whose `history` is sent, no user")
    given, sessions = parser.parse_args(), []
    if given.sessions:
        histories = pd.read_csv(given.sessions, sep="\t", dtype=str).history
        sessions = [tuple(history.split()) for history in histories.sample(frac=1, random_state=0)]
    for store in given.stores:
        compare(store, given.factors, given.seconds, sessions)
