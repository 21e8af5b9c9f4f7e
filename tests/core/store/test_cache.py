"""A machine's cache of a bucket holds nothing that the store has let go of."""

import pytest

from nearkin.plugin.registry import Registry
from nearkin.store.store import Store
from servers import eventually, publish, serving, trained


@pytest.fixture
def machine(bucket, monkeypatch):
    """Goes to the machine of this name, and gives its cache."""

    def machine(name):
        monkeypatch.setenv("NEARKIN_CACHE", str(bucket.cache / name))
        return bucket.cache / name

    return machine


def copies(cache):
    return {path.name for path in cache.glob("*/default/*/[!.]*") if path.is_dir()}


def test_a_servers_cache_drops_a_version_that_another_machine_prunes(bucket, machine):
    cache = machine("server")
    publish(bucket.url, trained())
    with serving(bucket.url, events=f"sqlite:///{bucket.cache}/events.sqlite") as client:
        machine("trainer")
        stored = Store(bucket.url).model()
        first = stored.state().versions[1]
        for _ in range(2):
            publish(bucket.url, trained())
        eventually(lambda: client.recommend("u1").version == 3)
        assert first in copies(cache)
        assert stored.prune(keep=1) == [1]
        eventually(lambda: first not in copies(cache), patience=20)


def test_a_machine_that_was_off_drops_what_was_pruned_or_removed_meanwhile(bucket, machine):
    cache = machine("off")
    publish(bucket.url, trained())
    Store(bucket.url).model().load(Registry())
    machine("on")
    for _ in range(2):
        publish(bucket.url, trained())
    Store(bucket.url).model().prune(keep=1)
    machine("off")
    Store(bucket.url).models()
    assert not copies(cache)

    Store(bucket.url).model().load(Registry())
    bucket.objects.delete([one["path"] for one in bucket.objects.list("default").collect()])
    assert Store(bucket.url).models() == []
    assert not copies(cache)
    assert not list(cache.rglob("served.json"))


def test_what_killed_processes_left_in_a_cache_is_cleared(bucket):
    publish(bucket.url, trained())
    folder = Store(bucket.url).storage.local
    for left in "default.new", "default/versions/.partial":
        (folder / left).mkdir()
        (folder / left / "users.parquet").write_bytes(b"ids")
    Store(bucket.url).model().state()
    assert len(list(folder.rglob("users.parquet"))) == 1
