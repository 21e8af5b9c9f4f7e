"""A torch module as an encoder, from its export to its answers without torch."""

import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import nearkin
from logs import log_of, planted
from nearkin import Embedder, Embedding, Graph, Histories, InputError, PluginError, Run
from nearkin.scoring.part import ContractError
from nearkin.testing.logs import in_order, walks
from nearkin.training.auto import Auto
from nearkin.training.fitting import fit


class Fading(nn.Module):
    """The sum of the vectors, each worth half of the next."""

    def forward(self, x):
        return (x * 0.5 ** torch.arange(x.shape[1] - 1, -1, -1)[:, None]).sum(dim=1)


@pytest.fixture(scope="module")
def encoder():
    return nearkin.export_encoder(Fading(), np.eye(60), events=3)


@pytest.fixture(scope="module")
def successor(encoder):
    @dataclass(frozen=True)
    class Successor(Embedder):
        """Knows that in `walks`, an item is followed by the next by number."""

        name = "successor"
        uses_order = True

        def fit(self, graph, run):
            numbers = np.array([int(item[1:]) for item in graph.items])
            own = replace(encoder, vectors=np.eye(60, dtype=np.float32)[(numbers + 1) % 60])
            return Embedding(own.of_all(graph), np.eye(60)[numbers], fold_in=(own,))

        def cost(self, graph):
            return nearkin.Cost(1, 0)

    return Successor()


def test_it_reads_the_latest_events_in_order_whatever_the_company(encoder):
    sessions = [[0, 1], [], [4, 3, 2, 1], [1, 0], [2]]
    queries = encoder(Histories.of_sessions([np.array(session, int) for session in sessions]))
    expected = [
        [0.5, 1, 0, 0, 0],
        [0] * 5,
        [0, 1, 0.5, 0.25, 0],
        [1, 0.5, 0, 0, 0],
        [0, 0, 1, 0, 0],
    ]
    np.testing.assert_allclose(queries[:, :5], expected)


def test_the_items_of_one_step_have_no_order(encoder):
    items = np.array([4, 3, 2, 1, 1, 2, 3, 4])
    both = encoder(Histories(np.array([0, 4, 8]), items, np.ones(8), steps=np.repeat([0, 1], 4)))
    np.testing.assert_array_equal(*both)


def test_a_stored_model_follows_sessions_and_explains_itself_without_torch(successor, tmp_path):
    model = nearkin.train(walks(), successor, threads=1)
    assert model.manifest.metrics.model["ndcg@20"] > 0.5
    for user in None, "u0":
        answer = model.recommend(user, history=["i20", "i7"], k=2, explain=True, include_seen=True)
        assert answer.items == ["i8", "i21"]
        assert [reasons[0] for reasons in answer.because] == ["i7", "i20"]
    nearkin.save(model, tmp_path)
    assert str(__file__).encode() not in b"".join(p.read_bytes() for p in tmp_path.rglob("*.npy"))
    code = (
        "import os, sys, nearkin; os.environ.pop('ORT_DISABLE_TELEMETRY');"
        "print(*nearkin.load(sys.argv[1]).recommend(history=['i7', 'i20'], k=2).items,"
        "'torch' in sys.modules, os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path]) == b"i21 i8 False 1\n"


def test_a_log_without_order_is_refused_and_auto_passes_the_method_over(successor):
    with pytest.raises(InputError, match=r"successor learns from the order.*--time.*--order"):
        nearkin.train(planted(), successor)
    with pytest.raises(InputError, match="no candidate"):
        fit(Auto(candidates=(successor,)), Graph.of(planted()), Run())


class Branching(nn.Module):
    def forward(self, x):
        return x[:, -1] if x.sum().item() > 0 else x[:, 0]


class Noisy(nn.Module):
    def forward(self, x):
        return x[:, -1] + torch.rand_like(x[:, -1])


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (Branching(), "does not export to ONNX .*data-dependent"),
        (Noisy(), "export disagrees"),
        (nn.Identity(), r"queries of shape \(3, 5, 2\)"),
        (nn.Linear(3, 3), "fails on a history .*shapes cannot be multiplied"),
    ],
)
def test_an_unfit_module_is_blamed_on_its_plugin_with_the_cause(module, cause):
    class Faulty(Embedder):
        name = "faulty"

        def fit(self, graph, run):
            nearkin.export_encoder(module, np.eye(2))

    with pytest.raises(PluginError, match=f"The method faulty returned .*{cause}.*Nothing was"):
        nearkin.train(in_order(log_of("ax", "ay")), Faulty())


@pytest.mark.parametrize("flaw", ["no standard operator", "from another file"])
def test_a_graph_may_use_nothing_from_outside_even_in_a_branch(encoder, flaw):
    model = onnx.ModelProto.FromString(encoder.graph.tobytes())
    branch = model.graph.node[0].attribute.add(name="then_branch").g
    if "file" in flaw:
        branch.initializer.add(name="weights", data_location=onnx.TensorProto.EXTERNAL)
    else:
        branch.node.add(op_type="Gelu", domain="com.microsoft")
    with pytest.raises(ContractError, match=flaw):
        replace(encoder, graph=np.frombuffer(model.SerializeToString(), np.uint8))
