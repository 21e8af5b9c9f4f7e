"""The options of reading in a server's jobs, and what the replies to writes count."""

import pytest

import nearkin
from nearkin.cli.app import main
from nearkin_proto.messages import event, item
from servers import ids, serving

READING = {
    "event_effect": {"opened": "seen"},
    "timezone": "Asia/Tokyo",
    "items_encoding": "utf-16",
    "items_partial": True,
}
JOB_FILE = """
data = "log.csv"
items = "items.csv"
method = "popular"

[reading]
event_effect = { opened = "seen" }
timezone = "Asia/Tokyo"
items_encoding = "utf-16"
items_partial = true
"""


@pytest.fixture
def data(tmp_path):
    rows = ["eva,pot,buy", "eva,lid,opened", "tom,lid,buy", "tom,cup,buy", "tom,pot,buy"]
    lines = ["user,item,event,time", *(f"{row},1971-01-01 09:00" for row in rows)]
    (tmp_path / "log.csv").write_text("\n".join(lines))
    (tmp_path / "items.csv").write_text("id,title\npot,Théière\n", encoding="utf-16")
    return tmp_path


def check_reading(store):
    model = nearkin.load(store)
    assert model.recommend("eva").items == ["cup"]
    assert model.trained.catalog.title("pot") == "Théière"
    assert model.trained.end == 365 * 86_400


def test_train_takes_the_options_of_reading(data):
    with serving(data / "store", data_folders=(data,)) as client:
        client.train("log.csv", "popular", items="items.csv", reading=READING)
    check_reading(data / "store")


def test_a_job_file_takes_the_options_of_reading(data):
    (data / "job.toml").write_text(JOB_FILE)
    with pytest.raises(SystemExit, match="0"):
        main(["train", "--config", str(data / "job.toml"), "--store", str(data / "store")])
    check_reading(data / "store")


@pytest.fixture
def client(data):
    items = {"id": ["pot", "lid", "cup"], "title": ["Pot", "Lid", "Cup"]}
    nearkin.save(nearkin.train(data / "log.csv", "popular", items=items), data / "store")
    with serving(data / "store") as client:
        yield client


def test_the_reply_counts_the_events_of_a_type_that_training_lacks(client):
    types = ["hover", "Hover", "BUY", "impression", ""]
    events = [event(f"guest{n}", "cup", type=name) for n, name in enumerate(types)]
    reply = client.record_events([*events, event("eva", "pot", type="hide", effect="dislike")])
    assert (reply.recorded, reply.untrained_events) == (6, 2)
    has_it = ["cup" not in ids(client.recommend(f"guest{n}")) for n in range(len(types))]
    assert has_it == [False, False, True, False, True]


def test_the_reply_counts_new_ids_and_one_without_a_title_is_not_offered(client):
    changes = [item("pot", {"price": 3}), item("p0t", {"price": 3}), item("jug", {"title": "Jug"})]
    assert client.upsert_items(changes).new_ids == 2
    assert client.upsert_items(changes).new_ids == 0
    assert set(ids(client.recommend("stranger"))) == {"pot", "lid", "cup", "jug"}
