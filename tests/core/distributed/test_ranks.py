"""Jobs of two ranks, on loopback."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

import nearkin
from logs import planted, write_csv
from nearkin.store.store import Store
from ports import free_port

LOG = planted(600, 560, tastes=8, timed=True)  # too many items for an exact SVD
LOOPBACK = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def train(folder, *flags):
    log = write_csv(LOG, folder / "log.csv")
    return ["train", str(log), "--store", str(folder / "store"), "--json", *flags]


def torchrun(folder, *flags):
    where = ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", *where]
    command += ["-m", "nearkin", *train(folder, *flags)]
    return subprocess.run(command, env=LOOPBACK, timeout=240, **PIPES)


@contextmanager
def two_machines(arguments, **impatient):
    """Two ranks with no common launcher, which would end one as soon as the other fails."""
    shared = LOOPBACK | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    shared |= {"WORLD_SIZE": "2", "LOCAL_RANK": "0"}
    code = (
        "import sys; from nearkin.cli.app import main; from nearkin.distributed import cluster;"
        "from nearkin_plugins.neural import training; training.SECONDS_BETWEEN_CHECKPOINTS = 0;"
        f"vars(cluster).update({impatient}); main(sys.argv[1:])"
    )
    with ExitStack() as stack:
        ranks = []
        for rank in "01":
            command = [sys.executable, "-c", code, *arguments, "--threads", "1"]
            process = subprocess.Popen(command, env=shared | {"RANK": rank}, **PIPES)
            ranks.append(stack.enter_context(process))
            stack.callback(process.kill)
        yield ranks


def test_spectral_on_two_ranks_scores_as_on_one_and_each_has_half_of_the_pairs(tmp_path):
    options = {"dim": 8, "sparse_weight": 1, "trend": 0.5, "history_days": 30, "weight_power": 0}
    done = torchrun(tmp_path, *(f"--set=spectral.{key}={v}" for key, v in options.items()))
    assert done.returncode == 0, done.stderr
    assert Store(tmp_path / "store").model().versions() == [json.loads(done.stdout)["version"]]
    shares = re.findall(r"among 2 ranks, with ([\d,]+), ([\d,]+) pairs", done.stderr)[-1]
    assert shares == ("4,500", "4,500")

    two = nearkin.load(tmp_path / "store")
    tuned = {k.removeprefix("spectral."): v for k, v in two.manifest.options.items() if "." in k}
    del tuned["share"]
    one, users = nearkin.train(LOG, "spectral", threads=1, **tuned), np.arange(600)
    ours, alone = (m.servable.scores(users) for m in (two, one))
    np.testing.assert_allclose(ours, alone, atol=1e-3 * alone.max())
    ours, alone = two.manifest.metrics, one.manifest.metrics
    assert ours.lead == pytest.approx(alone.lead, abs=2 * alone.lead_error)


def test_bigi_on_two_ranks_is_as_good_as_on_one(tmp_path):
    options = {"dim": 8, "epochs": 6, "temperature": 0.3}
    done = torchrun(tmp_path, "--method=bigi", *(f"--set={key}={v}" for key, v in options.items()))
    assert done.returncode == 0, done.stderr
    one = nearkin.train(LOG, "bigi", threads=1, **options).manifest.metrics
    lead = json.loads(done.stdout)["metrics"]["lead"]
    assert lead == pytest.approx(one.lead, abs=2 * one.lead_error)
    assert lead > 5 * one.lead_error


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "silent"])
def test_a_lost_rank_fails_the_job_which_publishes_nothing_and_resumes(tmp_path, fate):
    options = "--set=dim=8", "--set=epochs=12", "--set=temperature=0.3", "--set=fanout=4"
    arguments, stored = train(tmp_path, "--method=lightgcn", *options), Store(tmp_path / "store")
    with two_machines(arguments, SECONDS_OF_SILENCE=10) as (leader, other):
        assert any(line.startswith("lightgcn  1/12") for line in leader.stderr)
        other.send_signal(fate)
        assert leader.wait(60) == 1
        assert "lost another rank" in leader.stderr.read()
    assert stored.models() == []
    if fate == signal.SIGKILL:
        with two_machines(arguments) as (leader, other):
            result, progress = leader.communicate(timeout=240)
            assert (leader.returncode, other.wait(60)) == (0, 0), progress
        assert "resuming lightgcn after epoch" in progress
        assert json.loads(result)["metrics"]["lead"] > 0.05


def test_a_method_that_cannot_be_shared_is_refused_with_the_reason(tmp_path):
    with two_machines(train(tmp_path, "--method=deepwalk")) as (leader, other):
        assert (leader.wait(120), other.wait(60)) == (2, 0)
        assert "does not declare how to share a fit" in leader.stderr.read()
