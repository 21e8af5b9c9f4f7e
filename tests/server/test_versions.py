import gc
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event

import psutil

from mishaps import no_room
from nearkin.plugin.registry import Registry
from nearkin.store.store import Store
from nearkin_proto.messages import event, item
from servers import eventually, ids, publish, refused, serving, trained
from web import fetch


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


def test_a_model_that_is_removed_and_trained_anew_is_served_anew(store):
    with serving(store, http_port=0) as client:
        page = f"{client.url}/models/default/users?user=u1"
        before = fetch(page).text
        shutil.rmtree(store / "default")
        assert client.recommend("u1").items
        assert publish(store, trained(seed=1)) == 1
        eventually(lambda: ids(client.recommend("u1")) == trained(seed=1).recommend("u1").items)
        assert fetch(page).text != before


def test_a_server_on_a_full_store_with_an_empty_current_serves_and_says_why_it_cannot_write(store):
    with serving(store) as client:
        hidden = ids(client.recommend("u1"))[0]
        client.upsert_items([item(hidden, hidden=True)])
        expected = ids(client.recommend("u1"))
        client.promote(publish(store, trained()))
    (store / "default" / "CURRENT").write_text("")
    with ExitStack() as stack:
        with no_room(0):
            client = stack.enter_context(serving(store, http_port=0))
            assert (ids(reply := client.recommend("u1")), reply.version) == (expected, 2)
            assert fetch(f"{client.url}/readyz").json == {"status": "ready"}
            with refused("UNAVAILABLE", "File too large"):
                client.record_events([event("u1", "i1")])
            with refused("FAILED_PRECONDITION", "File too large"):
                client.rollback()
            with refused("FAILED_PRECONDITION", "File too large"):
                client.upload(__file__)
        assert client.record_events([event("u1", "i1")]).recorded == 1
        assert client.rollback().serving == 1
