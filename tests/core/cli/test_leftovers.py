"""No copy of a user's data stays in the temporary folder, and no command overwrites its input."""

import gzip
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from servers import eventually

# Runs a command, and stops for good in a function that it calls while its copy exists.
PAUSED = """
import signal, sys, time
from pathlib import Path
from nearkin.cli.app import main

signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup

def pause(frame, event, argument):
    if event == "call" and frame.f_code.co_name == sys.argv[1]:
        sys.setprofile(None)
        Path("paused").touch()
        time.sleep(600)

sys.setprofile(pause)
main(sys.argv[2:])
"""


@pytest.fixture
def temporary(run, tmp_path, monkeypatch):
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    Path("log.csv.gz").write_bytes(gzip.compress(Path("log.csv").read_bytes()))
    return folder


@contextmanager
def paused_in(function, *command):
    with subprocess.Popen([sys.executable, "-c", PAUSED, function, *command]) as process:
        try:
            eventually(lambda: Path("paused").exists() or process.poll() is not None)
            yield process
        finally:
            process.kill()


def holds_users(folder):
    return any(b"u299" in path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_removes_the_unpacked_export(temporary, number):
    with paused_in("read_events", "train", "log.csv.gz") as process:
        assert holds_users(temporary)
        process.send_signal(number)
        assert process.wait() == -number
    assert not list(temporary.iterdir())


def test_the_next_command_clears_what_a_killed_restore_left_and_not_before(run, temporary):
    run("train", "log.csv", "--method=popular")
    run("record", "u299", "i1")
    run("backup", "backup.zip")
    with paused_in("copying", "restore", "backup.zip", "--store=other"):
        run("versions")
        assert holds_users(temporary)
    run("versions")
    assert not list(temporary.iterdir())


def test_a_link_in_the_temporary_folder_is_not_followed(run, temporary):
    Path("mine/files").mkdir(parents=True)
    (temporary / "nearkin-scratch-link").symlink_to(Path("mine").absolute())
    run("--version")
    assert [path.name for path in Path("mine").iterdir()] == ["files"]


@pytest.mark.parametrize(
    "command",
    [
        "embed log.csv --output log.csv",
        "embed log.csv --output ./parts/../log.csv",
        "embed parts --output parts/same.csv",
        "embed parts/*.csv --output parts/same.csv",
        "embed parts/same.csv --output log.csv",
        "plot log.csv --output log.csv",
        "evaluate other.csv --test log.csv --chart log.csv",
    ],
)
def test_no_command_writes_over_its_input(run, command):
    Path("parts").mkdir()
    os.link("log.csv", "parts/same.csv")
    before = Path("log.csv").read_bytes()
    assert "is an input of this command" in run(*command.split(), status=2)
    assert Path("log.csv").read_bytes() == Path("parts/same.csv").read_bytes() == before


def test_no_command_writes_over_its_store_or_job_file_but_over_its_last_output(run):
    Path("job.toml").write_text('data = "log.csv"\nmethod = "popular"')
    run("train", "--config=job.toml")
    run("record", "u1", "i1")
    for command in (
        "backup nearkin-store/events.sqlite",
        "backup job.toml --config=job.toml",
        "vectors --users nearkin-store/default/versions/1/users.parquet",
    ):
        assert "is an input of this command" in run(*command.split(), status=2)
    for _ in range(2):
        run("backup", "nearkin-store/backup.zip")
