"""Jobs of two ranks, on loopback or in network namespaces of their own."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import numpy as np
import pandas as pd
import pytest

import nearkin
from logs import planted, write_csv
from namespaces import linked_machines
from nearkin.store.store import Store
from ports import free_port

LOG = planted(600, 560, tastes=8, timed=True)  # too many items for an exact SVD
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo"}
PATIENCE = 900  # seconds, for a busy machine
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def train(folder, *flags):
    log = write_csv(LOG, folder / "log.csv")
    return ["train", str(log), "--store", str(folder / "store"), "--json", *flags]


def torchrun(*arguments):
    where = ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", *where]
    command += ["-m", "nearkin", *arguments]
    return subprocess.run(command, env=os.environ | LOOPBACK, timeout=PATIENCE, **PIPES)


@contextmanager
def two_machines(arguments, starters=(subprocess.Popen,) * 2, **impatient):
    """Two ranks with no common launcher, which would end one as soon as the other fails."""
    shared = os.environ | LOOPBACK | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    shared |= {"WORLD_SIZE": "2", "LOCAL_RANK": "0"}
    code = (
        "import sys; from nearkin.cli.app import main; from nearkin.distributed import cluster;"
        "from nearkin.store import lease; lease.SECONDS = 2;"
        "from nearkin_plugins.neural import training; training.SECONDS_BETWEEN_CHECKPOINTS = 0;"
        f"vars(cluster).update({impatient}); main(sys.argv[1:])"
    )
    with ExitStack() as stack:
        ranks = []
        for rank, start in zip("01", starters, strict=True):
            command = [sys.executable, "-c", code, *arguments, "--threads", "1"]
            process = start(command, env=shared | {"RANK": rank}, **PIPES)
            ranks.append(stack.enter_context(process))
            stack.callback(process.kill)
        yield ranks


def assert_resumes(*job):
    with two_machines(*job) as (leader, other):
        result, progress = leader.communicate(timeout=PATIENCE)
        assert (leader.returncode, other.wait(60)) == (0, 0), progress
    assert "resuming lightgcn after epoch" in progress
    assert json.loads(result)["metrics"]["lead"] > 0.05
    return progress


def test_spectral_on_two_ranks_scores_as_on_one_and_each_has_half_of_the_pairs(tmp_path):
    options = {"dim": 8, "sparse_weight": 1, "trend": 0.5, "history_days": 30, "weight_power": 0}
    done = torchrun(*train(tmp_path, *(f"--set=spectral.{key}={v}" for key, v in options.items())))
    assert done.returncode == 0, done.stderr
    assert Store(tmp_path / "store").model().versions() == [json.loads(done.stdout)["version"]]
    shares = re.findall(r"among 2 ranks, with ([\d,]+), ([\d,]+) pairs", done.stderr)[-1]
    assert shares == ("4,500", "4,500")

    two = nearkin.load(tmp_path / "store")
    tuned = {k.removeprefix("spectral."): v for k, v in two.manifest.options.items() if "." in k}
    del tuned["share"]
    one = nearkin.train(LOG, "spectral", threads=1, **tuned)
    users = np.arange(600)
    ours, alone = (m.trained.scores(users) for m in (two, one))
    np.testing.assert_allclose(ours, alone, atol=1e-3 * alone.max())
    ours = two.manifest.metrics
    alone = one.manifest.metrics
    error = np.hypot(ours.lead_error, alone.lead_error)  # each measures its own sample of the users
    assert ours.lead == pytest.approx(alone.lead, abs=2 * error)

    lists = tmp_path / "lists.parquet"
    store = tmp_path / "store"
    done = torchrun("recommend", "--all", f"--store={store}", f"--output={lists}")
    assert done.returncode == 0, done.stderr
    written = pd.read_parquet(lists).groupby("user").item.agg(tuple)
    assert written.to_dict() == {u: tuple(two.recommend(u).items) for u in LOG.users}


def test_bigi_on_two_ranks_is_as_good_as_on_one(tmp_path):
    options = {"dim": 8, "epochs": 6, "temperature": 0.3}
    done = torchrun(
        *train(tmp_path, "--method=bigi", *(f"--set={k}={v}" for k, v in options.items()))
    )
    assert done.returncode == 0, done.stderr
    one = nearkin.train(LOG, "bigi", threads=1, **options).manifest.metrics
    lead = json.loads(done.stdout)["metrics"]["lead"]
    assert lead == pytest.approx(one.lead, abs=2 * one.lead_error)
    assert lead > 5 * one.lead_error


SLOW = (
    "--method=lightgcn",
    *(f"--set={s}" for s in ("dim=8", "epochs=12", "temperature=0.3", "fanout=4")),
)


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "silent"])
def test_a_lost_rank_fails_the_job_which_publishes_nothing_and_resumes(tmp_path, fate):
    with two_machines(train(tmp_path, *SLOW), SECONDS_OF_SILENCE=10) as (leader, other):
        assert any(line.startswith("lightgcn  1/12") for line in leader.stderr)
        other.send_signal(fate)
        assert leader.wait(60) == 1
        assert "lost another rank" in leader.stderr.read()
    assert Store(tmp_path / "store").models() == []
    if fate == signal.SIGKILL:
        assert_resumes(train(tmp_path, *SLOW))


def test_machines_that_share_only_a_bucket_stop_when_their_link_is_cut_and_resume(bucket, tmp_path):
    header, *rows = write_csv(LOG, tmp_path / "log.csv").read_text().splitlines(keepends=True)
    for part in 0, 1:
        bucket.objects.put(f"log/{part}.csv", "".join([header, *rows[part::2]]).encode())
    arguments = "train", f"{bucket.url}/log", f"--store={bucket.url}/store", "--json", *SLOW
    with linked_machines(bucket.relay.port, tmp_path) as machines:
        starters = [machine.start for machine in machines]
        with two_machines(arguments, starters, SECONDS_OF_SILENCE=10) as ranks:
            assert any(line.startswith("lightgcn  1/12") for line in ranks[0].stderr)
            machines[1].ip("link set wire down")
            for rank in ranks:
                assert rank.wait(60) == 1
                assert "lost another rank" in rank.stderr.read()
        assert Store(f"{bucket.url}/store").models() == []
        machines[1].ip("link set wire up")
        assert "alone reads" not in assert_resumes(arguments, starters)
    assert Store(f"{bucket.url}/store").model().live() == 1


def test_a_method_that_cannot_be_shared_is_refused_with_the_reason(tmp_path):
    with two_machines(train(tmp_path, "--method=deepwalk")) as (leader, other):
        assert (leader.wait(PATIENCE), other.wait(60)) == (2, 0)
        assert "does not declare how to share a fit" in leader.stderr.read()
