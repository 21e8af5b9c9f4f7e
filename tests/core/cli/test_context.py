"""Columns of context, from the command line to the lists of a real server."""

import json

import numpy as np
import pandas as pd
import pytest

import nearkin
from nearkin.shelves.contexts import MOST_VALUES
from nearkin.store import DEFAULT_FOLDER
from nearkin_proto.messages import event
from servers import ids, refused, serving
from web import fetch

START = 1_700_000_000
POPULAR = "--method", "popular"


def visits():
    """Everyone takes bread. Norway takes herring, and phones take a case."""
    rows = []
    for user in range(200):
        country = "Norway" if user % 5 == 0 else "Spain"
        device = "phone" if user % 4 == 0 else "desktop"
        items = ["bread", f"common{user % 3}"]
        items += ["herring"] * (country == "Norway") + ["case"] * (device == "phone")
        rows += [(f"u{user}", item, START + 60 * user, country, device) for item in items]
    return pd.DataFrame(rows, columns=["user", "item", "time", "country", "device"])


@pytest.fixture
def run(run):
    visits().to_csv("visits.csv", index=False)
    return run


def leaders(k=2, **request):
    return set(nearkin.load(DEFAULT_FOLDER).recommend(k=k, **request).items)


@pytest.mark.parametrize(
    "flags",
    [
        ["--segment", "country", "--segment", "device"],
        ["--context", "country", "--context", "device"],
        ["--context", "device", "--context", "country", "--segment", "country"],
    ],
)
def test_each_named_column_counts_and_a_segment_is_the_first(run, flags):
    run("train", "visits.csv", *POPULAR, *flags)
    assert "herring" in run("recommend", "--segment", "Norway", "-k", 2)
    assert "herring" in run("recommend", "--context", "country=Norway", "-k", 2)
    assert "case" in run("recommend", "--context", "device=phone", "-k", 2)
    both = {"country": "Norway", "device": "phone"}
    assert leaders(k=3, context=both) == {"bread", "herring", "case"}


def test_case_and_padding_do_not_matter_and_the_unknown_changes_nothing(run):
    rows = visits().rename(columns={"country": "Country"})
    rows.loc[::2, "Country"] = rows["Country"].replace({"Norway": " NORWAY "})
    rows["Country"] = rows["Country"].replace({"Spain": "España"})
    model = nearkin.train(nearkin.read(rows, context="Country"), "popular")
    everyone = model.recommend()
    norway = model.recommend(context={"Country": "Norway"})
    assert norway != everyone
    assert model.recommend(context={"COUNTRY ": " norway"}) == norway
    assert "herring" not in model.recommend(k=5, context={"country": " ESPAÑA"}).items
    for unknown in {"country": "Atlantis"}, {"country": ""}, {"planet": "Norway"}, {"country": 7}:
        assert model.recommend(context=unknown) == everyone


def test_a_column_of_context_gets_no_other_role(run):
    visits().rename(columns={"device": "event"}).to_csv("named.csv", index=False)
    report = json.loads(run("inspect", "named.csv", "--context", "event", "--json"))
    assert "event" not in report["columns"]
    flags = "--context", "country", "--basket", "country"
    assert "--basket and --context name the same" in run("inspect", "named.csv", *flags, status=2)
    assert "no column planet" in run("inspect", "named.csv", "--context", "planet", status=2)


def test_a_job_file_names_the_columns(run, tmp_path):
    job = 'data = "visits.csv"\n[reading]\ncontext = ["country", "device"]\n'
    (tmp_path / "job.toml").write_text(job)
    run("train", "--config", "job.toml", *POPULAR)
    assert "case" in leaders(context={"device": "phone"})


def test_a_column_of_very_many_values_keeps_the_commonest():
    rows = pd.concat([visits().assign(user=lambda f, n=n: f.user + f"-{n}") for n in range(8)])
    rows["country"] = rows["country"].where(rows["country"] == "Norway", rows["user"])
    model = nearkin.train(nearkin.read(rows, context="country"), "popular")
    [column] = model.trained.contexts.columns
    assert rows["country"].nunique() > len(column.values) == MOST_VALUES + 1
    assert "herring" in model.recommend(k=2, segment="Norway").items


