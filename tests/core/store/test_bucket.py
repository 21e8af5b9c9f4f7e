"""What only a bucket does: it is far away, needs keys, and is read through a cache."""

import itertools
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import nearkin
from buckets import BUCKET, SECRET
from nearkin import InputError, StoreError
from nearkin.bucket import require_credentials
from nearkin.errors import UnavailableError
from nearkin.plugin.registry import Registry
from nearkin.store import lease
from nearkin.store.store import Store
from servers import eventually, publish, trained

REGISTRY = Registry()


def cached(bucket):
    return list(bucket.cache.glob("*/*/versions/[!.]*"))


def test_a_missing_bucket_is_named_and_not_made(bucket):
    for _ in range(2):
        with pytest.raises(InputError, match="There is no bucket absent"):
            nearkin.save(trained(), "s3://absent/models")


@pytest.mark.parametrize("variable", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_wrong_keys_are_named_and_not_shown(bucket, monkeypatch, variable):
    monkeypatch.setenv(variable, "mistyped")
    for use in lambda: nearkin.save(trained(), bucket.url), Store(bucket.url).models:
        with pytest.raises(InputError, match="refuses these credentials") as caught:
            use()
        assert not re.search(f"mistyped|{SECRET}", str(caught.value))
        assert caught.value.__suppress_context__


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({}, "needs credentials"),
        ({"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": ""}, "needs credentials"),
        ({"AWS_WEB_IDENTITY_TOKEN_FILE": "token"}, "needs credentials"),
        ({"AWS_ACCESS_KEY_ID": "a\n", "AWS_SECRET_ACCESS_KEY": "b"}, "a line's end"),
        ({"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b", "AWS_ENDPOINT": "c"}, "https://"),
    ],
)
def test_variables_that_cannot_work_are_refused_before_any_request(variables, words):
    with pytest.raises(InputError, match=words):
        require_credentials(variables)


@pytest.mark.parametrize("status", [200, 501], ids=["ignored", "refused"])
def test_a_service_without_conditional_writes_is_named(bucket, monkeypatch, status):
    class Service(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

        def do_PUT(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            written.append(self.path)
            self.send_response(status if "if-" in str(self.headers).lower() else 200)
            self.send_header("ETag", '"same"')
            self.end_headers()

    written = []
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as service:
        threading.Thread(target=service.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{service.server_port}")
        with pytest.raises(StoreError, match="no conditional writes"):
            nearkin.save(trained(), bucket.url)
        service.shutdown()
    assert all("/.trials/" in path for path in written)


def test_a_change_whose_reply_is_lost_is_made_once(bucket):
    for _ in range(3):
        publish(bucket.url, trained())
    stored, lost = Store(bucket.url).model(), []

    def note(data):
        if re.match(rb"PUT \S+/state\.json", data) and not lost:
            bucket.relay.reply = lose
        return data

    def lose(data):
        lost.append(data)
        bucket.relay.mend()

    bucket.relay.request = note
    with suppress(UnavailableError):
        assert stored.rollback() == 2
    assert lost[0].startswith(b"HTTP/1.1 200")
    assert stored.live() == 2


def test_a_download_that_is_cut_off_leaves_nothing_and_can_be_repeated(bucket):
    stored = Store(bucket.url).model()
    stored.add(trained(), REGISTRY)
    bucket.relay.reply = lambda data: None if b"NUMPY" in data else data
    with pytest.raises(UnavailableError, match="broke off"):
        stored.load(REGISTRY, 1)
    assert not list(bucket.cache.rglob("*.npy"))
    bucket.relay.mend()
    assert stored.load(REGISTRY, 1).recommend("u1") == trained().recommend("u1")


def test_an_upload_that_is_cut_off_adds_no_version(bucket):
    publish(bucket.url, trained())
    stored, requests = Store(bucket.url).model(), itertools.count()
    bucket.relay.request = lambda data: data if next(requests) < 6 else None
    with pytest.raises(UnavailableError):
        stored.add(trained(), REGISTRY)
    bucket.relay.mend()
    assert (stored.versions(), publish(bucket.url, trained())) == ([1], 2)


def test_a_damaged_copy_is_fetched_again_and_a_sound_one_is_not(bucket):
    publish(bucket.url, trained())
    [copy], asked = cached(bucket), []
    next(copy.glob("*.npy")).write_bytes(b"")
    assert nearkin.load(bucket.url).recommend("u1") == trained().recommend("u1")
    bucket.relay.request = lambda data: asked.append(data) or data
    nearkin.load(bucket.url)
    assert asked
    assert not [request for request in asked if b".npy" in request]


def test_a_promotion_verifies_the_bucket_and_not_the_cache(bucket):
    publish(bucket.url, trained())
    publish(bucket.url, trained())
    stored = Store(bucket.url).model()
    bucket.objects.put(f"default/versions/{stored.state().versions[1]}/model.json", b"{}")
    with pytest.raises(StoreError, match="Version 1 of the model default is damaged"):
        stored.rollback()


def test_the_cache_drops_pruned_versions_and_keeps_to_its_bound(bucket, monkeypatch):
    for _ in range(4):
        publish(bucket.url, trained())
    assert len(cached(bucket)) == 4
    Store(bucket.url).model().prune(keep=3)
    assert len(cached(bucket)) == 3
    monkeypatch.setenv("NEARKIN_CACHE_MIB", "0")
    assert nearkin.load(bucket.url).recommend("u1").items
    assert nearkin.load(bucket.url, version=2).recommend("u1").items
    assert [path.name for path in cached(bucket)] == [Store(bucket.url).model().state().versions[4]]


def test_a_cache_that_cannot_be_written_is_named(bucket, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NEARKIN_CACHE", str(tmp_path / "file"))
    with pytest.raises(StoreError, match="NEARKIN_CACHE"):
        nearkin.save(trained(), bucket.url)


def test_a_lock_holds_while_it_is_renewed_and_passes_on_once_it_is_not(bucket, monkeypatch):
    monkeypatch.setattr(lease, "SECONDS", 1.0)
    first, second = (Store(bucket.url).storage.lock("job.lock") for _ in range(2))
    assert first.take()
    renewals = set()
    while len(renewals) < 8:
        assert not second.take()
        renewals.add(bucket.objects.head("job.lock")["e_tag"])
    first._released.set()  # as its death would
    eventually(second.take)
    assert not first.take()
    first.release()
    assert not first.take()
    second.release()
    assert first.take()
    first.release()


def test_a_store_may_be_a_whole_bucket(bucket):
    publish(f"s3://{BUCKET}/", trained(), "at-the-root")
    assert "at-the-root" in [stored.name for stored in Store(f"s3://{BUCKET}").models()]
