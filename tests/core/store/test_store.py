import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain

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
from servers import eventually

REGISTRY = Registry()
CATALOG = Catalog(
    Vocabulary.encode(["i1", "i2"])[0], pa.table({"title": ["Tea", None]}), partial=True
)


@pytest.fixture(scope="module")
def model():
    return nearkin.train(planted(timed=True), Svd(scorer="neighbours"), items=CATALOG)


@pytest.fixture
def stored(place):
    return Store(place.location).model("shop")


def files_of(stored, version):
    return sorted(
        stored.storage.times(f"{stored.name}/versions/{stored.state().versions[version]}")
    )


def manifest_of(stored, version):
    return next(key for key in files_of(stored, version) if key.endswith("manifest.json"))


def add(stored, model, count, promote=()):
    for _ in range(count):
        stored.add(model, REGISTRY)
    for version in promote:
        stored.promote(version)


def states(stored):
    return [entry.state for entry in list_versions(stored)]


@pytest.mark.parametrize("scorer", ["dot", "neighbours", "mlp"])
def test_a_stored_model_answers_as_it_did_in_memory(stored, place, scorer):
    model = nearkin.train(planted(timed=True), Svd(scorer=scorer), items=CATALOG)
    stored.promote(stored.add(model, REGISTRY))
    loaded = nearkin.load(place.location, "shop")
    assert loaded.manifest == model.manifest
    assert loaded.trained.catalog.title("i1") == "Tea"
    for asked in {"user": "u3", "explain": True}, {"history": ["i1", "i7"]}, {"user": "nobody"}:
        assert loaded.recommend(**asked) == model.recommend(**asked)
    assert loaded.similar("i4") == model.similar("i4")
    before, after = model.trained.warm, loaded.trained.warm
    np.testing.assert_equal([after.nodes, after.shared], [before.nodes, before.shared])


def test_a_version_holds_data_and_no_pickle(stored, model):
    add(stored, model, 1, promote=[1])
    files = [path for path in stored.folder.glob("versions/[!.]*/**/*") if path.is_file()]
    assert {path.suffix for path in files} == {".npy", ".json", ".parquet", ".faiss"}
    assert all(np.load(path).dtype != object for path in files if path.suffix == ".npy")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda storage, key, data: storage.write(
            key, data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]
        ),
        lambda storage, key, data: storage.write(key, data[: len(data) // 2]),
        lambda storage, key, data: storage.remove([key]),
    ],
    ids=["one bit", "cut short", "missing"],
)
def test_a_version_with_any_file_spoiled_is_refused_by_name(stored, model, spoil):
    add(stored, model, 2, promote=[1])
    for key in files_of(stored, 2):
        spoil(stored.storage, key, data := stored.storage.read(key))
        for use in lambda: stored.load(REGISTRY, 2), lambda: stored.promote(2):
            with pytest.raises(StoreError, match="Version 2 of the model shop is damaged"):
                use()
        stored.storage.write(key, data)
    assert stored.live() == 1


def test_an_edited_manifest_is_refused_and_hides_no_other_version(stored, model):
    add(stored, model, 2, promote=[2])
    key, storage = manifest_of(stored, 1), stored.storage
    storage.write(key, storage.read(key).replace(b'"watermark": 0', b'"watermark": 9'))
    assert states(stored) == ["unreadable", "live"]
    assert "manifest.json does not have its checksum" in next(list_versions(stored)).reasons[0]


def test_a_newer_format_is_refused_with_the_reason(stored, model):
    add(stored, model, 1)
    for key in manifest_of(stored, 1), "shop/state.json":
        stored.storage.write(key, json.dumps({"format": 99}).encode())
        with pytest.raises(StoreError, match=r"has format 99.*Upgrade nearkin"):
            stored.load(REGISTRY, 1)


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
    assert not stored.storage.times("shop")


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


def test_a_rollback_passes_over_a_version_that_is_gone(tmp_path, model):
    stored = Store(tmp_path).model("shop")
    add(stored, model, 3, promote=[1, 2, 3])
    shutil.rmtree(stored.folder / "versions/2")
    assert stored.rollback() == 1


def test_pruning_spares_the_live_version_and_the_one_before_it(stored, model):
    add(stored, model, 7, promote=[1, 4, 2])
    assert stored.prune(keep=2) == [1, 3, 5]
    assert (stored.versions(), stored.rollback()) == ([2, 4, 6, 7], 4)
    assert len(stored.storage.times("shop/versions")) == 4 * len(files_of(stored, 7))


def test_a_pruned_version_still_answers_where_it_is_loaded(stored, model):
    add(stored, model, 2, promote=[2])
    loaded = stored.load(REGISTRY, 1)
    assert stored.prune(keep=1) == [1]
    assert loaded.recommend("u1") == model.recommend("u1")
    assert stored.add(model, REGISTRY) == 3


def test_the_promotions_stand_in_for_a_damaged_pointer_until_one_mends_it(tmp_path, model, caplog):
    stored = Store(tmp_path).model("shop")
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
    model, tmp_path
):
    stored = Store(tmp_path).model("shop")
    add(stored, model, 1)
    first = stored.identity(1)
    shutil.move(stored.folder, tmp_path / "copy")
    assert Store(tmp_path).model("copy").identity(1) == first
    add(stored, nearkin.train(planted(seed=1), Svd()), 1)
    assert stored.identity(1) != first


def test_racing_writers_lose_no_version_and_no_promotion(place, model):
    def work(writer):
        stored, made = Store(place.location).model("shop"), []
        for _ in range(3):
            made.append(stored.add(model, REGISTRY))
            with suppress(NotFoundError):  # another has pruned it
                stored.promote(made[-1])
                promoted.append(made[-1])
            stored.prune(keep=2)
        return made

    promoted, stored = [], Store(place.location).model("shop")
    with ThreadPoolExecutor(4) as pool:
        assert sorted(chain(*pool.map(work, range(4)))) == list(range(1, 13))
    record = stored.promotions()
    assert sorted(entry.version for entry in record) == sorted(promoted)
    assert [entry.replaced for entry in record] == [None, *(e.version for e in record[:-1])]
    assert {record[-1].version, record[-1].replaced, 12} <= set(stored.versions())
    for version in stored.versions():
        stored.promote(version)  # which verifies it
    files = stored.storage.times("shop/versions")
    assert len(files) == len(stored.versions()) * len(files_of(stored, 12))


def test_jobs_take_turns(place):
    def work(writer):
        with Store(place.location).model("shop").turn_to_train(stages.append):
            stages.append("in")
            eventually(lambda: any("waiting" in stage for stage in stages))
            stages.append("out")

    stages = []
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, range(2)))
    assert [stage for stage in stages if "waiting" not in stage] == ["in", "out"] * 2


@pytest.mark.parametrize("location", ["gs://shop/models", "https://shop.example/models", "s3:/x"])
def test_a_url_never_becomes_a_folder(location):
    with pytest.raises(InputError, match="s3://BUCKET"):
        Store(location)
