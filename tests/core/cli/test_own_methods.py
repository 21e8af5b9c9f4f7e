"""A method of one's own: from a file, as an object, as a new package, and tuned."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest

import nearkin
from logs import log_of, planted, rows_of
from methods import Svd
from nearkin import InputError, PluginError, option

EXAMPLE = Path(__file__).parents[3] / "examples" / "nearkin-svd"
SVD = "--plugin", EXAMPLE / "nearkin_svd.py", "--method", "svd"


def test_new_plugin_writes_the_example_which_has_at_most_30_lines(run):
    run("new-plugin", "svd")
    written = {path.name: path.read_text() for path in Path("nearkin-svd").iterdir()}
    assert written == {name: (EXAMPLE / name).read_text() for name in written}
    assert (len(written), written["nearkin_svd.py"].count("\n") <= 30) == (3, True)
    assert "exists" in run("new-plugin", "svd", status=2)


@pytest.mark.parametrize(("name", "words"), [("../up", "small letters"), ("bigi", "already")])
def test_new_plugin_refuses_a_name_that_would_not_work(run, name, words):
    assert words in run("new-plugin", name, status=2)


def test_a_method_from_a_file_trains_and_its_model_answers_without_it(run):
    assert "svd (method, from nearkin_svd.py" in run("methods", *SVD[:2])
    assert json.loads(run("train", "log.csv", *SVD, "--json"))["metrics"]["lead"] > 0.1
    assert "no plugin svd" in run("methods", "svd", status=2)
    assert nearkin.load("nearkin-store").recommend("u0").source == "trained"


TRANSFORM = """
from dataclasses import dataclass

import nearkin


@dataclass(frozen=True)
class Same(nearkin.Transform):
    name = "same"

    def apply(self, log):
        return log


@nearkin.hookimpl
def graph_transforms():
    return [Same]
"""


@pytest.mark.parametrize(
    ("source", "recipe"),
    [
        (SVD[1].read_text(), 'method = "svd"\ntune = 2'),
        (TRANSFORM, 'method = "popular"\n[[transforms]]\nname = "same"'),
    ],
    ids=["method", "transform"],
)
def test_a_job_is_not_skipped_once_its_plugin_has_been_edited(run, source, recipe):
    job = (
        'data = "log.csv"\nplugin = "mine.py"\nskip_unchanged = true\ngate.beat_popularity = false'
    )
    Path("job.toml").write_text(f"{job}\n{recipe}")
    skipped = []
    for edit in "", "", "# another idea":
        Path("mine.py").write_text(source + edit)
        skipped.append(json.loads(run("train", "--config", "job.toml", "--json"))["skipped"])
    assert skipped == [False, True, False]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("import numpy", "import nonpy", "mine.py, line 3 failed to load: ModuleNotFoundError"),
        ("class Svd(", "class Svd((", "SyntaxError"),
        ("@hookimpl", "", "registers nothing"),
        ("def embedders", "def indexes", "installed as a package"),
        ("@dataclass(frozen=True)", "", "put @dataclass(frozen=True) above it"),
        ("(4, 128)", "(0, 128)", "cannot be searched over"),
    ],
)
def test_a_mistake_in_a_plugin_file_is_named(run, old, new, words):
    Path("mine.py").write_text(SVD[1].read_text().replace(old, new))
    assert words in run("train", "log.csv", "--plugin", "mine.py", "--method", "svd", status=2)


def test_tuning_beats_the_default_and_repeats_with_its_seed(run):
    plain, tuned, again = (
        json.loads(run("train", "log.csv", *SVD, "--tune", trials, "--force", "--json"))
        for trials in (0, 10, 10)
    )
    assert tuned["options"] == again["options"]
    assert tuned["options"]["dim"] < plain["options"]["dim"]  # there are six tastes
    assert tuned["metrics"]["lead"] > plain["metrics"]["lead"] + 2 * plain["metrics"]["lead_error"]


@pytest.mark.parametrize(
    ("flags", "words"), [((), "declares no range"), ((*SVD, "--set", "dim=16"), "is set")]
)
def test_tuning_with_nothing_to_search_is_refused(run, flags, words):
    assert words in run("train", "log.csv", "--tune", 3, *flags, status=2)


def test_evaluate_tunes_the_methods_that_declare_a_range(run):
    flags = *SVD, "--method", "popular", "--tune", 10, "--json"
    assert json.loads(run("evaluate", "log.csv", *flags))["results"][1]["options"]["dim"] < 16
    assert "declares no range" in run("evaluate", "log.csv", "--tune", 3, status=2)


def test_tuning_passes_over_a_setting_that_the_method_refuses():
    @dataclass(frozen=True)
    class Fussy(Svd):
        dim: int = option(2, "", search=(2, 40))
        scorer: str = option("mlp", "", search=("dot", "mlp"))

        def fit(self, graph, run):
            if self.dim > 12:
                raise InputError("Too long.")
            return super().fit(graph, run)

    options = nearkin.train(planted(), Fussy(), tune=15, threads=1).manifest.options
    assert (2 < options["dim"] <= 12, options["scorer"]) == (True, "dot")


def test_a_model_from_python_is_saved_through_the_gate(tmp_path):
    good, short = (
        nearkin.train(log, Svd()) for log in (planted(), log_of(*rows_of(planted())[:900]))
    )
    assert nearkin.save(good, tmp_path) == 1
    with pytest.raises(InputError, match="Version 2 is stored, but not live"):
        nearkin.save(short, tmp_path)
    assert nearkin.load(tmp_path).recommend("u0") == good.recommend("u0")
    assert nearkin.save(short, tmp_path, force=True) == 3


def test_a_class_in_place_of_an_instance_and_a_missing_name_are_explained():
    with pytest.raises(InputError, match="an instance"):
        nearkin.train(planted(), Svd)
    with pytest.raises(PluginError, match="has no name"):
        type("Nameless", (nearkin.Embedder,), {"fit": None})()
