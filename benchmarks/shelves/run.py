"""The shelves of one default model on Ta-Feng, against what a shop would build beside it.

    python benchmarks/shelves/run.py DATA WORK

The test is each user's last basket. Models are kept in the folder WORK, and trained if missing.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import nearkin
from nearkin.query.request import Request

K, GIVEN = 10, 3


def report(name, lists, answers):
    """With the standard error of the mean recall."""
    discounts = 1 / np.log2(np.arange(K) + 2)
    hits = [np.isin(items, wanted) for items, wanted in zip(lists, answers, strict=True)]
    recall = np.array([h.sum() / len(a) for h, a in zip(hits, answers, strict=True)])
    gains = [
        h @ discounts[: len(h)] / discounts[: len(a)].sum()
        for h, a in zip(hits, answers, strict=True)
    ]
    error = recall.std() / np.sqrt(len(recall))
    figures = f"Recall@10 {100 * recall.mean():5.2f} ± {100 * error:.2f}"
    print(f"{name:<44}{figures}   NDCG@10 {100 * np.mean(gains):5.2f}")


def lists(model, requests):
    return [answer.items for answer in model.recommender.recommend(requests)]


def main(data, work):
    train, test = (
        pd.read_csv(data / f"tafeng/{n}.tsv", sep="\t", dtype={"user": str, "item": str})
        for n in ("train", "test")
    )

    def trained(name, log, **reading):
        if not (work / name).exists():
            nearkin.save(nearkin.train(nearkin.read(log, **reading), threads=1), work / name)
        return nearkin.load(work / name)

    one = trained("default", train, order="position")
    baskets = train.assign(user=train.user + "-" + train.position.astype(str))[["user", "item"]]
    second = trained("baskets", baskets)
    last, rng = test.groupby("user").item.unique().map(list), np.random.default_rng(0)

    large = [rng.permutation(basket).tolist() for basket in last if len(basket) > GIVEN]
    given, rest = [basket[:GIVEN] for basket in large], [basket[GIVEN:] for basket in large]
    print(f"From {GIVEN} items of {len(large):,} baskets:")
    for name, model, shelf in (
        ("together", one, "together"),
        ("a second model, with baskets as its users", second, None),
        ("the default model, without a shelf", one, None),
    ):
        report(name, lists(model, [Request(history=h, shelf=shelf) for h in given]), rest)

    print(f"Of the own items of {len(last):,} users:")
    report("again", lists(one, [Request(user, shelf="again") for user in last.index]), last)
    own = train.groupby(["user", "item"]).size().rename("times").reset_index()
    own["sales"] = own.item.map(train.item.value_counts())
    own = own.sort_values(["times", "sales"], ascending=False).groupby("user").head(K)
    report("their most bought", own.groupby("user").item.agg(list)[last.index], last)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
