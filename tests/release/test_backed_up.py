"""A backup that a release took restores in every later one, and a bucket that it filled opens.

Each `backups/format-N.zip` has the answers that its store gave beside it. Never change one. When
the format changes, add another with `PYTHONPATH=tests python tests/release/test_backed_up.py`.
"""

import json
import tempfile
from pathlib import Path
from zipfile import ZipFile

import pytest

import nearkin
from nearkin import Shelf
from nearkin.cli.app import main
from nearkin.data.updates import START, Event
from nearkin.events.database import Database
from nearkin.experiments.counting import count
from nearkin.store import backup
from nearkin.store.store import Store
from nearkin.store.with_log import open_log
from nearkin_proto.messages import event, item
from servers import serving
from shops import orders

BACKUPS = Path(__file__).with_name("backups")
FIRST = BACKUPS / "format-1.zip"
USERS = [f"u{number}" for number in range(6)]


def lists(model, shelves):
    asked = {f"{user} {shelf}": (user, shelf) for user in USERS for shelf in shelves}
    return {
        name: " ".join(model.recommend(user, 3, history=["penne"], shelf=shelf).items)
        for name, (user, shelf) in asked.items()
    }


def move_the_clock(log):
    """To the last recorded event. That one event did it in 0.2, and now several people must."""
    last = max(max(block.table["time"].to_pylist()) for block in log.after_training(START).events)
    log.record([Event(f"witness{number}", "penne", time=last) for number in range(6)])


def answers(store, events=None):
    model, stored = nearkin.load(store, events=events), Store(store).model()
    found = lists(model, [Shelf.TRENDING, Shelf.NEW, Shelf.TOGETHER])
    found |= {user: " ".join(model.recommend(user, 3).items) for user in USERS}
    found["Norway"] = " ".join(model.recommend(k=3, segment="Norway").items)
    [experiment] = stored.state().experiments
    with open_log(stored, events) as log:
        counts = count(log, experiment)
        move_the_clock(log)
    return {
        "lists": found | lists(nearkin.load(store, events=events), [Shelf.AGAIN]),
        "versions": [stored.live(), sorted(stored.state().versions)],
        "arms": [experiment.arm_of(user).name for user in USERS],
        "counts": {
            arm: [one.users, one.lists, one.value.total, one.value.squares]
            for arm, one in counts.items()
        },
    }


def pinned(file):
    return json.loads(file.with_suffix(".json").read_text())


def test_the_present_format_has_a_backup():
    assert (BACKUPS / f"format-{backup.FORMAT}.zip").exists()


@pytest.mark.parametrize("file", sorted(BACKUPS.glob("*.zip")), ids=lambda path: path.stem)
def test_an_old_backup_restores_to_the_same_answers(file, tmp_path):
    with pytest.raises(SystemExit, match="0"):
        main(["restore", str(file), "--store", str(tmp_path)])
    assert answers(tmp_path) == pinned(file)


def test_a_bucket_in_the_first_layout_opens(bucket, tmp_path):
    with ZipFile(FIRST) as archive:
        state = json.loads(archive.read("backup.json"))["models"]["default"]
        bucket.objects.put("default/state.json", json.dumps(state | {"changes": []}).encode())
        for name in archive.namelist():
            if name.startswith("default/versions/"):
                bucket.objects.put(name, archive.read(name))
        events = archive.extract("events.sqlite", tmp_path)
    assert answers(bucket.url, f"sqlite:///{events}") == pinned(FIRST)


def write(store, file):
    rows = orders().assign(event="buy")
    rows = rows[rows.user.isin([*USERS, "u20", "u21"])].copy()
    rows.loc[rows.index[-1], "event"] = "hide"
    log = nearkin.read(rows, segment="country", event_effect={"hide": "dislike"})
    for _ in range(2):
        nearkin.save(nearkin.train(log, "als", dim=4, threads=1), store, force=True)
    with serving(store) as client:
        client.rollback()
        client.start_experiment("spring", {"popular": 50, "2": 50})
        first, second, *_ = [client.recommend(user) for user in USERS]
        client.record_events(
            [
                event("u0", first.items[0].id, value=9.5, request_id=first.request_id),
                event("u1", second.items[0].id, effect="dislike"),
                event("u2", "soap", effect="undo"),
            ]
        )
        client.upsert_items([item("novel")])
        client.stop_experiment()
    backup.back_up(Store(store), Database(store), str(file))
    file.with_suffix(".json").write_text(json.dumps(answers(store), indent=1) + "\n")


if __name__ == "__main__":
    new = BACKUPS / f"format-{backup.FORMAT}.zip"
    assert not new.exists(), "A released backup never changes."
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), new)
