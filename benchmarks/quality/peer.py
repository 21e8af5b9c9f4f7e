"""One peer at one setting: reads a log, fits, and writes each user's top 20 as Parquet.

python benchmarks/quality/peer.py TRAIN OUTPUT NAME [KEY=VALUE]...
"""

import json
import sys

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from implicit.bpr import BayesianPersonalizedRanking
from implicit.nearest_neighbours import BM25Recommender, CosineRecommender
from scipy import sparse
from threadpoolctl import threadpool_limits

K = 20
IMPLICIT = {
    "als": lambda **options: AlternatingLeastSquares(random_state=0, **options),
    "bpr": lambda **options: BayesianPersonalizedRanking(random_state=0, **options),
    "bm25": BM25Recommender,
    "cosine": CosineRecommender,
}


def ease(matrix, penalty):
    """Steck, 2019. With fewer users than items, the same scores come from a smaller inverse."""
    if matrix.shape[0] < matrix.shape[1]:
        gram = (matrix @ matrix.T).toarray()
        solved = np.linalg.inv(gram + penalty * np.eye(len(gram))) @ matrix
        scores = -solved / (1 - np.asarray(matrix.multiply(solved).sum(axis=0)))
    else:
        inverse = np.linalg.inv((matrix.T @ matrix).toarray() + penalty * np.eye(matrix.shape[1]))
        scores = matrix @ (-inverse / inverse.diagonal())
    scores[matrix.nonzero()] = -np.inf
    return np.argsort(-scores, axis=1)[:, :K]


def by_implicit(name, matrix, **options):
    with threadpool_limits(1, "blas"):  # as implicit asks
        model = IMPLICIT[name](**options)
        model.fit(matrix, show_progress=False)
        return model.recommend(np.arange(matrix.shape[0]), matrix, N=K)[0]


def main(train, output, name, *settings):
    options = {key: json.loads(value) for key, value in (s.split("=") for s in settings)}
    pairs = pd.read_csv(train, sep="\t", dtype=str, usecols=["user", "item"]).drop_duplicates()
    (user, users), (item, items) = pd.factorize(pairs.user), pd.factorize(pairs.item)
    matrix = sparse.csr_matrix((np.ones(len(pairs)), (user, item)))
    top = ease(matrix, **options) if name == "ease" else by_implicit(name, matrix, **options)
    rows, ranks = np.nonzero(top >= 0)
    lists = {"user": users[rows], "rank": ranks + 1, "item": items[top[rows, ranks]]}
    pd.DataFrame(lists).to_parquet(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
