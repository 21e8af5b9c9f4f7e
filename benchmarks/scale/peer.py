"""implicit's ALS on a Parquet log: 128 factors and 15 iterations. Writes some users' top 20.

python benchmarks/scale/peer.py LOG USERS OUTPUT [KEY=VALUE]...
"""

import sys

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits


def main(log, asked, output, *settings):
    options = {key: float(value) for key, value in (setting.split("=") for setting in settings)}
    pairs = pd.read_parquet(log, columns=["user", "item"])
    user, users = pd.factorize(pairs.user)
    item, items = pd.factorize(pairs.item)
    matrix = sparse.csr_matrix((np.ones(len(pairs), np.float32), (user, item)))
    rows = users.get_indexer(np.load(asked))
    with threadpool_limits(1, "blas"):  # as implicit asks
        model = AlternatingLeastSquares(128, iterations=15, random_state=0, **options)
        model.fit(matrix, show_progress=False)
        top = model.recommend(rows, matrix[rows], N=20)[0]
    np.save(output, items.to_numpy()[top])


if __name__ == "__main__":
    main(*sys.argv[1:])
