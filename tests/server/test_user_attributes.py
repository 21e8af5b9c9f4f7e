"""`UpsertUsers` and `GetUser`, and what becomes of upserts."""

import pytest
from google.protobuf.json_format import MessageToDict
from pyarrow import csv

import nearkin
from command_runner import runner
from members import MEMBERS, shelves_of, write_club
from nearkin.live import user_attributes
from nearkin.query.filters import Equal
from nearkin_proto.messages import event, item, user
from servers import ids, refused, serving
from web import fetch

NEWCOMER = f"m{MEMBERS}"  # from DE


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NEARKIN_STORE", "store")
    return runner(capsys)


@pytest.fixture
def table(tmp_path):
    return write_club(tmp_path)


@pytest.fixture
def train(run, table):
    return lambda *flags: run("train", "club.csv", "--method", "popular", "--force", *flags)


@pytest.fixture
def client(train, tmp_path):
    train("--users", "members.csv")
    with serving(tmp_path / "store", http_port=0) as client:
        yield client


def countries(items):
    return shelves_of(items) & {"DE", "FR", "JP"}


def attributes_of(client, name):
    return MessageToDict(client.get_user(name)).get("attributes", {})


def test_an_upsert_places_a_new_user_at_once(client):
    client.upsert_users([user("eva", {"country": "JP", "age": "70", "likes": ["tea", "go"]})])
    assert countries(ids(client.recommend("eva", 25))) == {"JP"}
    assert attributes_of(client, "eva") == {"country": "JP", "age": 70, "likes": ["tea", "go"]}


def test_an_upsert_changes_only_what_it_names(client, table):
    client.upsert_users([user(NEWCOMER, {"country": "FR"}), user(NEWCOMER, {"sign": None})])
    assert attributes_of(client, NEWCOMER) == {
        "country": "FR",
        "age": table["age"][MEMBERS].as_py(),
    }
    assert countries(ids(client.recommend(NEWCOMER, 25))) == {"FR"}


def test_an_upsert_names_its_new_attributes_once(client):
    mistyped = [user("eva", {"contry": "FR", "age": 30})]
    assert client.upsert_users(mistyped).new_attributes == ["contry"]
    assert client.upsert_users(mistyped).new_attributes == []
    priced = [item("JP3", {"price": 3})]
    assert client.upsert_items(priced).new_attributes == ["price"]
    assert client.upsert_items(priced).new_attributes == []


def test_the_commands_point_out_a_mistyped_attribute(run, train):
    train("--users", "members.csv")
    printed = run("upsert-user", "eva", "--set", "contry=FR", "--set", "age=30")
    assert "New attribute: contry. Did you mean country?" in printed
    assert "New" not in run("upsert-user", "ida", "--set", "contry=FR")
    run("upsert", "JP3", "--set", "price=3")
    assert "New attribute: prise. Did you mean price?" in run("upsert", "JP3", "--set", "prise=3")


def test_a_user_is_read_and_written_over_http(client):
    change = {"users": [{"id": "m1", "attributes": {"plan": "gold"}}]}
    assert fetch(f"{client.url}/v1/upsert-users", change).status == 200
    client.record_events([event("m1", "JP3")])
    reply = fetch(f"{client.url}/v1/get-user", {"user": "m1"}).json
    assert reply["attributes"]["plan"] == "gold"
    assert reply["history"][0] == "JP3"
    assert fetch(f"{client.url}/v1/get-user", {"user": "stranger"}).status == 404


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (user("", {"age": 3}), "users[1].id is empty"),
        (user("eva", {"age": "old"}), "users[1].attributes.age must be a number"),
        (user("eva", {"country": 49}), "users[1].attributes.country must be text"),
        (user("eva", {"sizes": [38, 40]}), "users[1].attributes.sizes is a list of numbers"),
    ],
)
def test_a_bad_upsert_is_refused_whole(client, change, words):
    with refused("INVALID_ARGUMENT", words):
        client.upsert_users([user("ida", {"age": 30}), change])
    with refused("NOT_FOUND"):
        client.get_user("ida")


def test_a_deletion_erases_attributes_and_the_user_can_start_again(client, tmp_path):
    client.upsert_users([user(name, {"plan": "very-secret"}) for name in ("m1", "eva")])
    assert attributes_of(client, "eva")
    for name in "m1", "eva":
        client.delete_user(name)
        with refused("NOT_FOUND"):
            client.get_user(name)
    files = (path for path in (tmp_path / "store").rglob("*") if path.is_file())
    assert not any(b"very-secret" in path.read_bytes() for path in files)
    client.upsert_users([user("m1", {"age": 20})])
    assert attributes_of(client, "m1") == {"age": 20}


def test_filters_follow_upserts_and_deletions_however_they_are_read(run, train, monkeypatch):
    monkeypatch.setattr(user_attributes, "_MOST_RECENT", 1)
    train("--users", "members.csv")
    following = nearkin.load("store").recommender
    for commands in (
        [("upsert-user", "m1", "eva", "ida", "m0", "--set", "country=DE")],
        [("delete-user", "ida", "m0", "m3"), ("upsert-user", "m0", "--set", "age=30")],
        [("upsert-user", "m6", "--set", "country=")],
    ):
        for command in commands:
            run(*command)
        restarted = nearkin.load("store")
        following = following.updated(restarted.updates)
    users = ["m1", "eva", "m9", NEWCOMER, "ida", "m0", "m3", "m6"]
    for recommender in following, restarted.recommender:
        found = recommender.state.user_attributes.matching(Equal("country", "DE"), users)
        assert found.tolist() == [True] * 4 + [False] * 4


def test_training_learns_from_upserts_without_a_table(train, table, tmp_path):
    train()
    with serving(tmp_path / "store") as client:
        rows = table.to_pylist()
        client.upsert_users(user(row["member"], {"country": row["country"]}) for row in rows)
    train()
    assert countries(nearkin.load("store").recommend(NEWCOMER, 25).items) == {"DE"}


def test_of_an_upsert_and_a_change_to_the_table_the_later_one_wins(run, train, table):
    train("--users", "members.csv")
    run("upsert-user", "m0", "m3", "--set", "country=FR")
    rows = table.to_pylist()
    rows[0]["country"] = "JP"
    csv.write_csv(table.from_pylist(rows), "members.csv")
    train("--users", "members.csv")
    model = nearkin.load("store")
    assert [model.user_attributes(name)["country"] for name in ("m0", "m3")] == ["JP", "FR"]


def test_a_backup_has_attributes_but_a_restore_brings_back_no_deleted_user(run, train):
    train("--users", "members.csv")
    run("upsert-user", "eva", "ida", "--set", "plan=gold")
    run("backup", "backup.zip")
    run("delete-user", "ida", NEWCOMER)
    run("restore", "backup.zip", "--force")
    model = nearkin.load("store")
    assert model.user_attributes("eva") == {"plan": "gold"}
    assert model.user_attributes("m1")["country"] == "FR"
    assert model.user_attributes("ida") == model.user_attributes(NEWCOMER) == {}


def test_a_server_trains_on_an_uploaded_table(train, tmp_path):
    train()
    with serving(tmp_path / "store") as client:
        data, users = map(client.upload, ("club.csv", "members.csv"))
        assert client.train(data, "popular", users=users).promoted
        assert attributes_of(client, NEWCOMER)["country"] == "DE"
