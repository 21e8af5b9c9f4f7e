import numpy as np
import pytest
import torch

from graphs import graph_of, random_edges
from nearkin_plugins.embedders.sdne.autoencoder import Autoencoder, Loss

ADJACENCY = graph_of(random_edges(24, 70), nodes=25).adjacency


def dense_loss(network, alpha, beta, nu):
    x = torch.from_numpy(ADJACENCY.toarray())
    y, queries = network(x)
    rebuilt = queries @ network.keys.T + network.key_bias
    second = ((rebuilt - x) * torch.where(x > 0, beta, 1)).square().sum()
    first = (x * (y[:, None] - y).square().sum(dim=2)).sum()
    decay = sum(p.square().sum() for p in network.parameters() if p.ndim == 2) / 2
    return second + alpha * first + nu * decay


@pytest.mark.parametrize("weights", [(0, 1, 0), (3, 5, 0.5)])
def test_the_loss_and_its_gradient_equal_the_papers_dense_formula(weights):
    network = Autoencoder(25, (12, 7, 4), np.random.default_rng(0))
    torch.nn.init.constant_(network.key_bias, 0.3)
    batch = np.random.default_rng(1).permutation(25)
    losses = Loss(*weights)(network, ADJACENCY, batch), dense_loss(network, *weights)
    torch.testing.assert_close(*losses, rtol=1e-4, atol=0)
    gradients = (torch.autograd.grad(loss, list(network.parameters())) for loss in losses)
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-2)


@torch.no_grad()
def test_batches_estimate_the_whole_loss():
    network, rng = Autoencoder(25, (6, 4), np.random.default_rng(0)), np.random.default_rng(1)
    estimates = [Loss(5, 1, 1)(network, ADJACENCY, rng.permutation(25)[:12]) for _ in range(200)]
    assert np.mean(estimates) == pytest.approx(float(dense_loss(network, 5, 1, 1)), rel=0.1)
