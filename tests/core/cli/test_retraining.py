import json
import re
from pathlib import Path

import pytest

from logs import log_of, planted, rows_of, write_csv
from nearkin.cli.app import main
from nearkin.jobs.job_file import read_job_file
from nearkin.plugin.registry import Registry

JOB = """
data = "log.csv"
store = "store"
model = "shop"
seed = 4
include_seen = true

[reading]
weight = "none"

[method]
name = "als"
dim = 6
epochs = 3

[gate]
max_fall = 100
max_turnover = 1
beat_popularity = false
"""


@pytest.fixture
def run(tmp_path, capsys):
    """Runs a command with the job file, and gives what it printed."""
    write_csv(planted(), tmp_path / "log.csv")
    write_csv(log_of(*rows_of(planted())[:2000]), tmp_path / "short.csv")
    (tmp_path / "job.toml").write_text(JOB)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit, match=str(status)):
            main([*map(str, arguments), "--config", str(tmp_path / "job.toml")])
        printed = capsys.readouterr()
        if "--json" in arguments:
            return json.loads(printed.out)
        return printed.err if status == 2 else printed.out

    return run


def test_a_short_export_ends_with_status_3_and_can_be_promoted_and_rolled_back(run, tmp_path):
    assert "Version 1 of the model shop is live," in run("train")
    assert "events from 4,500 to 2,000" in run("train", tmp_path / "short.csv", status=3)
    refused = run("train", tmp_path / "short.csv", "--skip-unchanged", "--json", status=3)
    assert (refused["version"], refused["promoted"], refused["skipped"]) == (2, False, True)
    first, second = run("versions", "--json")
    assert (first["live"], second["state"]) == (True, "refused")
    assert second["reasons"] == refused["reasons"]
    assert re.search(r"\n2 +refused .* \d+% from 1\n(.|\n)*cut short", run("versions"))
    run("promote", 2)
    assert "unknown" in run("recommend", "u299")
    assert "Version 1 " in run("rollback")
    assert "unknown" not in run("recommend", "u299")
    assert "no earlier live version" in run("rollback", status=2)
    assert "no version 7" in run("promote", 7, status=2)


def test_flags_override_the_file_and_leave_the_rest_of_it(run, tmp_path):
    filed = run("train", "--json")
    assert (filed["seed"], filed["method"], filed["options"]["dim"]) == (4, "als", 6)
    flags = "--seed", 0, "--set", "dim=7", "--gate", "max-shrink=0.9", "--no-include-seen"
    mixed = run("train", tmp_path / "short.csv", *flags, "--json")
    assert (mixed["seed"], mixed["options"]["dim"], mixed["options"]["epochs"]) == (0, 7, 3)
    assert run("train", "--method", "popular", "--json")["options"] == {}
    assert run("prune", "--keep", 1) == "Removed: 1\nKept: 2, 3\n"
    assert "weight" not in run("inspect", "--json")["columns"]
    assert "weight" in run("inspect", "--weight", "weight", "--json")["columns"]


def test_the_job_file_of_the_manual_is_sound(tmp_path):
    manual = (Path(__file__).parents[3] / "docs/retraining.md").read_text()
    (tmp_path / "job.toml").write_text(re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1])
    file = read_job_file(tmp_path / "job.toml")
    file.check(Registry())
    assert file.job.skip_unchanged
