"""What re-ranking 100 candidates costs a server, logging included, beside a plain request.

    python benchmarks/serving/rerank.py STORE [--requests N] [--callers N]

The store's log gains the lists, so give it a copy. Each candidate has a price. The two kinds of
request take turns, for the same trained users, and the figure is the server's CPU time.
"""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
import nearkin
from nearkin_proto import messages
from nearkin_proto.v1 import recommender_pb2 as pb
from serving.load import RECOMMEND, nearkin_server

CANDIDATES = 100
TURNS = 4
SECONDS_TO_LOG = 0.6


def bodies(graph, count, unknown):
    """Plain requests if `unknown` is None. Otherwise so many of the candidates are unknown."""
    rng = np.random.default_rng(0)
    for user in rng.integers(len(graph.users), size=count):
        request = pb.RecommendRequest(user=graph.users[user])
        if unknown is not None:
            rows = rng.choice(len(graph.items), CANDIDATES - unknown, replace=False)
            items = [*(graph.items[row] for row in rows), *(f"new{n}" for n in range(unknown))]
            for item in rng.permutation(items):
                price = round(rng.uniform(20, 200), 2)
                request.candidates.append(messages.candidate(item, {"price": price}))
        yield request.SerializeToString()


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--requests", type=int, default=500, help="Of each kind, in each turn.")
    parser.add_argument("--callers", type=int, default=1)
    given = parser.parse_args()
    graph = nearkin.load(given.store).trained.graph
    unknown = {"plain": None, "100 candidates": 0, "100 candidates, half unknown": 50}
    kinds = {name: list(bodies(graph, given.requests, count)) for name, count in unknown.items()}
    seconds = dict.fromkeys(kinds, 0.0)
    with (
        nearkin_server(given.store) as server,
        grpc.insecure_channel(server.address) as channel,
        ThreadPoolExecutor(given.callers) as callers,
    ):
        recommend = channel.unary_unary(RECOMMEND)
        for own in kinds.values():
            list(callers.map(recommend, own[:20]))
        time.sleep(SECONDS_TO_LOG)
        for _ in range(TURNS):
            for name, own in kinds.items():
                start = server.cpu()
                list(callers.map(recommend, own))
                time.sleep(SECONDS_TO_LOG)
                seconds[name] += server.cpu() - start
    print("| request | CPU-ms | plain requests |")
    for name, spent in seconds.items():
        milliseconds = 1000 * spent / (TURNS * given.requests)
        print(f"| {name} | {milliseconds:.2f} | {spent / seconds['plain']:.2f} |")


if __name__ == "__main__":
    main()
