"""NDCG@20 for users without events, with and without their attributes, on MovieLens 1M.

    python benchmarks/users/attributes.py DATA [METHOD]

DATA holds `ml-1m-ordered/train.tsv` and `users.tsv`. Every fifth user's events are left out, and
all their films are looked for in a top 20. Such a user's list does not depend on the method, so by
default the quickest is trained.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import nearkin


def noise(users: pd.DataFrame) -> pd.DataFrame:
    """Categories of several sizes, a number, and the true attributes dealt out at random."""
    rng = np.random.default_rng(0)
    table = users[["user"]].copy()
    for size in 2, 10, 100:
        table[f"one_of_{size}"] = [f"c{n}" for n in rng.integers(0, size, len(users))]
    table["number"] = rng.normal(size=len(users))
    for name in users.columns.drop("user"):
        table[f"shuffled_{name}"] = rng.permutation(users[name].to_numpy())
    return table


def main(data: str, method: str = "popular") -> None:
    folder = Path(data, "ml-1m-ordered")
    log = pd.read_csv(folder / "train.tsv", sep="\t", dtype={"user": str, "item": str})
    users = pd.read_csv(folder / "users.tsv", sep="\t", dtype=str)
    is_left_out = log.user.astype(int) % 5 == 0
    train = log[~is_left_out]
    test = log[is_left_out]
    events = nearkin.read(train, order="position")
    tables = {
        "none": None,
        "sex, age and occupation": users,
        "those, and seven of noise": users.merge(noise(users)),
        "only the noise": noise(users),
    }
    print("| attributes | NDCG@20 | attributes used | CPU s to train |")
    print("|---|---|---|---|")
    for name, table in tables.items():
        start = time.process_time()
        model = nearkin.train(events, method, users=table)
        seconds = time.process_time() - start
        lifts = model.trained.attribute_lifts
        used = ", ".join(lifts.attributes) if lifts else "none"
        print(f"| {name} | {ndcg(model, test):.2f} | {used} | {seconds:.1f} |", flush=True)


def ndcg(model: nearkin.Model, test: pd.DataFrame) -> float:
    discounts = 1 / np.log2(np.arange(20) + 2)
    figures = []
    for user, films in test.groupby("user").item.agg(set).items():
        hits = [item in films for item in model.recommend(user, 20).items]
        figures.append(discounts @ hits / discounts[: len(films)].sum())
    return 100 * float(np.mean(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
