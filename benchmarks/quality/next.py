"""What comes next, and new items: `nearkin train` with a set's own flags, asked over gRPC.

    python benchmarks/quality/next.py DATA [SET]... [--ablate] [--set KEY=VALUE]... [--keep DIR]
        [--threads N]

DATA holds `SET/train.tsv` and `SET/test.tsv`. Nothing of a test is dropped: an item that the model
lacks is a miss. `--ablate` trains again without each signal, and without the ranker.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))
from measure import measure
from nearkin_proto import Client, messages
from nearkin_proto.v1.recommender_pb2 import RecommendRequest
from serving.load import nearkin_server

REPEATING = ["--order", "position", "--include-seen"]
SETS = {  # its folder, its flags, and the length of a list
    "beauty": ("beauty", ["--split", "last"], 10),
    "beauty-titled": ("beauty", ["--split", "last", "--items", "ITEMS"], 10),
    "diginetica": ("diginetica", REPEATING, 20),
    "tafeng": ("tafeng", REPEATING, 10),
    "ml-1m-ordered": ("ml-1m-ordered", ["--order", "position"], 10),
    "beauty-new": ("beauty-new", ["--items", "ITEMS"], 20),
    "beauty-new-timeless": ("beauty-new", ["--items", "ITEMS", "--time", "none"], 20),
    "beauty-upserted": ("beauty-new", ["--items", "OLD_ITEMS"], 20),
}
ABLATIONS = {
    "beauty": ["shared-users", "order", "trend"],
    "beauty-titled": ["text"],
    "diginetica": ["shared-users", "order", "repeats", "trend"],
    "tafeng": ["shared-users", "order", "baskets", "repeats", "trend"],
}


def read(path):
    return pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)


def cases_of(test, k, only):
    """Each request, with the items that it should name."""
    if "history" in test:
        pairs = zip(test.history, test.item, strict=True)
        return [(RecommendRequest(history=seen.split(), k=k), {item}) for seen, item in pairs]
    wanted = test.groupby("user").item.agg(set).items()
    return [(RecommendRequest(user=user, k=k, only=only), items) for user, items in wanted]


def figures(client, cases, k):
    """Recall, NDCG and MRR at k, times 100. With one item wanted, recall is the hit rate."""
    hits = np.zeros((len(cases), k), bool)
    sizes = np.array([len(items) for _, items in cases])
    for top in range(0, len(cases), 100):
        requests, wanted = zip(*cases[top : top + 100], strict=True)
        for place, reply in enumerate(client.recommend_batch(requests)):
            hits[top + place, : len(reply.items)] = [i.id in wanted[place] for i in reply.items]
    gains = 1 / np.log2(np.arange(2, k + 2))
    ndcg = hits @ gains / gains.cumsum()[np.minimum(sizes, k) - 1]
    mrr = hits.any(axis=1) / (hits.argmax(axis=1) + 1)
    return [100 * each.mean() for each in (hits.sum(axis=1) / sizes, ndcg, mrr)]


def upsert(client, items):
    for top in range(0, len(items), 1000):
        rows = items.iloc[top : top + 1000].to_dict("records")
        client.upsert_items(
            [messages.item(row.pop("item"), {k: v for k, v in row.items() if v}) for row in rows]
        )


def run(data, name, settings, store, threads):
    folder, flags, k = SETS[name]
    train = data / folder / "train.tsv"
    test = read(data / folder / "test.tsv")
    tables = {"ITEMS": data / "beauty/items.tsv", "OLD_ITEMS": store / "old.tsv"}
    only = []
    if folder == "beauty-new":
        only = sorted(set(test.item))
        items = read(tables["ITEMS"])
        store.mkdir(parents=True, exist_ok=True)
        items[~items.item.isin(only)].to_csv(tables["OLD_ITEMS"], sep="\t", index=False)
    options = [tables.get(flag, flag) for flag in flags] + [f"--set={one}" for one in settings]
    options += ["--threads", threads] if threads else []
    command = [sys.executable, "-m", "nearkin", "train", train, "--force", "--store", store]
    cost = measure([*command, *options])
    print(cost.stdout, file=sys.stderr)
    with nearkin_server(store) as server, Client(server.address) as client:
        if "OLD_ITEMS" in flags:
            upsert(client, items[items.item.isin(only)])
        cells = [f"{value:.2f}" for value in figures(client, cases_of(test, k, only), k)]
    cells += [f"{cost.cpu:.0f}", f"{cost.memory:.1f}"]
    print("|", " | ".join([name, " ".join(settings), str(k), *cells]), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    parser.add_argument("--ablate", action="store_true")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--keep", type=Path, help="A folder for the stores.")
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    print("| set | options | k | Recall | NDCG | MRR | CPU s | GiB |")
    for name in given.sets:
        ablations = [["ranker=false"], *([f"without={s}"] for s in ABLATIONS.get(name, ()))]
        for settings in ablations if given.ablate else [[]]:
            with TemporaryDirectory() as scratch:
                store = (given.keep or Path(scratch)) / name
                run(given.data, name, given.set + settings, store, given.threads)


if __name__ == "__main__":
    main()
