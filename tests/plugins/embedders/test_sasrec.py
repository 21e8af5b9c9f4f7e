from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import torch

from nearkin import Graph, Histories, Run
from nearkin.testing.logs import walks
from nearkin.training.fitting import fit
from nearkin.training.holdout import hold_out
from nearkin_plugins.embedders.sasrec import Sasrec
from nearkin_plugins.embedders.sasrec.attention import Attention
from nearkin_plugins.embedders.sasrec.network import SasrecNetwork
from nearkin_plugins.embedders.sasrec.windows import batches
from networks import DEVICES, noise, scrambled


def test_each_query_is_the_papers_formula_over_the_events_so_far():
    network, x = scrambled(Attention(4, 2, 6, np.random.default_rng(0))), noise(1, 5, 4)
    plain = 2 * x[0] + network.positions[:5]
    for block in network.blocks:
        q, k, v = block.project(block.before_attention(plain)).split(4, dim=1)
        seen = [(k[: n + 1] @ q[n] / 2).softmax(dim=0) @ v[: n + 1] for n in range(5)]
        plain = plain + torch.stack(seen)
        plain = plain + block.feed(block.before_feed(plain))
    torch.testing.assert_close(network.each(x)[0], network.last(plain), atol=1e-4, rtol=1e-4)


def test_every_step_to_a_next_item_is_trained_on_once_with_little_padding():
    rng = np.random.default_rng(0)
    sessions = [rng.integers(1000, size=size) for size in rng.geometric(0.15, 500) - 1]
    found = list(batches(Histories.of_sessions(sessions), 10, 64, rng))
    pairs = [pair for batch in found for row in batch for pair in pairwise(row) if pair[1] >= 0]
    assert Counter(pairs) == Counter(pair for session in sessions for pair in pairwise(session))
    assert max(batch.shape[1] for batch in found) == 11
    assert np.mean(np.concatenate([batch.ravel() for batch in found]) < 0) < 0.05


def test_the_loss_is_each_next_items_cross_entropy_against_the_rivals():
    graph = Graph.of(walks(40, 10, 5))
    network = SasrecNetwork(graph, Sasrec(dim=4), Run(threads=1))
    keys, bias = torch.nn.functional.normalize(network.items), np.log(graph.popularity)
    bias, losses = torch.tensor(0.5 * (bias - bias.mean())), []
    for *before, wanted in [1, 2], [1, 2, 3], [4, 5]:
        scores = network.attention(keys[before][None])[0] @ keys.T / network.temperature + bias
        losses.append(-torch.cat([scores[wanted, None], scores[6:]]).log_softmax(dim=0)[0])
    ours = network.loss(np.array([[1, 2, 3], [4, 5, -1]]), np.arange(6, 10), lambda x: x)
    torch.testing.assert_close(ours, torch.stack(losses).mean())


@pytest.mark.parametrize("device", DEVICES)
def test_it_stops_early_and_its_export_is_as_good_as_it_was_in_training(device):
    validation = hold_out(walks()).tuning
    run = Run(threads=1, device=device, validation=validation)
    embedding = fit(Sasrec(dim=16, layers=1, events=8), validation.graph, run)
    assert embedding.options["epochs"] < embedding.figures["epochs_run"] < 100
    assert validation(embedding) == pytest.approx(embedding.figures["ndcg"], abs=1e-3)
    assert validation(embedding) > 0.6
