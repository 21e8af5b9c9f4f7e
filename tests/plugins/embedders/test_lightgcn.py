import pytest
import torch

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
