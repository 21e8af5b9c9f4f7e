"""Projects vectors to two dimensions, for plotting."""

import numpy as np
from sklearn.manifold import TSNE

from nearkin.arrays import Floats


def flatten(vectors: Floats, tsne: bool, seed: int) -> Floats:
    """(nodes, 2): the first principal components, or t-SNE (van der Maaten and Hinton, 2008)."""
    centred = np.pad(vectors - vectors.mean(axis=0), ((0, 0), (0, 1)))  # in case dim is 1
    _, axes = np.linalg.eigh(centred.T @ centred)  # by rising variance
    components = centred @ axes[:, [-1, -2]]
    if not tsne or vectors.shape[1] <= 2 or len(vectors) < 4 or not components.any():
        return np.asarray(components)
    start = components * 1e-4 / components[:, 0].std()  # scaled as scikit-learn's own PCA start
    perplexity = min(30, (len(vectors) - 1) / 3)
    model = TSNE(perplexity=perplexity, metric="cosine", init=start, random_state=seed % 2**32)
    return np.asarray(model.fit_transform(vectors))
