"""Evaluates node vectors against the nodes' labels, by classification and by clustering."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, normalized_mutual_info_score
from sklearn.preprocessing import normalize

from nearkin.arrays import Floats, Mask
from nearkin.errors import InputError
from nearkin.nodes.labels import Labels


def training_size(labels: Labels, share: float) -> int:
    """How many labelled nodes to train on. Refuses labels or a share that allow no test."""
    if len(labels.names) < 2:
        raise InputError("All the nodes have one and the same label. Give at least two labels.")
    size = round(share * len(labels.rows)) if 0 < share < 1 else 0
    if not 0 < size < len(labels.rows):
        raise InputError(
            f"A share of {share:g} of the {len(labels.rows)} labelled nodes leaves none to train "
            "on, or none to test. Give a share between 0 and 1, such as 0.5."
        )
    return size


def classification(
    vectors: Floats, labels: Labels, share: float, repeats: int, seed: int
) -> dict[str, float]:
    """Mean Micro-F1 and Macro-F1 over random splits, by the protocol of Tang and Liu (2009).

    A logistic regression for each label learns from `share` of the nodes. Each other node is
    given as many labels as it really has.
    """
    features = vectors[labels.rows]
    truth = labels.matrix.toarray()
    size = training_size(labels, share)
    rng = np.random.default_rng(seed)
    micro = []
    macro = []
    for _ in range(repeats):
        train, test = np.split(rng.permutation(len(features)), [size])
        known = features[train]
        unknown = features[test]
        odds = np.column_stack(
            [_log_odds(known, has_label, unknown) for has_label in truth[train].T]
        )
        rank_of_label = (-odds).argsort(axis=1).argsort(axis=1)
        predicted = rank_of_label < truth[test].sum(axis=1, keepdims=True)
        micro.append(f1_score(truth[test], predicted, average="micro", zero_division=0))
        macro.append(f1_score(truth[test], predicted, average="macro", zero_division=0))
    return {"micro_f1": float(np.mean(micro)), "macro_f1": float(np.mean(macro))}


def _log_odds(known: Floats, has_label: Mask, unknown: Floats) -> Floats:
    """Fit one label's classifier on the `known` vectors, and score the `unknown` ones."""
    if has_label.all() or not has_label.any():
        return np.full(len(unknown), np.inf if has_label.any() else -np.inf)
    model = LogisticRegression(max_iter=1000).fit(known, has_label)
    return np.asarray(model.decision_function(unknown))


def clustering(vectors: Floats, labels: Labels, seed: int) -> dict[str, float]:
    """NMI between k-means on the vectors' directions and the labels, for nodes with one label."""
    single = np.diff(labels.matrix.indptr) == 1
    truth = labels.matrix[single].indices
    n_classes = len(np.unique(truth))
    if n_classes < 2:
        return {}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # equal vectors
        k_means = KMeans(n_classes, n_init=5, random_state=seed % 2**32)
        clusters = k_means.fit_predict(normalize(vectors[labels.rows[single]]))
    return {"nmi": float(normalized_mutual_info_score(truth, clusters))}
