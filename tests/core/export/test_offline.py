import csv

import numpy as np
import pyarrow.parquet as pq
import pytest

import nearkin
from logs import planted
from methods import Svd
from nearkin.cli.app import main
from nearkin.export import lists
from servers import publish


@pytest.fixture(scope="module")
def model():
    return nearkin.train(planted(items=240), Svd())


@pytest.fixture
def run(model, tmp_path, capsys, monkeypatch):
    publish(tmp_path / "store", model)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lists, "_BATCH_ROWS", 500)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit, match=str(status)):
            main([*map(str, arguments), "--store", "store"])
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


def rows(path):
    return [tuple(row.values()) for row in pq.read_table(path).to_pylist()]


def test_everyones_lists_are_written_as_they_are_served(run, model):
    run("recommend", "--all", "-k", 3, "--output", "lists.parquet")
    assert rows("lists.parquet") == [
        (user, rank, item, score)
        for user in model.trained.graph.users
        for rank, (item, score, _) in enumerate(model.recommend(user, 3), 1)
    ]


def test_every_items_similar_items_are_written_as_they_are_served(run, model):
    run("similar", "--all", "-k", 3, "--output", "similar.parquet")
    assert pq.read_schema("similar.parquet").names == ["item", "rank", "similar", "score"]
    assert rows("similar.parquet") == [
        (item, rank, other, pytest.approx(score, abs=1e-5))
        for item in model.trained.graph.items
        for rank, (other, score, _) in enumerate(model.similar(item, 3), 1)
    ]
    assert model.similar("i1").items[0] in run("similar", "i1")


def test_an_unknown_item_leaves_no_file(run, tmp_path):
    assert "does not know the item 'x'" in run("similar", "i1", "x", "--output", "a.csv", status=2)
    assert [path.name for path in tmp_path.iterdir()] == ["store"]


def test_vectors_give_the_scores_in_either_format(run, model, tmp_path):
    run("vectors", "--users", "users.parquet", "--items", "items.csv")
    users = dict(rows("users.parquet"))
    header, *items = csv.reader((tmp_path / "items.csv").read_text().splitlines())
    assert header == ["item", "bias", "v0", "v1", "v2", "v3", "v4", "v5"]
    scores = np.array([row[1:] for row in items], float) @ [1, *users["u7"]]
    served = model.recommender.score("u7", [row[0] for row in items]).scores
    np.testing.assert_allclose(scores, served, atol=1e-5)
    assert len(users) == 300


def test_each_export_names_its_space(run, model, tmp_path):
    space = model.manifest.space
    assert space in run("vectors", "--tastes", "tastes.parquet", "--items", "items.csv")
    assert pq.read_schema("tastes.parquet").metadata[b"space"].decode() == space
    assert (tmp_path / "items.csv.space").read_text().strip() == space


def test_similar_users_are_the_nearest_of_the_exported_tastes(run):
    run("vectors", "--tastes", "tastes.parquet")
    tastes = dict(rows("tastes.parquet"))
    seeds = np.add(tastes.pop("u1"), tastes.pop("u7"))
    nearest = sorted(tastes, key=lambda user: -seeds @ tastes[user])[:5]
    run("similar-users", "u1", "u7", "-k", 5, "--output", "alike.parquet")
    assert [row[:2] for row in rows("alike.parquet")] == list(enumerate(nearest, 1))
    assert nearest[0] in run("similar-users", "u1", "u7")
    assert "No user has the attribute age" in run(
        "similar-users", "u1", "--filter", "age=3", status=2
    )


@pytest.mark.parametrize(("other", "warns"), [("nobody", True), ("u7", False), ("u1", False)])
def test_similar_users_warns_of_seeds_that_it_ignores(model, tmp_path, capsys, other, warns):
    publish(tmp_path / "store", model)
    with pytest.raises(SystemExit, match="0"):
        main(["similar-users", "u1", other, "--store", str(tmp_path / "store")])
    assert ("Only 1 of the 2 users counted" in capsys.readouterr().err) == warns


def test_a_mailing_takes_a_limit_for_each_item(run):
    run("recommend", "--all", "-k", 3, "--max-per-item", 5, "--output", "lists.parquet")
    items = [item for _, _, item, _ in rows("lists.parquet")]
    assert (len(items), max(map(items.count, items))) == (900, 5)
    assert "--output" in run("recommend", "--all", "--max-per-item", 5, status=2)


def test_vectors_follow_the_event_log(run):
    run("record", "newcomer", "i1", "novelty")
    run("delete-user", "u1")
    run("vectors", "--users", "users.parquet", "--items", "items.parquet")
    users = dict(rows("users.parquet"))
    assert ("newcomer" in users, "u1" in users) == (True, False)
    assert rows("items.parquet")[-1][0] == "novelty"
    assert "--users FILE" in run("vectors", status=2)
