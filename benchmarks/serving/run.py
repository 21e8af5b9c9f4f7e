"""Server CPU per request, throughput and latency, beside a thread pool around implicit.

python benchmarks/serving/run.py STORE... [--seconds N]
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from load import Server, Traffic, ask, nearkin_server, started

import nearkin
from nearkin import Floats, Graph

CALLERS = 64, 1
_CHECKED = 100


def recall(traffic: Traffic, graph: Graph, score: Callable[[np.ndarray], Floats]) -> float:
    """The share of some replies' items that are in the top 10 when every item is scored."""
    assert not traffic.failures, traffic.failures
    assert all(len(reply.items) == 10 for _, reply in traffic.parsed())
    hits = []
    for user, reply in traffic.parsed(_CHECKED):
        rows = np.array([graph.users.row(user)])
        scores = score(rows)[0]
        scores[graph.matrix[rows].indices] = -np.inf
        tenth = np.partition(scores, -10)[-10]
        got = scores[[graph.items.row(item.id) for item in reply.items]]
        hits.append(np.mean(got >= tenth - 1e-5 * abs(tenth)))
    return float(np.mean(hits))


def compare(store: Path, seconds: float) -> None:
    servable = nearkin.load(store).servable
    graph, match = servable.graph, servable.score.match
    users = np.random.default_rng(0).permutation(list(graph.users))[:30_000].tolist()
    print(
        f"\n{store.name}: {len(graph.items):,} items, {match.keys.shape[1]} dimensions, "
        f"{servable.retrieval.index.name} index\n"
        "| server | callers | CPU ms | times less | per second | p50 ms | p99 ms | recall@10 |"
    )
    baseline_cpu = {}

    def report(name: str, server: Server, score: Callable[[np.ndarray], Floats]) -> None:
        ask(server, users[::-1], 8, 0.5)
        for callers in CALLERS:
            before = server.cpu()
            traffic = ask(server, users, callers, seconds if callers > 1 else seconds / 2)
            count = len(traffic.replies)
            cpu = 1000 * (server.cpu() - before) / count
            print(
                f"| {name} | {callers} | {cpu:.2f} | "
                f"{baseline_cpu.setdefault(callers, cpu) / cpu:.1f} | "
                f"{count / traffic.seconds:,.0f} | {traffic.percentile(50):.1f} | "
                f"{traffic.percentile(99):.1f} | {recall(traffic, graph, score):.3f} |",
                flush=True,
            )

    with started(Path(__file__).with_name("baseline.py"), store, "default") as server:
        report("implicit", server, lambda rows: match.queries[rows] @ match.keys.T)
    with nearkin_server(store) as server:
        report("nearkin", server, servable.scores)
        before = server.cpu()
        idle = ask(server, users, CALLERS[0], seconds / 2, "/grpc.health.v1.Health/Check")
        print(
            f"A health check takes {1000 * (server.cpu() - before) / len(idle.replies):.2f} CPU ms."
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stores", type=Path, nargs="+", help="made by prepare.py")
    parser.add_argument("--seconds", type=float, default=5.0)
    arguments = parser.parse_args()
    for store in arguments.stores:
        compare(store, arguments.seconds)
