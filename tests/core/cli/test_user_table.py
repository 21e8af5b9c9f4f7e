"""`--users`, from reading to erasure."""

import json
from pathlib import Path

import pytest
from pyarrow import csv

import nearkin
from members import MEMBERS, shelves_of, write_club

TRAIN = "train", "club.csv", "--method", "popular", "--store", "store"
NEWCOMER = f"m{MEMBERS}"  # from DE


@pytest.fixture
def table(run, tmp_path):
    return write_club(tmp_path)


def countries_for(user):
    return shelves_of(nearkin.load("store").recommend(user, 25).items) & {"DE", "FR", "JP"}


def test_a_stored_version_places_a_user_of_the_table(run, table):
    run(*TRAIN, "--users", "members.csv")
    assert countries_for(NEWCOMER) == {"DE"}
    assert "with such attributes" in run("recommend", NEWCOMER, "--store", "store")


def test_a_job_file_names_the_table(run, table):
    Path("job.toml").write_text('data = "club.csv"\nusers = "members.csv"\nmethod = "popular"\n')
    run("train", "--config", "job.toml", "--store", "store")
    assert countries_for(NEWCOMER) == {"DE"}


def test_a_changed_table_is_a_reason_to_train(run, table):
    command = *TRAIN, "--users", "members.csv", "--skip-unchanged"
    run(*command)
    assert "Nothing has changed" in run(*command)
    csv.write_csv(table[:-1], "members.csv")
    assert "Version 2" in run(*command)


def test_the_gate_refuses_a_table_that_is_cut_short_or_lacks_a_column(run, table):
    def reasons():
        with pytest.raises(AssertionError):
            run(*TRAIN, "--users", "members.csv")
        return " ".join(nearkin.load("store", version=next(versions)).manifest.objections)

    versions = iter([2, 3])
    run(*TRAIN, "--users", "members.csv")
    csv.write_csv(table[:300], "members.csv")
    assert "users with a row in the users table from 600 to 300" in reasons()
    csv.write_csv(table.drop_columns("age"), "members.csv")
    assert "age is missing or blank" in reasons()


def test_a_deleted_user_of_the_table_leaves_serving_training_and_the_store(run, table):
    run(*TRAIN, "--users", "members.csv")
    run("delete-user", NEWCOMER, "--store", "store")
    assert nearkin.load("store").user_attributes(NEWCOMER) == {}
    run(*TRAIN, "--users", "members.csv")
    assert NEWCOMER not in nearkin.load("store").trained.user_table.items
    run("prune", "--deleted-users", "--store", "store")
    with pytest.raises(nearkin.NotFoundError):
        nearkin.load("store", version=1)


def test_a_table_of_other_ids_is_named_in_a_warning(run, table):
    Path("members.csv").write_text("member,country\nM1,DE\nM2,FR\n")
    warnings = json.loads(run(*TRAIN, "--users", "members.csv", "--json"))["warnings"]
    assert any("only 0 of the log's 600 users" in one and "case" in one for one in warnings)


def test_advice_names_the_flags_of_the_users_table(run, table):
    Path("members.csv").write_bytes("member,title,town\nm1,Dr,Köln\n".encode("cp1252"))
    assert "--users-encoding" in run(*TRAIN, "--users", "members.csv", status=2)
    run(*TRAIN, "--users", "members.csv", "--users-encoding", "cp1252")
    assert nearkin.load("store").user_attributes("m1") == {"title": "Dr", "town": "Köln"}


def test_inspect_shows_how_the_table_was_read(run, table):
    command = "inspect", "club.csv", "--users", "members.csv"
    summary = json.loads(run(*command, "--json"))["users_table"]
    assert (summary["covered"], summary["without_events"]) == (600, 30)
    assert summary["attributes"]["age"]["kind"] == "numbers"
    assert "600 of 600" in run(*command)


def test_evaluate_takes_the_table(run, table):
    assert "popular" in run("evaluate", "club.csv", "--users", "members.csv", "--method", "popular")


def test_a_user_without_events_has_a_list_but_no_vector(run, table):
    run(*TRAIN, "--users", "members.csv")
    run("recommend", "--all", "--output", "lists.csv", "--store", "store")
    assert NEWCOMER in csv.read_csv("lists.csv")["user"].to_pylist()
    assert nearkin.load("store").recommender.user_vectors([NEWCOMER])[0] == []
