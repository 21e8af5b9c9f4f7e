import gc
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import psutil

from nearkin.plugin.registry import Registry
from nearkin.store.store import Store
from servers import eventually, ids, publish, refused, serving, trained


def damage(store, version):
    (store / "default" / "versions" / str(version) / "0.npy").write_bytes(b"damaged")


def test_a_version_published_by_another_program_is_taken_up(client, store):
    publish(store, trained(seed=1))
    publish(store, trained(), "second")
    eventually(lambda: client.recommend("u1").version == 2)
    assert ids(client.recommend("u1")) == trained(seed=1).recommend("u1").items
    assert [model.name for model in client.list_models()] == ["default", "second"]


def test_swaps_under_load_fail_no_request_mix_no_reply_and_free_the_old_version(client, store):
    publish(store, trained(seed=1))
    users, done = [f"u{number}" for number in range(70)], Event()
    lists = {n + 1: [trained(seed=n).recommend(user).items for user in users] for n in (0, 1)}

    def ask():
        while not done.is_set():
            replies = list(client.recommend_batch(users))
            [version] = {reply.version for reply in replies}
            assert list(map(ids, replies)) == lists[version]

    def mapped():
        paths = [part.path for part in psutil.Process().memory_maps(grouped=False)]
        return [path for path in paths if path.startswith(str(store)) and "/0.npy" in path]

    gc.disable()  # an old version must go at once, not at the next collection
    try:
        with ThreadPoolExecutor(2) as pool:
            askers = [pool.submit(ask) for _ in range(2)]
            served = [client.promote(1 + swap % 2).serving for swap in range(10)]
            done.set()
        assert [asker.result() for asker in askers] == [None, None]
        assert served == [1, 2] * 5
        eventually(lambda: len(mapped()) == 1, patience=5)
    finally:
        gc.enable()


def test_a_rollback_returns_to_the_version_that_was_live_before(client, store):
    with refused("INVALID_ARGUMENT", "no earlier"):
        client.rollback()
    with refused("NOT_FOUND", "no version 9"):
        client.promote(9)
    publish(store, trained(seed=1))
    model = client.rollback()
    assert (model.live, model.serving, client.recommend("u1").version) == (1, 1, 1)
    assert [version.state for version in model.versions] == ["live", "rolled back"]


def test_a_damaged_version_leaves_the_old_one_serving_and_is_reported(client, store, caplog):
    Store(store).model().add(trained(seed=1), Registry())
    damage(store, 2)
    with refused("FAILED_PRECONDITION", "Version 2", "damaged"):
        client.promote(2)
    (store / "default" / "CURRENT").write_text("2\n")
    assert "Version 2" in eventually(lambda: client.list_models()[0].problem)
    assert client.recommend("u1").version == 1
    assert "Version 1 goes on serving" in caplog.text


def test_a_server_starts_with_a_damaged_model_and_refuses_it_by_name(store):
    damage(store, 1)
    publish(store, trained(), "second")
    with serving(store) as client:
        with refused("FAILED_PRECONDITION", "Version 1 of the model default is damaged"):
            client.recommend("u1")
        client.model = "second"
        assert client.recommend("u1").items


def test_a_rollback_that_names_its_version_happens_once(client, store):
    for _ in range(2):
        publish(store, trained())
    assert client.rollback(expected_version=3).serving == 2
    with refused("FAILED_PRECONDITION", "is 2, not 3"):
        client.rollback(expected_version=3)
    assert client.list_models()[0].live == 2
