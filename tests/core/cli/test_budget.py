"""`train --set budget=...`: the report says what it bought, and a retraining keeps that."""

import nearkin
from logs import planted, write_csv

PLUGIN = """
from dataclasses import dataclass

import numpy as np

from nearkin import Cost, Embedder, Embedding, hookimpl


@dataclass(frozen=True)
class Oracle(Embedder):
    name = "oracle"
    default_candidate = needs_budget = True
    preference = -0.1

    def fit(self, graph, run):
        users = np.eye(6)[[int(name[1:]) % 6 for name in graph.users]]
        items = np.eye(6)[[int(name[1:]) % 6 for name in graph.items]]
        return Embedding(users, items, bias=graph.popularity / graph.popularity.max() / 10)

    def cost(self, graph):
        return Cost(seconds=198, memory=0)


@hookimpl
def embedders():
    return [Oracle]
"""
# With vectors so short, the usual methods learn little. The oracle leaves no time for LightGCN.
FLAGS = (
    *("train", "tastes.csv", "--plugin", "oracle.py", "--threads=1", "--force"),
    *("--set=spectral.dim=1", "--set=spectral.sparse_weight=0", "--set=als.dim=1"),
    "--set=lightgcn.epochs=100000",
)


def prepare(folder):
    write_csv(planted(900, 120), folder / "tastes.csv")
    (folder / "oracle.py").write_text(PLUGIN)


def test_the_report_says_what_it_bought_and_a_retraining_follows_that_plan(run, tmp_path):
    prepare(tmp_path)
    printed = run(*FLAGS, "--set=budget=200")
    first = nearkin.load("nearkin-store")
    bought = first.manifest.bought
    assert "The budget bought oracle" in printed
    assert f"{100 * bought.richer:.2f} with that, and {100 * bought.usual:.2f} without" in printed

    assert "Followed the live version's plan" in run(*FLAGS, "--set=budget=200")
    second = nearkin.load("nearkin-store")
    assert second.manifest.options == first.manifest.options
    assert second.manifest.metrics.model == first.manifest.metrics.model


def test_the_report_says_that_a_budget_was_too_small(run, tmp_path):
    prepare(tmp_path)
    assert "bought nothing" in run(*FLAGS, "--set=budget=150", "--no-ranker")
