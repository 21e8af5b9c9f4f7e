"""What lookalikes, audiences and `--max-per-item` cost with a million users.

    python benchmarks/vectors/million.py WORK requests
    python benchmarks/vectors/million.py WORK mailing [USERS]

The model is `als` on a made-up log, and is trained into WORK once. Without a ranker, its plain
request is the cheapest there is. Costs are CPU time. A mailing is for the first so many users.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

import nearkin
from nearkin.export.lists import write_recommendations
from nearkin.plugin.run import quiet
from nearkin.query.request import Request
from nearkin_proto import Client
from nearkin_proto.messages import event

sys.path.append(str(Path(__file__).parents[1] / "serving"))
from load import nearkin_server

USERS = 1_000_000
ITEMS = 20_000
TASTES = 200
CALLS = 500
K = 100


def made_up_log():
    """Each user mixes two tastes. A few users take much, and a few items are taken often."""
    rng = np.random.default_rng(0)
    user = np.arange(USERS).repeat(2 + rng.geometric(0.35, USERS))
    own = rng.integers(TASTES, size=(USERS, 2))
    taste = own[user, (rng.random(len(user)) < 0.3).astype(int)]
    item = (rng.random(len(user)) ** 3 * (ITEMS // TASTES)).astype(int) * TASTES + taste
    return pa.table({"user": user, "item": item})


def prepared(work):
    if not (work / "default").exists():
        options = {"dim": 64, "epochs": 1, "confidence": 40, "regularisation": 1}
        nearkin.save(nearkin.train(made_up_log(), "als", **options), work)
    return nearkin.load(work)


def report_recall(model, users, items):
    everyone = replace(model, trained=replace(model.trained, user_index=None))
    for name, ask, subjects in (
        ("SimilarUsers", "similar_users", users),
        ("Audience", "audience", items),
    ):
        shares = []
        for subject in subjects:
            bar = getattr(everyone, ask)(subject, K).scores[-1]
            shares.append(np.mean(np.array(getattr(model, ask)(subject, K).scores) >= bar))
        print(f"{name} finds {np.mean(shares):.1%} of the exact top {K}")


def report_costs(server, calls):
    plain = None
    for name, (call, subjects) in calls.items():
        call(subjects[0])
        start = server.cpu()
        for subject in subjects:
            call(subject)
        cost = 1000 * (server.cpu() - start) / len(subjects)
        plain = plain or cost
        print(f"  {name}: {cost:.2f} ms, or {cost / plain:.1f} plain requests", flush=True)


def requests(work):
    rng = np.random.default_rng(1)
    users = rng.integers(USERS, size=CALLS).astype(str).tolist()
    items = rng.integers(ITEMS, size=CALLS).astype(str).tolist()
    report_recall(prepared(work), users[:30], items[:30])
    log = work / "benchmark.sqlite"
    for file in work.glob(f"{log.name}*"):
        file.unlink()
    with (
        nearkin_server(work, "--events", f"sqlite:///{log}") as server,
        Client(server.address) as client,
    ):
        calls = {
            "Recommend, 10": (client.recommend, users),
            f"SimilarUsers, {K}": (lambda user: client.similar_users(user, K), users),
            f"Audience, {K}": (lambda item: client.audience(item, K), items),
        }
        print("As trained:")
        report_costs(server, calls)
        print("After 10,000 users have recorded an event:")
        client.record_events(event(str(user), str(user)) for user in range(10_000))
        report_costs(server, calls)
        start = server.cpu()
        client.get_vectors(
            users=[str(USERS - 1 - user) for user in range(10_000)], items=items * 20
        )
        print(f"GetVectors of 20,000: {server.cpu() - start:.2f} s")


def mailing(work, count):
    recommender = prepared(work).recommender
    users = recommender.state.user_ids()[:count]
    path = work / "lists.parquet"
    request = Request()
    recommender.recommend_each(users[:100], request)
    least = count * request.k / ITEMS
    plain = None
    for most in None, int(20 * least), int(2 * least):
        start = time.process_time()
        write_recommendations(path, recommender, users, request, quiet, 1, max_per_item=most)
        cost = time.process_time() - start
        plain = plain or cost
        lists = pd.read_parquet(path)
        print(
            f"--max-per-item {most}: {cost:.1f} s, or {cost / plain:.2f} times plain; "
            f"{len(lists):,} rows, {lists.item.value_counts().max():,} of the commonest item, "
            f"mean score {lists.score.mean():.4f}",
            flush=True,
        )


if __name__ == "__main__":
    if sys.argv[2] == "requests":
        requests(Path(sys.argv[1]))
    else:
        mailing(Path(sys.argv[1]), int(sys.argv[3]) if len(sys.argv) > 3 else USERS)
