"""Each part of BiGI against a plain dense version of its formula."""

import numpy as np
import pytest
import torch
from scipy import sparse
from torch.nn.functional import leaky_relu

from nearkin_plugins.embedders.bigi import pairwise
from nearkin_plugins.embedders.bigi.encoder import SLOPE, Encoder
from nearkin_plugins.embedders.bigi.infomax import Infomax, Summary, View
from nearkin_plugins.embedders.bigi.ranker import Ranker
from nearkin_plugins.embedders.bigi.subgraphs import Enclosure, corrupted
from nearkin_plugins.neural.messages import Messages
from networks import (
    CPU,
    DEVICES,
    assert_same_with_gradients,
    mean_over,
    noise,
    ones_of,
    scrambled,
    tiny_links,
)

LINKS, DIM = tiny_links(), 4
USERS, ITEMS = noise(9, DIM), noise(7, DIM)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def matrix(weights):
    return weights.diag() if weights.ndim == 1 else weights


def plain_relay(layer, own, ones):
    return leaky_relu(mean_over(ones.T) @ own @ matrix(layer.across), SLOPE)


def plain_layer(layer, own, ones, neighbours):
    peers = leaky_relu(mean_over(ones) @ plain_relay(layer, own, ones) @ matrix(layer.back), SLOPE)
    parts = [peers, own]
    weights = [layer.from_peers, layer.from_self]
    if neighbours is not None:
        parts.append(neighbours)
        weights.append(layer.from_neighbours)
    return torch.hstack(parts) @ torch.vstack([matrix(part) for part in weights])


def within(ones, hops):
    """Whether each column is at most `hops` from each row."""
    walks = sum((ones @ ones.T).matrix_power(k) @ ones for k in range(hops) if 2 * k < hops)
    return walks > 0


def plain_local(attention, own, others, near):
    odds = ((own @ attention.of_own) @ (others @ attention.of_others).T).double().exp() * near
    shares = odds / odds.sum(dim=1, keepdim=True).clamp(min=1e-100)
    return torch.sigmoid(shares.float() @ others + own)


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("one_hop", [False, True])
def test_the_encoder_passes_each_side_through_the_other(one_hop, diagonal):
    encoder = scrambled(Encoder(DIM, 2, one_hop, diagonal))
    ones = ones_of(LINKS)
    users = USERS
    items = ITEMS
    for user_layer, item_layer in zip(encoder.user_layers, encoder.item_layers, strict=True):
        at_users = plain_relay(item_layer, items, ones.T) if one_hop else None
        at_items = plain_relay(user_layer, users, ones) if one_hop else None
        users = plain_layer(user_layer, users, ones, at_users)
        items = plain_layer(item_layer, items, ones.T, at_items)
    ours = torch.vstack(encoder(USERS, ITEMS, Messages(LINKS, CPU, 1, 0)))
    inputs = USERS, ITEMS, *encoder.parameters()
    assert_same_with_gradients(ours, torch.vstack([users, items]), inputs)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dot", [False, True])
def test_the_ranker_is_an_mlp_over_the_joined_vectors_and_their_product(device, dot, monkeypatch):
    monkeypatch.setattr("nearkin_plugins.neural.scores._CACHED_CELLS", 1)
    ranker = scrambled(Ranker(DIM, dot)).to(device)
    users, items, bias = (noise(*shape, device=device) for shape in [(20, DIM), (70, DIM), (70,)])
    user, item = np.divmod(np.arange(20 * 70), 70)
    scores = ranker(users, items, bias, 0.5)
    joined = torch.hstack([users[user], items[item]])
    hidden = joined @ torch.vstack([ranker.user_weights, ranker.item_weights]) + ranker.hidden_bias
    plain = hidden.relu() @ scores.output + bias[item]
    plain += dot * (users @ items.T).ravel() / 0.5
    inputs = users, items, bias, *ranker.parameters()
    assert_same_with_gradients(scores.pairs(user, item), plain, inputs)
    grid = torch.cat([*scores.grids(np.arange(20), np.arange(70))])
    assert_same_with_gradients(grid.ravel(), plain, inputs)
    mlp, users, items = ranker.as_mlp(0.5), users.numpy(force=True), items.numpy(force=True)
    for served in mlp(users, items), mlp.pairs(users[:, None], items):
        np.testing.assert_allclose(served.ravel(), (plain - bias[item]).tolist(), atol=1e-4)


def test_the_ranker_starts_like_a_dot_product():
    [scores] = Ranker(DIM, False)(USERS, ITEMS, torch.zeros(7), 1).grids(np.arange(9), np.arange(7))
    plain = ((USERS[:, None] + ITEMS).abs() - (USERS[:, None] - ITEMS).abs()).sum(dim=2) / 2
    torch.testing.assert_close(scores, plain * (np.pi / (2 * DIM)) ** 0.5)


def test_beside_the_dot_product_the_mlp_starts_at_zero_and_can_learn():
    ranker = Ranker(DIM, True)
    [scores] = ranker(USERS, ITEMS, torch.zeros(7), 1).grids(np.arange(9), np.arange(7))
    torch.testing.assert_close(scores, USERS @ ITEMS.T)
    [gradient] = torch.autograd.grad(scores.sum(), ranker.output)
    assert gradient.abs().min() > 0


