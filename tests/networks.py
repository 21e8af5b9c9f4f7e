"""A tiny user-item graph, for comparing the networks' parts with dense formulas."""

import numpy as np
import torch
from scipy import sparse

from nearkin import Graph, Vocabulary

CPU = torch.device("cpu")
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def tiny_links(users=9, items=7, density=0.3, seed=0):
    """Weighted links. The last user and the last item have none."""
    rng = np.random.default_rng(seed)
    dense = (rng.random((users, items)) < density) * rng.uniform(1, 5, (users, items))
    dense[-1], dense[:, -1] = 0, 0
    return sparse.csr_array(dense.astype(np.float32))


def graph_over(links):
    users, items = (Vocabulary.encode([f"{n:04}" for n in range(size)])[0] for size in links.shape)
    return Graph(users, items, links)


def ones_of(links):
    return torch.tensor(links.toarray() > 0).float()


def mean_over(dense):
    return dense / dense.sum(dim=1, keepdim=True).clamp(min=1)


def noise(*shape, seed=0, device="cpu"):
    values = np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)
    return torch.tensor(values, device=device, requires_grad=True)


def scrambled(module):
    """With random weights, so that no symmetry of its start hides a mistake."""
    with torch.no_grad():
        for seed, weights in enumerate(module.parameters()):
            if weights.requires_grad:
                weights.copy_(noise(*weights.shape, seed=seed + 100))
    return module


def assert_same_with_gradients(ours, plain, inputs):
    torch.testing.assert_close(ours, plain, atol=1e-4, rtol=1e-4)
    pull, inputs = noise(*ours.shape, seed=99, device=ours.device).detach(), list(inputs)
    gradients = (torch.autograd.grad(x, inputs, pull, retain_graph=True) for x in (ours, plain))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)
