from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import torch

from logs import log_of
from nearkin import Graph, Histories, Run
from nearkin.testing.logs import walks
from nearkin.training.fitting import fit
from nearkin.training.holdout import hold_out
from nearkin_plugins.embedders.sasrec import Sasrec
from nearkin_plugins.embedders.sasrec.attention import Attention
from nearkin_plugins.embedders.sasrec.network import SasrecNetwork
from nearkin_plugins.embedders.sasrec.seen import Seen
from nearkin_plugins.embedders.sasrec.windows import batches
from networks import DEVICES, noise, scrambled


def test_each_query_attends_to_the_events_so_far_with_a_bias_for_their_distance():
    network = scrambled(Attention(4, 2, 6, np.random.default_rng(0)))
    x = noise(1, 5, 4)
    plain = 2 * x[0]
    for block in network.blocks:
        q, k, v = block.project(block.before_attention(plain)).split(4, dim=1)
        logits = [k[: n + 1] @ q[n] / 2 + block.by_distance[: n + 1].flip(0) for n in range(5)]
        seen = [own.softmax(dim=0) @ v[: len(own)] for own in logits]
        plain = plain + torch.stack(seen)
        plain = plain + block.feed(block.before_feed(plain))
    torch.testing.assert_close(network.each(x)[0], network.last(plain), atol=1e-4, rtol=1e-4)


def test_every_step_to_a_next_item_is_trained_on_once_with_little_padding():
    rng = np.random.default_rng(0)
    sessions = [rng.integers(1000, size=size) for size in rng.geometric(0.15, 500) - 1]
    histories = Histories.of_sessions(sessions)
    found = [np.where(b < 0, -1, histories.items[b]) for b in batches(histories, 10, 64, rng)]
    pairs = [pair for batch in found for row in batch for pair in pairwise(row) if pair[1] >= 0]
    assert Counter(pairs) == Counter(pair for session in sessions for pair in pairwise(session))
    assert max(batch.shape[1] for batch in found) == 11
    assert np.mean(np.concatenate([batch.ravel() for batch in found]) < 0) < 0.05


def graph_of(**histories):
    rows = [
        (user, f"i{item}", 1, time)
        for user, items in histories.items()
        for time, item in enumerate(items)
    ]
    return Graph.of(log_of(*rows))


@pytest.mark.parametrize("tied", [True, False])
def test_the_loss_is_each_next_items_cross_entropy_against_the_rivals_that_are_new(tied):
    graph = graph_of(a=[6, 1, 2, 3, 7], b=[4, 5], c=[0, 8, 9, 1, 6])
    network = SasrecNetwork(graph, Sasrec(dim=4, tied=tied), Run(threads=1))
    inputs = network.items if tied else scrambled(network).inputs
    inputs = torch.nn.functional.normalize(inputs)
    keys = torch.nn.functional.normalize(network.items)
    bias = np.log(graph.popularity)
    bias = network.prior * torch.tensor(bias - bias.mean())
    losses = []
    for *before, wanted, first_rival in [1, 2, 7], [1, 2, 3, 7], [4, 5, 6]:
        scores = network.attention(inputs[before][None])[0] @ keys.T / network.temperature + bias
        logits = torch.cat([scores[wanted, None], scores[first_rival:]])
        losses.append(-logits.log_softmax(dim=0)[0])
    ours = network.loss(np.array([[1, 2, 3], [5, 6, -1]]), np.arange(6, 10), lambda x: x)
    torch.testing.assert_close(ours, torch.stack(losses).mean())


def test_where_users_repeat_items_those_stay_among_the_rivals():
    assert Seen.of(graph_of(a=[1, 2, 1], b=[2, 3])) is None


def test_a_dense_log_gets_a_larger_network_unless_the_options_are_set():
    sparse_log = graph_of(a=[1, 2], b=[2, 3])
    dense_log = graph_of(**{f"u{user}": [1, 2] for user in range(100)})
    assert Sasrec().sized(sparse_log)["layers"] == 1
    assert Sasrec().sized(dense_log)["layers"] == 2
    assert Sasrec(dropout=0.0).sized(dense_log)["dropout"] == 0


def test_within_a_budget_it_tries_only_the_epochs_that_it_can_afford():
    validation = hold_out(walks()).tuning
    graph = validation.graph
    seconds = 5.5 * Sasrec(dim=16, epochs=1).cost(graph).seconds
    method = Sasrec(dim=16).within(seconds, graph)
    assert method.cost(graph).seconds <= seconds
    embedding = fit(method, graph, Run(threads=1, validation=validation))
    assert embedding.figures["epochs_run"] == 5
    assert validation(embedding) == pytest.approx(embedding.figures["ndcg"], abs=1e-3)


@pytest.mark.parametrize("device", DEVICES)
def test_it_stops_early_and_its_export_is_as_good_as_it_was_in_training(device):
    validation = hold_out(walks()).tuning
    run = Run(threads=1, device=device, validation=validation)
    embedding = fit(Sasrec(dim=16, events=8, tied=False), validation.graph, run)
    assert embedding.options["epochs"] < embedding.figures["epochs_run"] < 100
    assert validation(embedding) == pytest.approx(embedding.figures["ndcg"], abs=1e-3)
    assert validation(embedding) > 0.6
