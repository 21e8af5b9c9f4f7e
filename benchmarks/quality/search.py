"""Search on real shoppers' queries, beside bm25s.

    python benchmarks/quality/search.py DATA WORK [FLAG]...

DATA holds `items.tsv`, `queries.tsv` and `labels.tsv`, with grades from 1 to 3. nearkin trains on
the items and a log of random events, with the flags, such as `--text-encoder NAME`. A second run
with the same WORK encodes nothing again. Each engine searches the whole catalogue, with no user,
for 2,000 random queries that have a grade above 1. An item's gain is its grade less 1, or 0.
nearkin's constants were chosen on the other queries.
"""

import sys
from pathlib import Path

import bm25s
import numpy as np
import pandas as pd
import Stemmer

sys.path.insert(0, str(Path(__file__).parents[1]))
import nearkin
from measure import measure

QUERIES = 2000
K = 10
DISCOUNTS = 1 / np.log2(np.arange(2, K + 2))


def read(path):
    return pd.read_csv(path, sep="\t", dtype={"item": str}, keep_default_na=False)


def write_random_log(items, path, rng):
    events = 2 * len(items)
    log = {"user": rng.integers(events // 10, size=events), "item": rng.choice(items.item, events)}
    pd.DataFrame(log).to_csv(path, index=False)


def bm25s_lists(items, texts, stemmer):
    def tokens(some):
        return bm25s.tokenize(list(some), stemmer=stemmer, show_progress=False)

    peer = bm25s.BM25()
    peer.index(tokens(items.title), show_progress=False)
    rows, scores = peer.retrieve(tokens(texts), k=K, show_progress=False)
    ids = items.item.to_numpy()
    return [ids[own[found > 0]].tolist() for own, found in zip(rows, scores, strict=True)]


def ndcg(listed, gains):
    found = [gains.get(item, 0) for item in listed]
    best = sorted(gains.values(), reverse=True)[:K]
    return np.dot(found, DISCOUNTS[: len(found)]) / np.dot(best, DISCOUNTS[: len(best)])


def report(name, lists, gains):
    quality = np.mean(list(map(ndcg, lists, gains)))
    empty = np.mean([not listed for listed in lists])
    print(f"{name}: NDCG@10 {100 * quality:.1f}, {empty:.1%} of the lists empty", flush=True)


def main(data, work, *flags):
    data = Path(data)
    work = Path(work)
    work.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    items = read(data / "items.tsv")
    labels = read(data / "labels.tsv")
    chosen = rng.permutation(np.unique(labels["query"][labels.label > 1]))[:QUERIES]
    texts = read(data / "queries.tsv").set_index("query").text[chosen]
    graded = map(labels.groupby("query").get_group, chosen)
    gains = [dict(zip(own.item, own.label - 1, strict=True)) for own in graded]

    write_random_log(items, work / "log.csv", rng)
    train = [sys.executable, "-m", "nearkin", "train", work / "log.csv", "--method", "popular"]
    cost = measure([*train, "--items", data / "items.tsv", "--store", work / "store", *flags])
    print(f"Training: {cost.cpu:.0f} CPU s", flush=True)
    model = nearkin.load(work / "store")
    report("nearkin", [model.recommend(query=text, k=K).items for text in texts], gains)
    report("bm25s", bm25s_lists(items, texts, None), gains)
    report("bm25s with stems", bm25s_lists(items, texts, Stemmer.Stemmer("english")), gains)


if __name__ == "__main__":
    main(*sys.argv[1:])
