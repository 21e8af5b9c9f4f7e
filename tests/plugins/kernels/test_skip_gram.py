import heapq
import tracemalloc

import numpy as np
import pytest
from scipy.special import expit

from graphs import graph_of, random_edges, vectors_of
from nearkin import Run
from nearkin_plugins.embedders.deepwalk import DeepWalk
from nearkin_plugins.kernels import simd, skip_gram, walks
from nearkin_plugins.kernels.compiling import kernel
from nearkin_plugins.kernels.hierarchical_softmax import Paths
from nearkin_plugins.kernels.negative_sampling import window_plan


@kernel
def step(inputs, outputs, sources, targets, labels, rates):
    simd.logistic_step(inputs, outputs, sources, targets, labels, rates)


@pytest.mark.parametrize("dim", [1, 8, 100])
def test_the_vector_step_is_the_logistic_gradient_even_where_rows_repeat(dim):
    rng = np.random.default_rng(dim)
    inputs, outputs = simd.aligned_zeros(5, dim), simd.aligned_zeros(9, dim)
    inputs[:, :dim], outputs[:, :dim] = rng.normal(size=(5, dim)), rng.normal(size=(9, dim))
    sources, targets = np.int32([4, 0, 4, 2]), np.int32([8, 1, 1, 3, 0, 5, 6, 2])
    labels, rates = np.float32([1, 0, 0, 1, 1, 0, 1, 0]), rng.uniform(0, 0.08, (4, 8)).astype("f")

    u, v = inputs[sources], outputs[targets]
    g = (rates * (labels - expit(u @ v.T))).clip(-simd.LARGEST_STEP, simd.LARGEST_STEP)
    expected = inputs.copy(), outputs.copy()
    for target, sizes in zip(targets, g.T, strict=True):
        np.add.at(expected[0], sources, np.outer(sizes, expected[1][target]))
        expected[1][target] += sizes @ u

    step(inputs, outputs, sources, targets, labels, rates)
    assert inputs == pytest.approx(expected[0], abs=1e-4)
    assert outputs == pytest.approx(expected[1], abs=1e-4)


@pytest.mark.parametrize(("length", "window"), [(2, 1), (7, 10), (80, 10), (23, 3)])
def test_a_plan_weighs_pairs_and_noise_as_word2vec_draws_them(length, window):
    plan = window_plan(length, window, 5)
    centres, contexts = plan.places[:, :4], plan.places[:, 4:]
    pairs = np.zeros((length, length))
    np.add.at(pairs, (centres[:, :, None], contexts[:, None, :]), plan.weights[:, :, :4])
    noise = np.bincount(centres.ravel(), plan.weights[:, :, 4:].sum(axis=2).ravel())

    gaps = abs(np.arange(length)[:, None] - np.arange(length))
    expected = np.mean([(gaps > 0) & (gaps <= reach) for reach in range(1, window + 1)], axis=0)
    assert pairs == pytest.approx(expected)
    assert noise == pytest.approx(5 * expected.sum(axis=1))


def test_the_tree_is_a_huffman_code():
    counts = np.random.default_rng(0).integers(1, 500, 50).astype(float)
    paths = Paths.of(counts)
    heap, least = sorted(counts), 0
    while len(heap) > 1:
        merged = heapq.heappop(heap) + heapq.heappop(heap)
        least += merged
        heapq.heappush(heap, merged)
    assert np.diff(paths.starts) @ counts == least

    left = np.random.default_rng(1).random(49)[paths.forks]
    chances = np.multiply.reduceat(np.where(paths.turns, left, 1 - left), paths.starts[:-1])
    assert chances.sum() == pytest.approx(1)


def test_skip_gram_converges_to_the_chances_of_the_next_step():
    adjacency = graph_of(
        [(i, j, 1 + (i * j) % 4) for i in range(6) for j in range(i + 1)]
    ).adjacency
    corpus = skip_gram.Corpus(walks.first_order(adjacency), 6, rounds=100, length=400)
    nodes, contexts, bias = skip_gram.with_negatives(corpus, 8, 1, 3, 0.01, Run(threads=1))
    chances = adjacency.toarray() / adjacency.sum(axis=1)[:, None]
    assert 3 * np.exp(nodes @ contexts.T + bias) == pytest.approx(chances, rel=0.15)


def test_memory_does_not_grow_with_the_number_of_walks():
    graph = graph_of(random_edges(200, 1000))

    def peak(walks):
        tracemalloc.start()
        vectors_of(DeepWalk(dim=8, walks=walks, window=1), graph)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(100) < 2 * peak(5)
