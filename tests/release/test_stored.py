"""What a release stored opens, whole, in every later one.

Each `stores/format-N.zip` holds a store and the answers that it gave. Never change one. When a
format changes, add another with `PYTHONPATH=tests python tests/release/test_stored.py`.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pytest

import nearkin
from logs import planted, routes, write_csv
from methods import Svd
from nearkin import Catalog, Vocabulary
from nearkin.cli.app import main
from nearkin.store.version import FORMAT
from nearkin_proto.messages import between, event, item, user
from servers import ids, serving

STORES = Path(__file__).with_name("stores")
LOG = planted(40, 30, tastes=3, events=6, timed=True)
MODELS = {  # between them, every scorer, index and stored array
    "dot": {"method": "spectral", "dim": 4, "sparse_weight": 1, "history_days": 30},
    "mlp": {"method": Svd(dim=4, scorer="mlp"), "index": "hnsw"},
    "decayed": {"method": Svd(dim=4), "index": "ivfpq", "transforms": {"decay": {}}},
}
PLACEMENTS = """
[placements.home]
k = 3
rules = [{ pin = "i7", position = 2 }]
"""


def answers(store):
    found = {}
    with serving(store) as client:
        for client.model in [*MODELS, *["ranked"] * (store / "ranked").exists()]:
            replies = [client.recommend(who, 5) for who in ("u0", "u1", "u2", "newcomer")]
            replies += [client.recommend("u0", 5, filter=between("price", max=9))]
            replies += [client.similar_items("i0", 5)]
            found[client.model] = [
                {"items": ids(r), "scores": [i.score for i in r.items], "version": r.version}
                for r in replies
            ]
    return found


@pytest.fixture(params=sorted(STORES.glob("format-?.zip")), ids=lambda path: path.stem)
def store(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path / "store")
    return tmp_path / "store"


def test_the_present_format_has_a_store():
    assert (STORES / f"format-{FORMAT}.zip").exists()


def test_an_old_store_answers_as_it_did(store):
    expected = json.loads((store / "answers.json").read_text())
    found = answers(store)
    assert found.keys() == expected.keys()
    for name, replies in expected.items():
        kept = []
        for before, now in zip(replies, found[name], strict=True):
            assert now["version"] == before["version"]
            scores = dict(zip(now["items"], now["scores"], strict=True))
            kept += [item in scores for item in before["items"]]
            for listed, score in zip(before["items"], before["scores"], strict=True):
                # A ranker's scores and a new item's are computed, and may change with a release.
                if name != "ranked" and listed != "novel" and listed in scores:
                    assert scores[listed] == pytest.approx(score, rel=1e-3, abs=1e-4)
        assert sum(kept) >= 0.9 * len(kept), name


def test_an_old_store_rolls_back_and_retrains_with_its_events(store, tmp_path):
    log, where = write_csv(LOG, tmp_path / "log.csv"), ["--store", str(store), "--model", "dot"]
    for command in ["rollback"], ["train", str(log), "--method", "popular", "--force"]:
        with pytest.raises(SystemExit, match="0"):
            main([*command, *where])
    model = nearkin.load(store, "dot")
    assert model.manifest.review.against == 1
    assert [model.recommend(who).source for who in ("newcomer", "u2")] == ["trained", "popular"]


def test_format_3_keeps_users_merges_placements_and_their_lists(tmp_path):
    shutil.unpack_archive(STORES / "format-3.zip", tmp_path / "store")
    with closing(sqlite3.connect(tmp_path / "store/events.sqlite")) as log:
        assert log.execute("SELECT placement FROM nearkin_shown").fetchall() == [("home",)]
    with serving(tmp_path / "store") as client:
        client.model = "ranked"
        member = client.get_user("u4")
        assert member.attributes["country"].string_value == "DE"
        assert member.attributes["age"].number_value == 30
        assert member.merged_ids == ["guest"]
        assert ids(client.recommend("u0", placement="home"))[1] == "i7"


def write(store):
    items = Vocabulary.encode([f"i{number}" for number in range(30)])[0]
    columns = {"price": [float(name[1:]) for name in items], "title": [n.upper() for n in items]}
    for name, recipe in MODELS.items():
        for _ in range(2 if name == "dot" else 1):
            model = nearkin.train(LOG, items=Catalog(items, pa.table(columns)), **recipe)
            nearkin.save(model, store, name, force=True)
    names = [f"i{number}" for number in range(130)]
    columns = {"item": names, "price": range(130), "title": [f"line {n // 5}" for n in range(130)]}
    log = routes(300, 120, 8)
    log = log.with_context({"device": pa.array([f"d{row % 2}" for row in log.user])})
    users = pa.table({"user": ["u0", "u1", "u4"], "country": ["DE", "FR", "DE"]})
    ranked = nearkin.train(log, items=pa.table(columns), users=users, dim=4, include_seen=True)
    assert ranked.trained.ranker
    nearkin.save(ranked, store, "ranked")
    with serving(store) as client:
        for client.model in [*MODELS, "ranked"]:
            pairs = ("newcomer", "i1"), ("u1", "i0"), ("u3", "novel"), ("u6", "novel")
            client.record_events(
                [event(*p, type="buy", time=datetime(2024, 3, 8), id="".join(p)) for p in pairs]
            )
            client.upsert_items(
                [item("i3", hidden=True), item("novel", {"price": 1, "tags": ["a"]})]
            )
            client.delete_user("u2")
        client.upsert_users([user("u4", {"age": 30})])
        client.record_events([event("guest", "i9")])
        client.merge_users("guest", "u4")
        client.set_placements(PLACEMENTS)
        client.recommend("u0", placement="home")
    (store / "answers.json").write_text(json.dumps(answers(store)))


if __name__ == "__main__":
    assert not (STORES / f"format-{FORMAT}.zip").exists(), "A released store never changes."
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder))
        shutil.make_archive(STORES / f"format-{FORMAT}", "zip", folder)
