import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score
from sklearn.multiclass import OneVsRestClassifier

from graphs import edges_of, graph_of, random_edges
from logs import log_of
from nearkin import Embedding, InputError, Vocabulary
from nearkin.nodes import edge_tasks
from nearkin.nodes.label_tasks import classification, clustering
from nearkin.nodes.labels import Labels

NODES = Vocabulary.encode([f"{node:03}" for node in range(90)])[0]


def labels_of(matrix):
    return Labels.of(log_of(*((NODES[n], str(label)) for n, label in np.argwhere(matrix))), NODES)


def test_classification_gives_each_node_as_many_labels_as_it_has():
    rng = np.random.default_rng(0)
    truth = np.eye(4, dtype=bool)[np.arange(90) % 4] | (rng.random((90, 4)) < 0.2)
    vectors = truth + rng.normal(size=(90, 4))
    train, test = np.split(np.random.default_rng(7).permutation(90), [36])
    model = OneVsRestClassifier(LogisticRegression()).fit(vectors[train], truth[train])
    chances = zip(model.predict_proba(vectors[test]), truth[test].sum(axis=1), strict=True)
    given = np.array([row >= np.sort(row)[-count] for row, count in chances])
    expected = {f"{a}_f1": f1_score(truth[test], given, average=a) for a in ("micro", "macro")}
    assert classification(vectors, labels_of(truth), 0.4, 1, seed=7) == pytest.approx(expected)


def test_a_label_that_training_lacks_is_never_given():
    truth = np.eye(90, dtype=bool)
    assert classification(truth * 1.0, labels_of(truth), 0.1, 1, seed=0)["micro_f1"] == 0


@pytest.mark.parametrize("share", [0, 0.001, 1, 50, np.nan])
def test_a_share_that_leaves_a_side_empty_is_refused(share):
    with pytest.raises(InputError, match="between 0 and 1"):
        classification(np.eye(90), labels_of(np.eye(90)), share, 1, seed=0)


def test_clustering_finds_labels_that_are_there_and_no_others():
    truth, noise = np.eye(3)[np.arange(90) % 3], np.random.default_rng(0).normal(size=(90, 3))
    assert clustering(truth + noise / 20, labels_of(truth), 0)["nmi"] == pytest.approx(1)
    assert clustering(noise, labels_of(truth), 0)["nmi"] < 0.1


@pytest.mark.parametrize("directed", [False, True])
def test_reconstruction_equals_the_dense_formulas(directed, monkeypatch):
    monkeypatch.setattr(edge_tasks, "_BLOCK_CELLS", 200)
    graph, rng = graph_of(random_edges(30, 150), directed=directed), np.random.default_rng(0)
    embedding = Embedding(*rng.normal(size=(2, 30, 4)), bias=rng.normal(size=30))
    scores, linked = embedding.match(embedding.queries), graph.matrix.toarray() > 0
    scores, other = scores if directed else scores + scores.T, ~np.eye(30, dtype=bool)
    pairs = other if directed else np.triu(other)
    ranked = linked[pairs][np.argsort(-scores[pairs])]
    rows = [(linked[n, other[n]], scores[n, other[n]]) for n in range(30)]
    mean = np.mean([average_precision_score(*row) for row in rows if row[0].any()])

    expected = {
        "precision@10": ranked[:10].mean(),
        "precision@200": ranked[:200].mean(),
        "map": mean,
    }
    assert edge_tasks.reconstruction(embedding, graph, [10, 200], 0) == pytest.approx(expected)
    assert edge_tasks.pair_scores(embedding, graph, *pairs.nonzero()) == pytest.approx(
        scores[pairs]
    )


@pytest.mark.parametrize("directed", [False, True])
def test_hidden_edges_are_not_trained_on_and_non_edges_are_not_edges(directed):
    edges = random_edges(30, 250)
    hidden = edge_tasks.HiddenLinks.at_random(edges_of(edges), directed, 0.3, seed=0)
    pairs = hidden.source, hidden.target
    assert hidden.is_edge.sum() == (~hidden.is_edge).sum() > 30
    assert not hidden.graph.matrix.toarray()[pairs].any()
    assert np.array_equal(
        graph_of(edges, directed=directed).matrix.toarray()[pairs] > 0, hidden.is_edge
    )


def test_a_complete_graph_has_no_links_to_predict():
    complete = edges_of(np.column_stack(np.triu_indices(8, 1)))
    with pytest.raises(InputError, match="both edges and non-edges"):
        edge_tasks.HiddenLinks.at_random(complete, False, 0.3, seed=0)
