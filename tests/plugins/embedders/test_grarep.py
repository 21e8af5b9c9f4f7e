import numpy as np
import pytest

from graphs import fitted, graph_of, random_edges
from nearkin import Run
from nearkin_plugins.embedders.grarep import GraRep, powers


def dense_log_ratios(graph, steps):
    weights = graph.adjacency.toarray().astype(float)
    forward = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    for step in range(1, steps + 1):
        power = np.linalg.matrix_power(forward, step)
        yield np.log(np.maximum(1, len(power) * power / np.maximum(power.sum(axis=0), 1e-300)))


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("keep", [5, 1000])
def test_each_step_holds_the_largest_entries_of_the_dense_formula(keep, directed):
    graph = graph_of(random_edges(300, 900), directed=directed)
    matrices = powers.log_ratios(graph.adjacency, 4, keep, Run(threads=2))
    for matrix, dense in zip(matrices, dense_log_ratios(graph, 4), strict=True):
        np.testing.assert_allclose(matrix.data, dense[matrix.nonzero()], atol=1e-4)
        largest = np.sort(dense)[:, -keep:].sum(axis=1)
        np.testing.assert_allclose(matrix.sum(axis=1), largest, atol=1e-3)


def test_the_vectors_are_each_steps_factors_at_unit_length():
    graph = graph_of(random_edges(50, 300))
    embedding = fitted(GraRep(dim=14, steps=3), graph)
    parts = np.split(embedding.nodes, [5, 10], axis=1)
    for step, (part, dense) in enumerate(zip(parts, dense_log_ratios(graph, 3), strict=True)):
        left, values, right = np.linalg.svd(dense)
        rank = part.shape[1]
        factor = left[:, :rank] * np.sqrt(values[:rank])
        factor /= np.linalg.norm(factor, axis=1, keepdims=True)
        np.testing.assert_allclose(part @ part.T, factor @ factor.T, atol=1e-3)
        if step == 0:
            best = left[:, :rank] * values[:rank] @ right[:rank]
            np.testing.assert_allclose(embedding.match(embedding.queries), best, atol=1e-3)


def test_a_power_too_large_to_compute_is_known_by_some_exact_columns(monkeypatch):
    monkeypatch.setattr(powers, "MOST_CELLS", 20_000)
    graph = graph_of(random_edges(1000, 5000))
    first, *_, last = powers.log_ratios(graph.adjacency, 3, 1000, Run(threads=1))
    dense_first, *_, dense_last = dense_log_ratios(graph, 3)
    columns = np.unique(last.indices)
    assert 100 < len(columns) < 600
    np.testing.assert_allclose(last.toarray()[:, columns], dense_last[:, columns], atol=1e-4)
    np.testing.assert_allclose(first.toarray(), dense_first, atol=1e-4)
