import pytest
import torch
from scipy import sparse

from nearkin_plugins.embedders.lightgcn import LightGcn
from nearkin_plugins.embedders.lightgcn.network import smoothed
from nearkin_plugins.neural.messages import Messages
from networks import CPU, assert_same_with_gradients, graph_over, noise, ones_of, tiny_links


@pytest.mark.parametrize("layers", [0, 1, 3])
def test_a_vector_is_the_mean_over_the_powers_of_the_normalised_adjacency(layers):
    links, nodes = tiny_links(), noise(16, 4)
    adjacency = ones_of(graph_over(links).adjacency)
    roots = adjacency.sum(dim=1).clamp(min=1).sqrt()
    powers = [(adjacency / roots / roots[:, None]).matrix_power(k) for k in range(layers + 1)]
    ours = smoothed(nodes[:9], nodes[9:], Messages(links, CPU, 0.5, 0.5), layers)
    assert_same_with_gradients(torch.vstack(ours), sum(powers) / len(powers) @ nodes, [nodes])


def catalogue_of(items):
    return graph_over(sparse.csr_array(sparse.eye_array(items, dtype="float32")))


@pytest.mark.parametrize("dim", [64, 128, 256])
def test_a_budget_buys_the_longest_vectors_that_it_affords(dim):
    graph = catalogue_of(20_000)
    seconds = LightGcn(dim=dim).cost(graph).seconds
    assert LightGcn().within(seconds, graph).sized(graph)["dim"] == dim


def test_a_small_catalogue_and_a_given_length_stay_at_any_budget():
    small, large = catalogue_of(1000), catalogue_of(20_000)
    assert LightGcn().within(1e9, small).sized(small)["dim"] == 64
    assert LightGcn(dim=64).within(1e9, large).sized(large)["dim"] == 64
