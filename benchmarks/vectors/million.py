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
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa

import nearkin
from nearkin.export.lists import write_recommendations
from nearkin.plugin.registry import Registry
from nearkin.plugin.run import quiet
from nearkin.query.request import Request
from nearkin.store.store import Store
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
    for call, subjects in ("similar_users", users), ("audience", items):
        exact = np.array([getattr(everyone, call)(subject, K).scores for subject in subjects])
        found = np.array([getattr(model, call)(subject, K).scores for subject in subjects])
        print(
            f"{call} finds {np.mean(found >= exact[:, -1:]):.1%} of the exact top {K}, and "
            f"{found.mean() / exact.mean():.2%} of their mean score"
        )


def report_costs(title, asked, cpu, users, items):
    """`asked` is a model or a client, and `cpu` gives the seconds that its process has used."""
    calls = {
        "Recommend, 10": (asked.recommend, users),
        f"SimilarUsers, {K}": (lambda user: asked.similar_users(user, K), users),
        f"Audience, {K}": (lambda item: asked.audience(item, K), items),
    }
    print(f"{title}:")
    plain = None
    for name, (call, subjects) in calls.items():
        call(subjects[0])
        start = cpu()
        for subject in subjects:
            call(subject)
        cost = 1000 * (cpu() - start) / len(subjects)
        plain = plain or cost
        print(f"  {name}: {cost:.2f} ms, or {cost / plain:.1f} plain requests", flush=True)


def requests(work):
    rng = np.random.default_rng(1)
    users = rng.integers(USERS, size=CALLS).astype(str).tolist()
    items = rng.integers(ITEMS, size=CALLS).astype(str).tolist()
    model = prepared(work)
    report_recall(model, users[:30], items[:30])
    report_costs("In Python", model, time.process_time, users, items)
    with TemporaryDirectory(dir=work) as scratch:
        stored = Store(scratch).model()  # a copy, so that the events do not stay
        stored.promote(stored.add(model, Registry()))
        with nearkin_server(Path(scratch)) as server, Client(server.address) as client:
            report_costs("In a server", client, server.cpu, users, items)
            start = server.cpu()
            client.get_vectors(users=users * 20, items=items * 20)
            print(f"GetVectors of {40 * CALLS:,}: {server.cpu() - start:.2f} s")
            client.record_events(event(str(user), str(user)) for user in range(10_000))
            report_costs("After events of 10,000 users", client, server.cpu, users, items)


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
