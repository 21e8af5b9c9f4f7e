"""A grocer's vectors: whether they last, whether they find their items, and audiences.

    python benchmarks/vectors/run.py [WORK]

Version 1 is a default model of the 26 weeks of `benchmarks/shelves/grocer.py`. Version 2 is a
default retraining on those weeks moved on by a day, and version 3 is the same with `--retune`.
Versions in WORK are used again.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import nearkin

sys.path.append(str(Path(__file__).parents[1] / "shelves"))
import grocer

OFTEN = 20  # events
NEAREST = 10
AUDIENCE = 80
PRODUCTS = 100
SAMPLE = 1000  # items


def trained(work, version, log, *flags):
    store = work / "store"
    if not (store / "default" / "versions" / str(version)).exists():
        path = work / "orders.parquet"
        log.to_parquet(path)
        train = "train", path, "--store", store, "--include-seen", *flags
        subprocess.run([sys.executable, "-m", "nearkin", *map(str, train)], check=True)
    return nearkin.load(store, version=version)


def frequent(log):
    counts = log.item.value_counts()
    return counts.index[counts >= OFTEN]


def directions(model, items):
    _, vectors, _ = model.recommender.item_vectors(list(items))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def nearest(vectors, rows):
    cosines = vectors[rows] @ vectors.T
    cosines[np.arange(len(rows)), rows] = -1
    return np.argpartition(-cosines, NEAREST)[:, :NEAREST]


def share_kept(before, after):
    kept = [len(set(old) & set(new)) for old, new in zip(before, after, strict=True)]
    return np.mean(kept) / NEAREST


def report_lasting(name, first, second, items):
    before = directions(first, items)
    after = directions(second, items)
    everyone = np.arange(len(items))
    kept = share_kept(nearest(before, everyone), nearest(after, everyone))
    sample = items[:: len(items) // 300]
    served = [[model.similar(item).items for item in sample] for model in (first, second)]
    cosine = np.median(np.vecdot(before, after)) if before.shape == after.shape else np.nan
    space = "the same" if first.manifest.space == second.manifest.space else "another"
    print(
        f"{name}: {space} space, median cosine {cosine:.4f}; of the ten nearest of these "
        f"{len(items):,} items {kept:.1%} stay, and of SimilarItems' {share_kept(*served):.1%}"
    )


def report_quality(name, model, train, test):
    had = train.groupby("user").item.agg(set)
    test = test[test.user.isin(had.index)]
    is_first = [item not in had[user] for user, item in zip(test.user, test.item, strict=True)]
    figures = []
    for events, include_seen in (test, True), (test[is_first], False):
        answers = events.groupby("user").item.unique()
        lists = {
            user: model.recommend(user, grocer.K, include_seen=include_seen).items
            for user in answers.index
        }
        figures.append(grocer.ndcg(lists, answers))
    print(f"{name}: NDCG@10 {figures[0]:.2f} on the next week, {figures[1]:.2f} on discoveries")


def report_search(name, model, items):
    sample = np.random.default_rng(0).choice(items, SAMPLE, replace=False).tolist()
    _, vectors, _ = model.recommender.item_vectors(sample)
    answers = [model.similar(vector=vector, k=3).items for vector in vectors]
    found = np.array([item in answer for item, answer in zip(sample, answers, strict=True)])
    _, everything, _ = model.recommender.item_vectors(list(items))
    twins = np.array(
        [np.isclose(everything, one, 1e-5, 0).all(axis=1).sum() for one in vectors[~found]]
    )
    print(
        f"{name}: {found.mean():.1%} are among the first three for their own vector. Of the "
        f"{len(twins)} others, {(twins > 3).sum()} share theirs with three items or more."
    )


def report_audiences(model, train, test):
    owners = train.groupby("item").user.agg(set)
    test = test[test.item.isin(frequent(train)) & test.user.isin(train.user)]
    is_first = [user not in owners[item] for user, item in zip(test.user, test.item, strict=True)]
    buyers = test[is_first].groupby("item").user.agg(set)
    buyers = buyers[buyers.map(len).nlargest(PRODUCTS).index]
    by_activity = train.user.value_counts().index
    ways = {
        "Audience": lambda item: model.audience(item, AUDIENCE).items,
        "the most active": lambda item: by_activity[~by_activity.isin(owners[item])][:AUDIENCE],
    }
    for name, chosen in ways.items():
        shares = pd.Series(
            [len(own & set(chosen(item))) / len(own) for item, own in buyers.items()]
        )
        print(f"{name}: {shares.mean():.1%} ± {shares.sem():.1%} of the first buyers")


def main(work):
    work.mkdir(parents=True, exist_ok=True)
    train, test, _ = grocer.weeks()
    first = trained(work, 1, train)
    report_audiences(first, train, test)

    later, later_test, _ = grocer.weeks(days_later=1)
    second = trained(work, 2, later)
    report_search(f"items with {OFTEN} events", second, frequent(later))
    report_search("all items", second, later.item.unique())
    items = frequent(train).intersection(frequent(later))
    report_lasting("retrained", first, second, items)
    report_quality("retrained", second, later, later_test)

    third = trained(work, 3, later, "--retune")
    report_lasting("with --retune", first, third, items)
    report_quality("with --retune", third, later, later_test)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
