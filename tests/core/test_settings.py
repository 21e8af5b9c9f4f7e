import inspect
import json
from pathlib import Path

import pytest

import generate
import nearkin
from logs import planted, write_csv
from nearkin.cli.app import main
from nearkin.jobs.job_file import read_job_file
from nearkin.options import options_of
from nearkin.settings import JobSettings, RecipeSettings

TRANSFORM = """
import nearkin

class Same(nearkin.Transform):
    name = "same"

    def apply(self, log):
        return log

@nearkin.hookimpl
def graph_transforms():
    return [Same]
"""


@pytest.fixture
def is_skipped(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_csv(planted(40, 30, events=8), tmp_path / "log.csv")

    def is_skipped(*flags):
        command = "train log.csv --method popular --gate beat_popularity=no --skip-unchanged --json"
        with pytest.raises(SystemExit, match="0"):
            main([*command.split(), *flags])
        return json.loads(capsys.readouterr().out)["skipped"]

    return is_skipped


def test_each_setting_is_a_flag_a_key_and_for_a_recipe_a_keyword(tmp_path):
    flags = {flag for p in generate.own_commands()["train"].params for flag in p.opts}
    declared = options_of(RecipeSettings) | options_of(JobSettings)
    assert {f"--{name.replace('_', '-')}" for name in declared} <= flags
    assert options_of(RecipeSettings).keys() <= inspect.signature(nearkin.train).parameters.keys()
    (tmp_path / "job.toml").write_text('split = "last"\nkeep = 7')
    job = read_job_file(tmp_path / "job.toml").job
    assert (job.recipe.split, job.keep) == ("last", 7)


def test_only_a_setting_that_decides_the_model_is_a_reason_to_train(is_skipped):
    runs = [], ["--threads", "1", "--keep", "2"], ["--split", "random"]
    assert [is_skipped(*flags) for flags in runs] == [False, True, False]


@pytest.mark.parametrize("installed", [False, True])
def test_an_edited_plugin_is_a_reason_to_train(is_skipped, tmp_path, monkeypatch, installed):
    if installed:
        (about := tmp_path / "mine-1.dist-info").mkdir()
        (about / "METADATA").write_text("Name: mine\nVersion: 1\n")
        (about / "entry_points.txt").write_text("[nearkin]\nmine = my_transform\n")
        monkeypatch.syspath_prepend(tmp_path)
    flags = ["--transform", "same", *([] if installed else ["--plugin", "my_transform.py"])]
    skipped = []
    for edit in "", "", "# another idea":
        Path("my_transform.py").write_text(TRANSFORM + edit)
        skipped.append(is_skipped(*flags))
    assert skipped == [False, True, False]
