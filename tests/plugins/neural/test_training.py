"""What holds for both BiGI and LightGCN, from start to end."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import nearkin
from logs import log_of, planted, rows_of
from nearkin import Checkpoint, Graph, InputError, Run
from nearkin.training.fitting import fit
from nearkin.training.holdout import hold_out
from nearkin.training.prior_work import PriorWork
from nearkin_plugins.embedders.bigi import Bigi
from nearkin_plugins.embedders.bigi.network import BigiNetwork
from nearkin_plugins.embedders.lightgcn import LightGcn
from nearkin_plugins.neural import training
from networks import DEVICES

LOG = planted(150, 60, tastes=4, events=10)
VALIDATION = hold_out(LOG).tuning
GRAPH = VALIDATION.graph
POPULAR = VALIDATION.ndcg(lambda users: np.tile(GRAPH.popularity, (len(users), 1)))
BOTH = pytest.mark.parametrize("method", [Bigi(dim=8, batch=600), LightGcn(dim=8)], ids=type)
PAPER = {"start": "random", "prior": False, "averaging": 0}
VARIANTS = {
    "bigi": Bigi(),
    "bigi, as in the paper": Bigi(
        loss="margin",
        layers=2,
        dropout=0.1,
        infomax=0.3,
        flip=1e-3,
        network_rate=0.01,
        one_hop=False,
        infomax_every=1,
        **PAPER,
    ),
    "bigi, wide subgraphs": Bigi(hops=3, clusters=4, shuffle=True, attention=False),
    "bigi, as on a large graph": Bigi(diagonal=True, negatives=20),
    "bigi, bare": Bigi(layers=0, infomax=0),
    "bigi, sampled": Bigi(fanout=8, clusters=2),
    "lightgcn": LightGcn(),
    "lightgcn, sampled": LightGcn(fanout=8),
    "lightgcn, sampled pairs": LightGcn(fanout=8, loss="bpr"),
    "lightgcn, as in the paper": LightGcn(loss="bpr", **PAPER),
}
EACH_VARIANT = pytest.mark.parametrize("method", VARIANTS.values(), ids=VARIANTS)


class Reports(list):
    """A progress that keeps what it is told, and may end the fit as a kill would."""

    def __init__(self, kill_at=None):
        self.kill_at = kill_at

    def __call__(self, stage, done=0, total=0, /, **figures):
        self.append({"stage": stage, "epoch": done, **figures})
        if done == self.kill_at:
            raise KeyboardInterrupt


def fitted(method, graph=GRAPH, **run):
    return fit(method, graph, Run(threads=1, **run))


@pytest.mark.parametrize("device", DEVICES)
@EACH_VARIANT
def test_it_finds_planted_tastes(method, device):
    assert VALIDATION(fitted(replace(method, dim=8, epochs=8), device=device)) > 1.5 * POPULAR


@EACH_VARIANT
@pytest.mark.parametrize("rows", [["ax"], ["ax", "ay", "bx", "by"], ["ax", "by", "cz"]], ids=len)
def test_it_fits_the_smallest_graphs(method, rows):
    graph = Graph.of(log_of(*rows))
    embedding = fitted(replace(method, epochs=2), graph)
    assert np.isfinite(embedding.match(embedding.queries)).all()


@BOTH
def test_it_stops_early_and_a_refit_of_the_best_epoch_count_gives_the_best_model(method):
    reports = Reports()
    best = fitted(method, validation=VALIDATION, progress=reports)
    reports = [report for report in reports if report["stage"] == method.name]
    curve = {report["epoch"]: report["ndcg"] for report in reports if "ndcg" in report}
    assert best.options["epochs"] < reports[-1]["epoch"] < 100
    assert reports[-1]["loss"] < reports[0]["loss"]
    assert VALIDATION(best) == pytest.approx(curve[best.options["epochs"]], abs=1e-3)
    assert VALIDATION(best) == pytest.approx(max(curve.values()), rel=0.005)
    np.testing.assert_array_equal(fitted(replace(method, **best.options)).keys, best.keys)


@pytest.mark.parametrize(
    ("first", "best", "tried"),
    [
        (0.4, 0.27, [0.4, 0.27, 0.18]),
        (0.18, 0.12, [0.18, 0.12, 0.08]),
        (0.18, 0.18, [0.18, 0.12, 0.27]),
        (0.18, 0.4, [0.18, 0.12, 0.27, 0.4]),
    ],
)
def test_the_search_walks_to_the_best_temperature_from_either_side(first, best, tried, monkeypatch):
    def ndcg(self, descent, validation):
        return -abs(descent.record.temperature - best)

    monkeypatch.setattr(training.Training, "_ndcg", ndcg)
    monkeypatch.setattr(training.Trainable, "first_trial", first)
    reports = Reports()
    embedding = fitted(LightGcn(dim=8, epochs=1), validation=VALIDATION, progress=reports)
    assert [report["temperature"] for report in reports if "temperature" in report] == tried
    assert embedding.options["temperature"] == best


def test_the_infomax_joins_one_step_in_so_many():
    network = BigiNetwork(GRAPH, Bigi(dim=8, batch=200, infomax_every=3), Run(threads=1))
    joined = ["discriminator" in step for step in network.epoch(np.random.default_rng(0))]
    assert joined[:5] == [True, False, False, True, False]


def test_the_discriminator_learns_only_where_the_graphs_differ():
    def accuracy(**options):
        return fitted(Bigi(dim=8, epochs=8, infomax=0.5, **options)).figures["discriminator"]

    assert accuracy(flip=0) == pytest.approx(0.5, abs=0.05)
    assert accuracy(flip=0.3) > 0.6


@pytest.mark.parametrize("method", [Bigi(dim=8, batch=600), LightGcn(dim=8, fanout=4)], ids=type)
@pytest.mark.parametrize("validation", [None, VALIDATION], ids=["refit", "validated"])
def test_a_killed_fit_resumes_to_the_same_model(method, validation, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    run = {"validation": validation, "checkpoint": Checkpoint(tmp_path / "fit.npz")}
    with pytest.raises(KeyboardInterrupt):
        fitted(method, progress=Reports(kill_at=5), **run)
    monkeypatch.undo()
    reports = Reports()
    resumed, whole = fitted(method, progress=reports, **run), fitted(method, validation=validation)
    assert [report["epoch"] for report in reports[:2]] == [0, 6]
    np.testing.assert_array_equal(resumed.match(resumed.queries), whole.match(whole.queries))
    assert (resumed.options, resumed.figures) == (whole.options, whole.figures)


def refitted(method, live, graph, progress):
    run = PriorWork(live).refitting(Run(threads=1, progress=progress), method, graph)
    return fit(method, graph, run)


@BOTH
def test_a_warm_fit_takes_few_epochs_and_places_new_users_and_items(method):
    method, reports = replace(method, epochs=10, start="random"), Reports()
    newcomers = [f"u{number}" for number in range(1, 40, 4)]  # of one taste, as is i5
    earlier = [row for row in rows_of(LOG) if row[0] not in newcomers and row[1] != "i5"]
    # From noise, two epochs would find no tastes, so the refit has them from the live version.
    graph, live = (
        Graph.of(LOG),
        nearkin.train(log_of(*earlier), method, start="spectral", threads=1),
    )
    warm = refitted(method, live, graph, reports)
    assert reports[-1]["epoch"] == 2
    assert warm.options["epochs"] == 10
    scores = warm.scores(graph, np.array([graph.users.row(user) for user in newcomers]))
    liked = [graph.items[item] for item in np.argsort(-scores.mean(axis=0))[:15]]
    assert "i5" in liked
    assert sum(int(item[1:]) % 4 == 1 for item in liked) >= 13


@BOTH
def test_a_chain_of_warm_fits_is_cut_before_it_overfits(method):
    warm, epochs = None, []
    for _ in range(8):
        embedding = fitted(replace(method, epochs=3), warm=warm)
        warm, epochs = embedding.warm, [*epochs, embedding.figures["epochs_run"]]
    assert epochs == [3, 1, 1, 1, 1, 1, 3, 1]


@pytest.mark.parametrize(
    ("change", "known", "reason"),
    [
        ({"dim": 4}, 1, "another shape"),
        ({"one_hop": False}, 1, "another shape"),
        ({"diagonal": True}, 1, "another shape"),
        ({"layers": 3}, 1, "another shape"),
        ({}, 0.2, "are new"),
    ],
)
def test_a_live_version_that_does_not_fit_is_passed_over_with_the_reason(change, known, reason):
    before, reports = Bigi(dim=8, epochs=1), Reports()
    warm = replace(fitted(before).warm, known=np.arange(GRAPH.n_nodes) < known * GRAPH.n_nodes)
    method = replace(before, **change)
    embedding = fitted(method, warm=warm, progress=reports)
    assert reason in reports[0]["stage"]
    np.testing.assert_array_equal(embedding.keys, fitted(method).keys)


@BOTH
def test_a_loss_that_turns_nan_is_an_error_with_a_remedy(method):
    with pytest.raises(InputError, match=r"NaN or infinite in epoch \d.*--set rate="):
        fitted(replace(method, rate=1e12, epochs=5))


@BOTH
@pytest.mark.parametrize("device", ["cuda:99", "gpu"])
def test_a_missing_device_is_an_error_with_a_remedy(method, device):
    with pytest.raises(InputError, match=f"no device {device} here.*--device cpu"):
        fitted(method, device=device)


def test_importing_the_methods_loads_no_heavy_library():
    code = (
        "import sys, nearkin_plugins.embedders.bigi, nearkin_plugins.embedders.lightgcn;"
        "print(*{'torch', 'dgl', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
