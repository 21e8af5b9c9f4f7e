"""Long exports run in forked processes. Each test starts a program, so that pytest never forks."""

import signal
import subprocess
import sys

import psutil
import pyarrow.parquet as pq
import pytest

from command_runner import runner
from servers import eventually, publish, trained

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks.")

# The command, with every export counted as long, and cut into many batches.
FORKING = """
import os, sys
from nearkin.cli.app import main
from nearkin.export import lists, neighbours, pool

pool._LISTS_WORTH_A_FORK = 1
lists._BATCH_ROWS = neighbours._BATCH_ROWS = 200
os.register_at_fork(after_in_parent=lambda: print("forked", flush=True))
main(sys.argv[1:])
"""

# Two workers, each of which prints its process id and then waits.
WAITING = """
import os, time
from nearkin.export.pool import export_pool

def wait(recommender, ids):
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(600)

with export_pool(None, ["id"] * 5000, lambda recommender, ids: None, 2) as pool:
    pool.map(wait, [["a"], ["b"]])
"""

PLACEMENTS = """
[search]
synonyms = [["sofa", "couch"]]

[placements.home]
k = 4
filter = ["price=10.."]

[[placements.home.rules]]
name = "Offer"
pin = "i50"
position = 2
"""


@pytest.mark.parametrize(
    "command",
    [
        "recommend --all --placement home --boost shelf=s1:2",
        "recommend --all -k 3 --max-per-item 12",
        "similar --all -k 3 --filter price=..60",
    ],
)
def test_forks_write_what_one_thread_does(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    publish("nearkin-store", trained())
    (tmp_path / "placements.toml").write_text(PLACEMENTS)
    run = runner(capsys)
    run("placements", "apply", "placements.toml")
    run(*command.split(), "--threads", 1, "--output", "thread.parquet")

    flags = ["--threads", "2", "--output", "forks.parquet"]
    printed = subprocess.check_output([sys.executable, "-c", FORKING, *command.split(), *flags])

    assert printed.split().count(b"forked") == 2
    ours = pq.read_table("forks.parquet")
    plain = pq.read_table("thread.parquet")
    assert len(ours) > 300
    assert ours.drop_columns("score") == plain.drop_columns("score")
    assert ours["score"].to_pylist() == pytest.approx(plain["score"].to_pylist(), abs=1e-5)


@pytest.fixture
def waiting():
    """A program with a pool at work, and the processes of its two workers."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WAITING], text=True, **pipes) as program:
        try:
            yield program, [psutil.Process(int(program.stdout.readline())) for _ in range(2)]
        finally:
            program.kill()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_killed_worker_fails_the_export(waiting):
    program, (first, second) = waiting
    first.kill()
    assert "was killed, so nothing was written" in program.stderr.read()
    assert program.wait() == 1
    assert has_ended(second)


def test_no_worker_outlives_a_killed_export(waiting):
    program, workers = waiting
    program.send_signal(signal.SIGKILL)
    assert eventually(lambda: all(map(has_ended, workers)))
