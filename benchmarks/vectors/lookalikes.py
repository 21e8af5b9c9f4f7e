"""How well `similar_users` tells a group from the other users, from events alone.

    python benchmarks/vectors/lookalikes.py DATA [METHOD]

50 random users of a group are the seeds. The figure is the AUC with which the group's others rank
above the rest, as a mean of 20 draws. Tastes do not depend on the method, so it is `popular`
unless you name one. The peer is an SVD of TF-IDF rows in 64 dimensions, centred and at unit length.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import svds
from scipy.stats import mannwhitneyu

import nearkin

sys.path.append(str(Path(__file__).parents[1] / "shelves"))
import grocer

SEEDS = 50
DRAWS = 20


def auc(scores_for, is_member):
    """`scores_for` gives the other users' scores, by id, for some seeds."""
    rng = np.random.default_rng(0)
    areas = []
    for _ in range(DRAWS):
        seeds = rng.choice(is_member.index[is_member], SEEDS, replace=False).tolist()
        others = is_member.drop(seeds)
        scores = scores_for(seeds)[others.index]
        wins = mannwhitneyu(scores[others], scores[~others]).statistic
        areas.append(wins / others.sum() / (~others).sum())
    return 100 * np.mean(areas)


def by_nearkin(model):
    def scores_for(seeds):
        answer = model.similar_users(seeds, 10_000)
        return pd.Series(answer.scores, answer.items)

    return scores_for


def by_svd(log):
    pairs = log[["user", "item"]].drop_duplicates()
    rows, users = pd.factorize(pairs.user)
    columns, _ = pd.factorize(pairs.item)
    weights = np.log(len(users) / np.bincount(columns))[columns]
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
    left, values, _ = svds(sparse.csr_array((weights, (rows, columns))), 64, rng=0)
    vectors = (left - left.mean(axis=0)) * values
    vectors = pd.DataFrame(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), users)
    return lambda seeds: vectors @ vectors.loc[seeds].mean()


def report(log, groups, models):
    activity = log.groupby("user").item.nunique()
    groups = groups | {"the busier half (50 is best)": activity > activity.median()}
    rankers = {name: by_nearkin(model) for name, model in models.items()} | {"SVD": by_svd(log)}
    for group, is_member in groups.items():
        known = is_member[activity.index]
        figures = ", ".join(f"{name} {auc(one, known):.1f}" for name, one in rankers.items())
        print(f"{group}: {figures}", flush=True)


def main(data, method):
    log, _, _ = grocer.weeks()
    households = grocer.table("demographics").astype({"household_id": str})
    has_children = households.set_index("household_id").kids_count != "0"
    model = nearkin.train(log, method, include_seen=True)
    report(log, {"households with children": has_children}, {"nearkin": model})

    folder = data / "ml-1m-ordered"
    log = pd.read_csv(folder / "train.tsv", sep="\t", dtype={"user": str, "item": str})
    users = pd.read_csv(folder / "users.tsv", sep="\t", dtype=str).set_index("user")
    groups = {"women": users.gender == "F", "under 25": users.age.isin(["under 18", "18-24"])}
    models = {
        "nearkin": nearkin.train(log[["user", "item"]], method),
        "with --order": nearkin.train(nearkin.read(log, order="position"), method),
    }
    report(log, groups, models)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else "popular")