def test_each_share_of_the_users_is_scored_against_its_own_items():
    scores = scrambled(Ranker(DIM, True))(USERS, ITEMS, noise(7), 0.5)
    [whole] = scores.grids(np.arange(9), np.arange(7))
    first, second = scores.grids(np.arange(9), np.array([0, 2, 6, 2, 5]), sizes=[3, 2])
    torch.testing.assert_close(first, whole[:5, [0, 2, 6]])
    torch.testing.assert_close(second, whole[5:, [2, 5]])


@pytest.mark.parametrize("threads", [1, 3, 12])
def test_the_kernels_for_the_cpu_and_for_cuda_agree(threads, monkeypatch):
    monkeypatch.setattr(pairwise, "_BLOCK_CELLS", 60)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    for compiled, blocked, arguments in [
        (pairwise.compiled_scores, pairwise.blocked_scores, (USERS, ITEMS, noise(DIM))),
        (pairwise.compiled_open_sums, pairwise.blocked_open_sums, (USERS, ITEMS, noise(9, 7))),
    ]:
        torch.testing.assert_close(compiled(*arguments), blocked(*arguments))


@pytest.mark.parametrize("hops", [1, 2, 3, 5])
@pytest.mark.parametrize("most", [2, 100])
def test_an_enclosing_subgraph_has_the_nodes_within_its_hops_or_a_sample(hops, most, rng):
    links = tiny_links(40, 30, density=0.06)
    enclosure, ones = Enclosure.of(links, hops, most), ones_of(links)
    for around, near in (enclosure.around_users, ones), (enclosure.around_items, ones.T):
        reach = around(np.arange(len(near)), rng)
        for rows, present, wanted in zip(*reach, within(near, hops).numpy(), strict=True):
            assert wanted[rows[present]].all()
            assert len(set(rows[present])) == present.sum() <= most
            assert present.sum() == wanted.sum() or wanted.sum() > most


def test_corruption_flips_edges_and_gaps_alike(rng):
    links = tiny_links(200, 100)
    ones = links.toarray() > 0
    flipped = corrupted(links, 0.1, rng).toarray() != ones
    np.testing.assert_allclose([flipped[ones].mean(), flipped[~ones].mean()], 0.1, atol=0.012)
    assert (corrupted(links, 0, rng).toarray() == ones).all()
    assert (corrupted(links, 1, rng).toarray() == ~ones).all()


def test_corruption_needs_no_dense_matrix(rng):
    links = sparse.eye_array(10**6, format="csr")
    assert corrupted(links, 1e-8, rng).nnz == pytest.approx(10**6 + 10**4, abs=500)


@pytest.mark.parametrize(("hops", "attention"), [(1, True), (3, True), (1, False)])
def test_the_infomax_sets_true_and_corrupt_edges_against_the_true_summary(hops, attention, rng):
    infomax, other = scrambled(Infomax(DIM, attention)), corrupted(LINKS, 0.2, rng)
    infomax.regroup(USERS, ITEMS, 1, rng)
    true = View(Enclosure.of(LINKS, hops, 100), USERS, ITEMS)
    corrupt = View(Enclosure.of(other, hops, 100), noise(9, DIM, seed=1), noise(7, DIM, seed=1))
    summary = torch.sigmoid(torch.cat([USERS.mean(dim=0), ITEMS.mean(dim=0)]))
    learned = [weights for weights in infomax.parameters() if weights.requires_grad]
    logits = []
    for view, links in (true, LINKS), (corrupt, other):
        ones, (user, item) = ones_of(links), links.nonzero()
        users = plain_local(infomax.user_attention, view.users, view.items, within(ones, hops))
        items = plain_local(infomax.item_attention, view.items, view.users, within(ones.T, hops))
        logits.append(torch.hstack([users[user], items[item]]) @ infomax.bilinear @ summary)
        ours = infomax.logits(view, true, (user, item), rng)
        assert_same_with_gradients(ours, logits[-1], [USERS, view.items, *learned])
    loss, accuracy = infomax(true, corrupt, 10_000, rng)
    right = torch.sigmoid(logits[0]), 1 - torch.sigmoid(logits[1])
    assert loss.item() == pytest.approx(-sum(p.log().mean().item() for p in right) / 2, 0.03)
    assert accuracy.item() == pytest.approx(
        sum((p > 0.5).numpy().mean() for p in right) / 2, abs=0.02
    )


def test_each_cluster_has_a_summary_of_its_own(rng):
    side = np.arange(20) % 2
    vectors = noise(20, DIM) / 10 + torch.tensor([[1.0, 0, 0, 0], [-1.0, 0, 0, 0]])[side]
    summary = Summary()
    summary.regroup(vectors, 2, rng)
    plain = torch.stack([vectors[side == own].mean(dim=0) for own in side]).sigmoid()
    assert_same_with_gradients(summary(vectors, np.arange(20)), plain, [vectors])
