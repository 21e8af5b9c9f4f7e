"""train, recommend, evaluate and methods, as a user runs them."""

import csv
import json
import shlex
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

import nearkin
from logs import planted, rows_of

LOG = planted()
QUICK = "--method", "spectral", "--set", "dim=8"


def test_train_then_recommend_gives_everyone_unseen_items(run, tmp_path):
    trained = json.loads(run("train", "log.csv", *QUICK, "--json"))
    assert (trained["version"], trained["method"], trained["promoted"]) == (1, "spectral", True)
    assert trained["metrics"]["lead"] > 0.2
    for name in "all.csv", "all.parquet":
        run("recommend", "--all", "-k", "5", "--output", name)
    rows = list(csv.DictReader((tmp_path / "all.csv").read_text().splitlines()))
    assert (list(rows[0]), len(rows)) == (["user", "rank", "item", "score"], 5 * 300)
    assert not {(row["user"], row["item"]) for row in rows} & {row[:2] for row in rows_of(LOG)}
    assert pq.read_table("all.parquet")["item"].to_pylist() == [row["item"] for row in rows]
    assert nearkin.load("nearkin-store").recommend("u0", k=5).items == [r["item"] for r in rows[:5]]
    assert "popular" in run("recommend", "stranger")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("train missing.csv", "missing.csv"),
        ("train empty.csv", "empty.csv"),
        ("train log.csv --user buyer", "buyer"),
        ("train log.csv --method spectrl", "Did you mean spectral"),
        ("train log.csv --method spectral --set dims=3", "Did you mean dim"),
        ("train log.csv --set dim", "KEY=VALUE"),
        ("train log.csv --transform min-counts:user=99", "leaves no events"),
        ("train log.csv --model ../up", "cannot be a model's name"),
        ("recommend u0", "nearkin train"),
        ("recommend", "--all"),
        ("evaluate log.csv --split time", "--time"),
        ("evaluate log.csv --test log.csv", "--include-seen"),
        ("evaluate log.csv --chart chart.doc", ".png"),
    ],
)
def test_a_mistake_exits_with_2_and_names_the_remedy(run, tmp_path, arguments, words):
    (tmp_path / "empty.csv").touch()
    assert words in run(*arguments.split(), status=2)
    assert not list(tmp_path.glob("nearkin-store/*/versions/*"))


def test_evaluate_sets_methods_beside_popularity(run, tmp_path):
    arguments = (
        "evaluate",
        "log.csv",
        "--method",
        "popular",
        "--method",
        "spectral:dim=8",
        "-k",
        "5",
    )
    baseline, popular, spectral = json.loads(run(*arguments, "--json"))["results"]
    assert (baseline["method"], baseline["metrics"]) == ("popularity", popular["metrics"])
    assert spectral["intervals"]["ndcg@5"][0] > baseline["intervals"]["ndcg@5"][1]
    assert spectral["metrics"]["coverage@5"] > 5 * baseline["metrics"]["coverage@5"]
    groups = spectral["by_activity"].values()
    mean = sum(g["users"] * g["recall@5"] for g in groups) / sum(g["users"] for g in groups)
    assert mean == pytest.approx(spectral["metrics"]["recall@5"])
    assert f"{100 * spectral['metrics']['ndcg@5']:.2f}" in run(*arguments, "--chart", "chart.svg")
    assert "spectral:dim=8" in (tmp_path / "chart.svg").read_text()


def test_a_test_table_with_labels_is_link_prediction(run, tmp_path):
    rows = [f"u{u},i{i},{int(u % 6 == i % 6)}" for u in range(20) for i in range(30)]
    (tmp_path / "test.csv").write_text(
        "\n".join(["user,item,label", "new,i1,1", "u1,new,0", *rows])
    )
    result = json.loads(run("evaluate", "log.csv", "--test", "test.csv", *QUICK, "--json"))
    baseline, spectral = (row["metrics"]["auc_roc"] for row in result["results"])
    assert (result["edges"], result["non_edges"]) == (101, 501)
    assert baseline < 0.6 < 0.95 < spectral


def test_link_prediction_scores_the_right_items_beside_a_heavy_user(run, tmp_path):
    events = [f"{user},{item}" for user, item, *_ in rows_of(LOG)]
    events += [f"bot,a{number}" for number in range(600)]  # these ids sort before the others
    (tmp_path / "bot.csv").write_text("\n".join(["user,item", *events]))
    rows = [f"u{u},i{i},{int(u % 6 == i % 6)}" for u in range(20) for i in range(30)]
    (tmp_path / "test.csv").write_text("\n".join(["user,item,label", *rows]))
    result = json.loads(run("evaluate", "bot.csv", "--test", "test.csv", *QUICK, "--json"))
    assert result["results"][-1]["metrics"]["auc_roc"] > 0.9


def test_methods_lists_each_plugin_with_its_options(run):
    listed = run("methods")
    assert all(words in listed for words in ("auto (method", "epochs=8", "min-counts", "exact"))


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [("--help", "numpy grpc"), ("methods", "torch dgl numba duckdb sklearn")],
)
def test_a_command_imports_nothing_heavy_that_it_does_not_need(command, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "nearkin", command]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.split("|")[-1].strip() for line in lines}
    assert "typer" in imported
    assert not imported & set(unwanted.split())


def test_a_job_run_from_elsewhere_keeps_its_store_and_gives_a_hint_that_works(run, tmp_path):
    (job := tmp_path / "my jobs" / "job.toml").parent.mkdir()
    job.write_text('data = "../log.csv"\nmodel = "shop"\nmethod = "popular"\n')
    assert f"is live, in {job.parent / 'nearkin-store'}" in run("train", "--config", job)
    command = [sys.executable, "-m", "nearkin", "train", "--config", job]
    command += ["--transform", "min-counts:item=30"]  # which leaves too little
    hint = subprocess.run(command, capture_output=True, text=True).stdout.split("`")[-2]
    run(*shlex.split(hint)[1:])
    assert nearkin.load(job.parent / "nearkin-store", "shop").manifest.review.against == 1
