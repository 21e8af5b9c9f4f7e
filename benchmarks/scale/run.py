"""`nearkin train` with no option on planted logs, and beside implicit's ALS.

    python benchmarks/scale/run.py WORK [MILLIONS]... [--peer] [--ranks N...] [--items N]

WORK keeps the logs and the stores. Each test is NDCG@20 on ten draws for each of 3,000 users.
`a new visit` draws a visit's first item, which in these logs is what follows a user's last event.
`after a click` sends a new visit's first item as `history`, and draws what follows it.
`as if it went on` draws what would have continued the user's last visit, which has ended.
`in taste` is the share of a top 20 that has one of its user's two tastes, and 4% by chance.
Of several ranks, the memory is the largest one's.
"""

import argparse
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from planted import TASTES, Planted

import nearkin
from nearkin.query.request import Request

sys.path.insert(0, str(Path(__file__).parents[1]))
from measure import measure, score_lists

_USERS = 3000
_PICKS = 10
# The best of six settings, on the test at a million events.
_PEER = "alpha=40", "regularization=1000"


def compare(work: Path, millions: float, peer: bool, sizes: list[int], items: int | None) -> None:
    planted = Planted(int(millions * 1e6), items=items)
    label = f"{millions:g}"
    label += f"-{items}" if items else ""
    log = work / f"planted-{label}.parquet"
    if not log.exists():
        planted.write(log)
    rng = np.random.default_rng(0)
    drawn = rng.choice(len(planted.tastes), _USERS, replace=False)
    seen = pd.read_parquet(log, filters=[("user", "in", drawn)])
    lasts = seen.sort_values("time").groupby("user").item.last()
    seen = seen[["user", "item"]]
    users = lasts.index.to_numpy()

    def ndcg_after(last, *, is_same_visit=True):
        user = users.repeat(_PICKS)
        if is_same_visit:
            items = planted.next(user, last.repeat(_PICKS), rng)
        else:
            items = planted.picks(user, rng)
        test = pd.DataFrame({"user": user, "item": items})
        own = pd.DataFrame({"user": users, "item": last})
        known = pd.concat([seen, own, test.assign(user=-1)]).drop_duplicates()  # to drop no item
        lists = {"user": users.repeat(20), "rank": np.tile(np.arange(1, 21), len(users))}
        return lambda top: score_lists(
            pd.DataFrame(lists | {"item": top.ravel()}), known, test.drop_duplicates()
        )["ndcg@20"]

    ndcg = ndcg_after(lasts.to_numpy())
    clicks = planted.picks(users, rng)
    ndcg_clicked = ndcg_after(clicks)
    ndcg_new_visit = ndcg_after(lasts.to_numpy(), is_same_visit=False)

    def report(name, cost, top, clicked, note):
        in_taste = (top[:, :, None] % TASTES == planted.tastes[users, None]).any(axis=2).mean()
        print(
            f"| {millions:g} | {name} | {cost.wall:.0f} | {cost.cpu:.0f} | {cost.memory:.2f} | "
            f"{ndcg_new_visit(top):.2f} | {ndcg_clicked(clicked):.2f} | {ndcg(top):.2f} | "
            f"{in_taste:.0%} | {note} |",
            flush=True,
        )

    for ranks in sizes:
        store = work / f"store-{label}-{ranks}"
        launcher = [sys.executable]
        if ranks > 1:
            os.environ["GLOO_SOCKET_IFNAME"] = "lo"
            launcher += ["-m", "torch.distributed.run", "--master-addr=127.0.0.1"]
            launcher += [f"--nproc-per-node={ranks}"]
        shutil.rmtree(store, ignore_errors=True)
        cost = measure([*launcher, "-m", "nearkin", "train", log, "--store", store])
        model = nearkin.load(store)
        asked = [Request(str(user), 20) for user in users]
        asked += [Request(str(u), 20, history=[str(i)]) for u, i in zip(users, clicks, strict=True)]
        tops = np.array([answer.items for answer in model.recommender.recommend(asked)], int)
        size = sum(path.stat().st_size for path in store.rglob("*")) / 2**30
        note = f"{model.trained.score.match.keys.shape[1]} dimensions, {size:.1f} GiB stored"
        name = "nearkin" + f", {ranks} ranks" * (ranks > 1)
        report(name, cost, *np.split(tops, 2), note)
    if peer:
        asked = work / "users.npy"
        np.save(asked, users)
        program = Path(__file__).with_name("peer.py")
        lists = work / "lists.npy"
        cost = measure([sys.executable, program, log, asked, lists, *_PEER])
        report("implicit ALS", cost, np.load(lists), np.load(lists), " ".join(_PEER))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("millions", type=float, nargs="*", default=[1, 10, 100])
    parser.add_argument("--peer", action="store_true")
    parser.add_argument("--ranks", type=int, nargs="+", default=[1])
    parser.add_argument("--items", type=int)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    print(
        "| million events | method | seconds | CPU s | GiB | a new visit | after a click | "
        "as if it went on | in taste | |"
    )
    for millions in arguments.millions:
        compare(arguments.work, millions, arguments.peer, arguments.ranks, arguments.items)
