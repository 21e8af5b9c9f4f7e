import json
import shutil

import numpy as np
import pyarrow as pa
import pytest

import nearkin
from logs import planted
from methods import Svd
from nearkin import Catalog, InputError, NotFoundError, StoreError, Vocabulary
from nearkin.plugin.registry import Registry
from nearkin.store.listing import list_versions
from nearkin.store.store import Store

REGISTRY = Registry()
CATALOG = Catalog(Vocabulary.encode(["i1", "i2"])[0], pa.table({"title": ["Tea", None]}))


@pytest.fixture(scope="module")
def model():
    return nearkin.train(planted(timed=True), Svd(scorer="neighbours"), items=CATALOG)


@pytest.fixture
def stored(tmp_path):
    return Store(tmp_path).model("shop")


def add(stored, model, count, promote=()):
    for _ in range(count):
        stored.add(model, REGISTRY)
    for version in promote:
        stored.promote(version)


def states(stored):
    return [entry.state for entry in list_versions(stored)]


@pytest.mark.parametrize("scorer", ["dot", "neighbours", "mlp"])
def test_a_stored_model_answers_as_it_did_in_memory(stored, scorer):
    model = nearkin.train(planted(timed=True), Svd(scorer=scorer), items=CATALOG)
    stored.promote(stored.add(model, REGISTRY))
    loaded = nearkin.load(stored.folder.parent, "shop")
    assert loaded.manifest == model.manifest
    assert loaded.servable.catalog.title("i1") == "Tea"
    for asked in {"user": "u3", "explain": True}, {"history": ["i1", "i7"]}, {"user": "nobody"}:
        assert loaded.recommend(**asked) == model.recommend(**asked)
    assert loaded.similar("i4") == model.similar("i4")
    before, after = model.servable.warm, loaded.servable.warm
    np.testing.assert_equal([after.nodes, after.shared], [before.nodes, before.shared])


def test_a_version_holds_data_and_no_pickle(stored, model):
    add(stored, model, 1)
    files = [path for path in (stored.folder / "versions").rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".npy", ".json", ".parquet", ".faiss"}
    assert all(np.load(path).dtype != object for path in files if path.suffix == ".npy")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path, data: path.write_bytes(data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]),
        lambda path, data: path.write_bytes(data[: len(data) // 2]),
        lambda path, data: path.unlink(),
    ],
    ids=["one bit", "cut short", "missing"],
)
def test_a_version_with_any_file_spoiled_is_refused_by_name(stored, model, spoil):
    add(stored, model, 2, promote=[1])
    for path in [path for path in (stored.folder / "versions/2").rglob("*") if path.is_file()]:
        spoil(path, data := path.read_bytes())
        for use in lambda: stored.load(REGISTRY, 2), lambda: stored.promote(2):
            with pytest.raises(StoreError, match="Version 2 of the model shop is damaged"):
                use()
        path.write_bytes(data)
    assert stored.live() == 1


def test_an_edited_manifest_is_refused_and_hides_no_other_version(stored, model):
    add(stored, model, 2, promote=[2])
    path = stored.folder / "versions/1/manifest.json"
    path.write_text(path.read_text().replace('"watermark": 0', '"watermark": 9'))
    assert states(stored) == ["unreadable", "live"]
    assert "manifest.json does not have its checksum" in next(list_versions(stored)).reasons[0]


def test_a_newer_format_is_refused_with_the_reason(stored, model):
    add(stored, model, 1, promote=[1])
    (stored.folder / "versions/1/manifest.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(StoreError, match=r"has format 99.*Upgrade nearkin"):
        stored.load(REGISTRY)


@pytest.mark.parametrize(
    "name", ["", ".", "..", "../shop", "a/b", "a\\b", "/etc", "a\n", "a\0", "-a", "*", "a" * 65]
)
def test_a_name_that_is_like_a_path_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="cannot be a model's name"):
        Store(tmp_path).model(name)


def test_an_unknown_model_is_not_found_and_not_created(stored):
    uses = stored.rollback, lambda: stored.promote(1), lambda: stored.prune(1)
    for use in *uses, lambda: stored.load(REGISTRY):
        with pytest.raises(NotFoundError, match="has no model shop"):
            use()
    assert not stored.folder.exists()


def test_a_version_is_not_live_until_it_is_promoted(stored, model):
    add(stored, model, 2)
    assert (stored.live(), states(stored)) == (None, ["stored", "stored"])
    with pytest.raises(NotFoundError, match="no version 3"):
        stored.promote(3)


def test_rollbacks_retrace_the_promotions(stored, model):
    add(stored, model, 5, promote=[1, 3, 3, 5])
    assert stored.rollback() == 3
    stored.promote(4)
    assert [stored.rollback(), stored.rollback()] == [3, 1]
    with pytest.raises(InputError, match="no earlier live version"):
        stored.rollback()
    assert [entry.version for entry in stored.promotions()] == [1, 3, 5, 3, 4, 3, 1]
    assert states(stored) == ["live", "stored", "rolled back", "rolled back", "rolled back"]


def test_a_rollback_passes_over_a_version_that_is_gone(stored, model):
    add(stored, model, 3, promote=[1, 2, 3])
    shutil.rmtree(stored.folder / "versions/2")
    assert stored.rollback() == 1


def test_pruning_spares_the_live_version_and_the_one_before_it(stored, model):
    add(stored, model, 7, promote=[1, 4, 2])
    assert stored.prune(keep=2) == [1, 3, 5]
    assert (stored.versions(), stored.rollback()) == ([2, 4, 6, 7], 4)


def test_a_pruned_version_still_answers_where_it_is_loaded(stored, model):
    add(stored, model, 2, promote=[2])
    loaded = stored.load(REGISTRY, 1)
    assert stored.prune(keep=1) == [1]
    assert loaded.recommend("u1") == model.recommend("u1")
    assert stored.add(model, REGISTRY) == 3


def test_the_promotions_stand_in_for_a_damaged_pointer_until_one_mends_it(stored, model, caplog):
    add(stored, model, 3, promote=[1, 2])
    (stored.folder / "CURRENT").write_text("\0\0")
    assert (stored.live(), stored.previous()) == (2, 1)
    assert "CURRENT of the model shop is damaged" in caplog.text
    stored.promote(3)
    assert (stored.live(), stored.previous()) == (3, 2)
    (stored.folder / "CURRENT").write_text("")
    (stored.folder / "promotions.jsonl").unlink()
    with pytest.raises(StoreError, match="CURRENT of the model shop is damaged"):
        stored.load(REGISTRY)
    stored.promote(1)
    assert stored.live() == 1


def test_a_version_keeps_its_identity_in_a_copy_and_a_successor_to_its_number_has_another(
    stored, model, tmp_path
):
    add(stored, model, 1)
    first = stored.identity(1)
    shutil.move(stored.folder, tmp_path / "copy")
    assert Store(tmp_path).model("copy").identity(1) == first
    add(stored, nearkin.train(planted(seed=1), Svd()), 1)
    assert stored.identity(1) != first
