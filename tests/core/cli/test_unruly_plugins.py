"""What a plugin does wrong is survived, or named as its failure."""

import json
from pathlib import Path

import pytest

from logs import planted, write_csv
from nearkin.cli.app import main

PLUGIN = """
import os, sys
from dataclasses import dataclass

import numpy as np
import nearkin


@dataclass(frozen=True, eq=False)
class BrokenEncoder(nearkin.FoldIn):
    def __call__(self, histories):
        return super().__call__(histories) * np.nan


@dataclass(frozen=True)
class Unruly(nearkin.Embedder):
    name = "unruly"
    default_candidate = True
    preference = 100

    def cost(self, graph):
        {cost}
        return nearkin.Cost(1, 1)

    def fit(self, graph, run):
        queries = run.rng.normal(size=(len(graph.users), 4))
        keys = run.rng.normal(size=(len(graph.items), 4))
        more = dict()
        {fit}
        return nearkin.Embedding(queries, keys, **more)


@dataclass(frozen=True)
class Leaving(nearkin.Transform):
    name = "leaving"

    def apply(self, log):
        sys.exit()


@nearkin.hookimpl
def embedders():
    {load}
    return [Unruly]


@nearkin.hookimpl
def graph_transforms():
    return [Leaving]
"""
TRAIN = "train", "log.csv", "--plugin=unruly.py", "--set=ranker=false"
TRAIN_IT = *TRAIN[:3], "--method=unruly"


@pytest.fixture
def ask(beside_a_log, capfd):
    """Runs a command with `--json`, and gives its status and all that reached stdout, parsed."""

    def refuse(constant):
        raise AssertionError(f"{constant} is no JSON")

    def ask(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([*arguments, "--json"])
        return ended.value.code, json.loads(capfd.readouterr().out, parse_constant=refuse)

    return ask


@pytest.fixture
def beside_a_log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NEARKIN_STORE", raising=False)
    write_csv(planted(), tmp_path / "log.csv")


def write_plugin(**lines):
    Path("unruly.py").write_text(PLUGIN.format(**{"cost": "", "fit": "", "load": "", **lines}))


@pytest.mark.parametrize(
    ("fit", "words"),
    [
        ("sys.exit()", "The method unruly called sys.exit(None) in unruly.py"),
        ("queries, keys = 1e30 * queries, 1e30 * keys", "so large that their scores overflow"),
        ("more['fold_in'] = (BrokenEncoder(keys),)", "an encoder with queries that are NaN"),
    ],
)
def test_a_method_that_exits_or_gives_no_numbers_is_named(ask, fit, words):
    write_plugin(fit=fit)
    status, result = ask(*TRAIN_IT)
    assert status == 1
    assert words in result["error"]
    assert "unruly" in result["error"]
    assert not list(Path().glob("nearkin-store/*/versions/*"))


def test_an_exit_anywhere_else_in_a_plugin_is_no_success(ask):
    write_plugin()
    status, result = ask(*TRAIN_IT, "--transform=leaving")
    assert status == 1
    assert "sys.exit(None) in unruly.py" in result["error"]
    write_plugin(load="sys.exit()")
    status, result = ask(*TRAIN_IT)
    assert status == 2
    assert "failed to load: SystemExit" in result["error"]


def test_what_a_plugin_prints_or_reports_does_not_break_the_json(ask):
    noise = "print('epoch 1'); os.system('echo epoch 2'); more['figures'] = dict(loss=np.nan)"
    write_plugin(fit=noise, load="print('loaded')")
    status, result = ask(*TRAIN_IT)
    assert (status, result["version"], result["figures"]) == (0, 1, {"loss": None})
    status, result = ask(*TRAIN_IT)
    assert (status, result["promoted"]) == (3, False)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("train missing.csv", "missing.csv"),
        ("train --colour", "--colour"),
        ("versions", "no model"),
    ],
)
def test_a_mistake_is_json_too(ask, command, words):
    status, result = ask(*command.split())
    assert status == 2
    assert words in result["error"]


def test_a_crash_is_json_too(beside_a_log, capfd):
    write_plugin(fit="1 / 0")
    with pytest.raises(ZeroDivisionError):
        main([*TRAIN_IT, "--json"])
    assert "Raised by the method unruly" in json.loads(capfd.readouterr().out)["error"]


@pytest.mark.parametrize("fault", [{"fit": "1 / 0"}, {"cost": "1 / 0"}, {"fit": "sys.exit()"}])
def test_auto_goes_on_without_a_candidate_that_crashes(ask, fault):
    write_plugin(**fault)
    status, result = ask(*TRAIN, "--set=budget=0")
    assert (status, result["promoted"]) == (0, True)
    assert any("The method unruly failed" in warning for warning in result["warnings"])


def test_auto_does_not_leave_out_a_method_that_was_asked_for(ask):
    write_plugin(fit="sys.exit()")
    assert ask(*TRAIN, "--set=also=unruly")[0] == 1
