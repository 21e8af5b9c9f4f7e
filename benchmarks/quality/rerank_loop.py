"""The loop of serving, recording and retraining, with users who click by taste and by position.

    python benchmarks/quality/rerank_loop.py [--seed N] [--lists N] [--pull X] [-- TRAIN_FLAG...]

A made-up search engine orders 20 items by a noisy guess at their quality. A user's true liking adds
their taste and today's price. They choose in proportion to that liking, over the rank to the power
`--pull`. The figure is NDCG@20 against the true likings, on fixed lists that are never clicked.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

sys.path.insert(0, str(Path(__file__).parents[1]))
from nearkin_proto import Client, messages
from nearkin_proto.v1 import recommender_pb2 as pb
from serving.load import nearkin_server

USERS = 500
ITEMS = 300
TASTES = 6
LENGTH = 20
EARLIER_EVENTS = 10  # of each user, before any list
ROUNDS = 3
PROBES = 1000
LISTS_AT_ONCE = 100
DISCOUNTS = 1 / np.log2(np.arange(LENGTH) + 2)


class Search(NamedTuple):
    user: int
    items: np.ndarray  # in the engine's order
    prices: np.ndarray
    likings: np.ndarray


class Shop:
    def __init__(self, rng):
        self.rng = rng
        tastes = rng.normal(size=(USERS, TASTES)) @ rng.normal(size=(TASTES, ITEMS))
        self.quality = 0.6 * rng.normal(size=ITEMS)
        self.utility = 1.2 * tastes / np.sqrt(TASTES) + self.quality

    def earlier_log(self):
        rows = []
        for user, utility in enumerate(self.utility):
            for item in self.rng.choice(ITEMS, EARLIER_EVENTS, replace=False, p=softmax(utility)):
                rows.append((f"u{user}", f"i{item}", int(time.time() - self.rng.uniform(1e5, 3e6))))
        return pd.DataFrame(rows, columns=["user", "item", "time"])

    def search(self):
        user = self.rng.integers(USERS)
        items = self.rng.choice(ITEMS, LENGTH, replace=False)
        items = items[np.argsort(-self.quality[items] - self.rng.normal(size=LENGTH))]
        dearness = 0.4 * self.rng.normal(size=LENGTH)
        likings = np.exp(self.utility[user, items] - 1.5 * dearness)
        return Search(user, items, 50 * np.exp(dearness), likings)


def served(client, searches):
    """For each search, its reply and the positions of its items in the order returned."""
    requests = []
    for search in searches:
        pairs = zip(search.items, search.prices, strict=True)
        candidates = [messages.candidate(f"i{item}", {"price": price}) for item, price in pairs]
        requests.append(pb.RecommendRequest(user=f"u{search.user}", candidates=candidates))
    for search, reply in zip(searches, client.recommend_batch(requests), strict=True):
        positions = {f"i{item}": position for position, item in enumerate(search.items)}
        yield search, reply, [positions[item.id] for item in reply.items]


def ndcg(likings):
    return 100 * (likings @ DISCOUNTS) / (np.sort(likings)[::-1] @ DISCOUNTS)


def true_quality(client, probes):
    return np.array([ndcg(search.likings[order]) for search, _, order in served(client, probes)])


def serve_and_record(client, shop, lists, pull):
    attention = np.arange(1.0, LENGTH + 1) ** -pull
    for _ in range(lists // LISTS_AT_ONCE):
        events = []
        for search, reply, order in served(client, [shop.search() for _ in range(LISTS_AT_ONCE)]):
            odds = search.likings[order] * attention
            item = reply.items[shop.rng.choice(LENGTH, p=odds / odds.sum())].id
            events.append(messages.event(f"u{search.user}", item, request_id=reply.request_id))
        client.record_events(events)


def train(client, folder, flags):
    """Whether the gate passed it. The server has then taken it up."""
    command = [sys.executable, "-m", "nearkin", "train", folder / "log.csv", *flags]
    done = subprocess.run([*command, "--store", folder / "store"], stdout=sys.stderr)
    if client is not None and not done.returncode:
        while client.recommend().version != client.list_models()[0].live:
            time.sleep(0.2)
    return not done.returncode


def run(given, flags, folder):
    shop = Shop(np.random.default_rng(given.seed))
    probes = [shop.search() for _ in range(PROBES)]
    shop.earlier_log().to_csv(folder / "log.csv", index=False)
    before = np.array([ndcg(search.likings) for search in probes])
    print(f"| order | true NDCG@20 | gain |\n| the engine's | {before.mean():.1f} | |")
    train(None, folder, flags)
    with nearkin_server(folder / "store") as server, Client(server.address) as client:
        for number in range(ROUNDS + 1):
            name = f"round {number}" if number else "before any list"
            if number:
                serve_and_record(client, shop, given.lists, given.pull)
                if not train(client, folder, flags):
                    name += ", refused by the gate"
            now = true_quality(client, probes)
            gain = pd.Series(now - before)
            print(
                f"| {name} | {now.mean():.1f} | {gain.mean():.1f} ± {gain.sem():.1f} |", flush=True
            )
            before = now


def main():
    own, _, flags = " ".join(["", *sys.argv[1:]]).partition(" -- ")
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--lists", type=int, default=2000, help="In each round.")
    parser.add_argument("--pull", type=float, default=1.0)
    given = parser.parse_args(own.split())
    with TemporaryDirectory() as scratch:
        run(given, flags.split(), Path(scratch))


if __name__ == "__main__":
    main()
