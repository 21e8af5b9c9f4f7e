"""Steps on sampled neighbours."""

from importlib.util import find_spec

import numpy as np
import pytest
import torch
from scipy import sparse

from nearkin import Run
from nearkin_plugins.embedders.bigi import Bigi
from nearkin_plugins.embedders.bigi.network import BigiNetwork
from nearkin_plugins.embedders.lightgcn import LightGcn
from nearkin_plugins.embedders.lightgcn.network import LightGcnNetwork
from nearkin_plugins.neural.messages import Messages, csr_product
from nearkin_plugins.neural.parts import Neighbourhoods, csr_sampler, dgl_sampler
from nearkin_plugins.neural.updates import BETAS, Adam, RowAdam
from networks import CPU, graph_over, noise, scrambled, tiny_links

BACKENDS = pytest.mark.parametrize(
    "backend", [csr_sampler, *[dgl_sampler] * bool(find_spec("dgl"))]
)


@BACKENDS
def test_each_neighbour_is_as_likely_to_be_sampled(backend):
    links, rng = tiny_links(6, 12, density=0.5), np.random.default_rng(0)
    sample, counts, ones = backend(links), np.zeros(links.shape), links.toarray() > 0
    for _ in range(1000):
        counts[sample(np.arange(6), 3, rng)] += 1
    chances = ones * 3 / np.maximum(ones.sum(axis=1), 3)[:, None]
    np.testing.assert_allclose(counts / 1000, chances, atol=0.06)


@BACKENDS
def test_a_part_does_not_grow_with_the_graph(backend):
    rng = np.random.default_rng(0)
    links = sparse.random_array((20_000, 10_000), density=2e-3, rng=rng).tocsr()
    part = Neighbourhoods(links, [4, 2], backend).around(np.arange(5), np.arange(5), rng)
    assert 100 < sum(part.links.shape) <= 10 * (1 + 4 + 4 * 2)
    assert (links[part.rows[0]][:, part.rows[1]][part.links.nonzero()] > 0).all()


def test_sampled_messages_average_to_the_whole_graphs():
    links, rng, items = tiny_links(9, 12, density=0.6), np.random.default_rng(0), noise(12, 3)
    around, seeds = Neighbourhoods(links, [3], csr_sampler).around, np.arange(9)
    parts = [around(seeds, seeds[:0], rng) for _ in range(500)]
    sampled = [
        Messages(p.links, CPU, 0.5, 0.5, csr_product, p.degrees).to_users(items[p.rows[1]])
        for p in parts
    ]
    whole = Messages(links, CPU, 0.5, 0.5).to_users(items)
    torch.testing.assert_close(sum(sampled) / len(parts), whole, atol=0.06, rtol=0)


@pytest.mark.parametrize(("kind", "method"), [(BigiNetwork, Bigi), (LightGcnNetwork, LightGcn)])
def test_a_sample_of_every_neighbour_gives_the_whole_graphs_loss_and_gradients(kind, method):
    graph, found = graph_over(tiny_links(200, 150, density=0.01)), []
    for fanout in 0, 1000:
        options = method(dim=4, fanout=fanout, batch=10, negatives=4)
        network = scrambled(kind(graph, options, Run(threads=1)))
        part, batch, rivals = next(network.tasks(np.random.default_rng(0)))
        loss = network.objective(network.scores(part), batch, rivals)
        gradients = torch.autograd.grad(loss, [network.users, network.items])
        found.append([loss, *(gradient.to_dense() for gradient in gradients)])
    assert part.links.shape[0] < 200
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-3)


def test_each_row_takes_the_steps_of_adamw_when_it_is_touched():
    table = noise(5, 3)
    rows = [row.detach().clone().requires_grad_() for row in table]
    ours, plain = RowAdam(table, 0.1, 0.2), torch.optim.AdamW(rows, 0.1, BETAS, weight_decay=0.2)
    for touched in [0, 1, 1], [1, 3], [0, 1, 2]:
        torch.nn.functional.embedding(
            torch.tensor(touched), table, sparse=True
        ).sin().sum().backward()
        plain.zero_grad()
        sum(rows[row].sin().sum() for row in touched).backward()
        ours.step()
        plain.step()
    torch.testing.assert_close(table, torch.stack(rows))


def test_a_tensor_takes_the_steps_of_adamw_when_it_has_a_gradient():
    weights = noise(5, 3)
    twin = noise(5, 3)
    ours = Adam(weights, 0.1, 0.2, (0.7, 0.9))
    plain = torch.optim.AdamW([twin], 0.1, (0.7, 0.9), weight_decay=0.2)
    for has_gradient in True, False, True, True:
        plain.zero_grad()
        if has_gradient:
            weights.sin().sum().backward()
            twin.sin().sum().backward()
        ours.step()
        plain.step()
    torch.testing.assert_close(weights, twin)


def test_sampling_turns_on_by_size():
    def fanout(pairs, **options):
        matrix = type("Matrix", (), {"nnz": pairs})
        return LightGcn(**options).sized(type("Graph", (), {"matrix": matrix}))["fanout"]

    assert [fanout(10**6), fanout(10**8), fanout(10**8, fanout=0)] == [0, 8, 0]