def test_recorded_contexts_count_at_once_and_in_the_next_training(run):
    flags = *POPULAR, "--context", "device", "--force"
    run("train", "visits.csv", *flags)
    phone = {"device": "phone"}
    desktop = {"device": "desktop"}
    taken = [("charger", phone), ("mouse", desktop), ("lamp", {"Device": "TV", "other": "x"})]
    events = [
        event(f"{item}-{user}", item, context=context)
        for user in range(40)
        for item, context in taken
    ]

    def place(reply, item):
        return ids(reply).index(item)

    with serving(DEFAULT_FOLDER) as client:
        client.record_events(events)
        for shelf in "", "trending":
            on_phones = client.recommend(k=20, shelf=shelf, context=phone)
            on_desktops = client.recommend(k=20, shelf=shelf, context=desktop)
            assert place(on_phones, "charger") < place(on_phones, "mouse")
            assert place(on_desktops, "mouse") < place(on_desktops, "charger")
        with refused("INVALID_ARGUMENT", "context.device has 300 characters"):
            client.recommend(context={"device": "x" * 300})
    assert "lamp" not in leaders(k=1, context={"device": "tv"})
    run("train", "visits.csv", *flags)
    assert leaders(k=1, context={"device": "tv"}) == {"lamp"}


def test_a_context_that_only_recorded_events_have_takes_an_empty_column(run):
    visits().assign(app="").to_csv("widened.csv", index=False)
    with pytest.raises(nearkin.InputError, match="add an empty column"):
        nearkin.read("visits.csv", context=["app"])
    flags = *POPULAR, "--context", "app", "--force"
    run("train", "widened.csv", *flags)
    events = [event(f"new{user}", "lamp", context={"app": "tv"}) for user in range(40)]
    with serving(DEFAULT_FOLDER) as client:
        client.record_events(events)
    run("train", "widened.csv", *flags)
    assert leaders(k=1, context={"app": "tv"}) == {"lamp"}


def test_a_server_trains_with_several_columns(run):
    run("train", "visits.csv", *POPULAR)
    with serving(DEFAULT_FOLDER, http_port=0) as client:
        reading = {"context": ["country", "device"]}
        client.train(client.upload("visits.csv"), "popular", reading=reading, force=True)
        assert "herring" in ids(client.recommend(k=2, segment="Norway"))
        assert "case" in ids(client.recommend(k=2, context={"device": "phone"}))
        reply = fetch(f"{client.url}/v1/recommend", {"k": 2, "context": {"device": "phone"}})
        assert "case" in [item["id"] for item in reply.json["items"]]


def clicks_by_device(items=25):
    """Each click is on a device drawn anew, and the device decides the half of the items."""
    rng = np.random.default_rng(0)
    rows = []
    for user in range(700):
        for step in range(5):
            device = rng.choice(["phone", "desktop"])
            item = f"{device}{rng.integers(items)}"
            rows.append(
                (f"u{user}", item, START + 60 * user + 50_000 * step, step, "Spain", device)
            )
    return pd.DataFrame(rows, columns=["user", "item", "time", "step", "country", "device"])


@pytest.mark.parametrize("moments", [[], ["--time", "none", "--order", "step"]])
def test_a_ranker_learns_the_context_of_each_step(run, moments):
    clicks_by_device().to_csv("clicks.csv", index=False)
    flags = "--context", "country", "--context", "device", "--ranker", "--threads", 1
    run("train", "clicks.csv", *POPULAR, *flags, *moments)
    assert nearkin.load(DEFAULT_FOLDER).manifest.figures["ranker.context"] > 0.5
    with serving(DEFAULT_FOLDER) as client:
        for device in "phone", "desktop":
            listed = ids(client.recommend("u3", context={"device": device}))
            assert all(item.startswith(device) for item in listed)


def test_a_ranker_places_new_items_by_the_contexts_of_their_recorded_events(run):
    clicks = clicks_by_device(items=4)
    clicks["item"] += "-" + (clicks["time"] // 15_000).astype(str)  # as news, which does not last
    clicks.to_csv("clicks.csv", index=False)
    run("train", "clicks.csv", *POPULAR, "--context", "device", "--ranker", "--threads", 1)
    devices = "phone", "desktop"
    with serving(DEFAULT_FOLDER) as client:
        client.record_events(
            event(f"{device}-{user}", f"new {device}", context={"device": device})
            for user in range(60)
            for device in devices
        )
        for device in devices:
            news = [f"new {one}" for one in devices]
            listed = ids(client.recommend("u3", only=news, context={"device": device}))
            assert listed[0] == f"new {device}"
