"""What S3 and its kin do to a client: short outages, folder markers, odd keys and limits."""

import itertools
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

import nearkin.bucket
from nearkin import InputError
from nearkin.bucket import Bucket
from nearkin.errors import UnavailableError
from nearkin.locations import fetched, parts_in_bucket
from nearkin.plugin.registry import Registry
from nearkin.plugin.run import quiet
from nearkin.store.store import Store
from servers import trained

USUAL_PATIENCE = {  # which the fixture `bucket` shortens
    name: seconds for name, seconds in vars(nearkin.bucket).items() if name.startswith("SECONDS_OF")
}
WRITTEN = "2024-03-08T09:30:00.000Z"


@contextmanager
def service(monkeypatch, objects, failures=()):
    """A stand-in for S3 that keeps any key as it is. It answers with `failures` first."""
    failures = iter(failures)

    class Service(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            url = urlsplit(self.path)
            key = unquote(url.path).removeprefix("/shop/")
            failure = next(failures, None)
            if failure:
                status, code = failure
                self.reply(status, f"<Error><Code>{code}</Code></Error>".encode())
            elif self.command == "PUT":
                objects[key] = body
                self.reply(200, b"")
            elif "list-type" in url.query:
                self.reply(200, listing(objects, parse_qs(url.query)["prefix"][0]))
            else:
                self.reply(200 if key in objects else 404, objects.get(key, b""))

        def reply(self, status, body):
            self.send_response(status)
            self.send_header("ETag", '"tag"')
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_PUT = answer  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        try:
            yield
        finally:
            server.shutdown()


def listing(objects, prefix):
    entries = [
        f"<Contents><Key>{key}</Key><Size>{len(content)}</Size>"
        f"<LastModified>{WRITTEN}</LastModified></Contents>"
        for key, content in objects.items()
        if key.startswith(prefix)
    ]
    return f"<ListBucketResult>{''.join(entries)}</ListBucketResult>".encode()


@pytest.fixture
def clock(bucket, monkeypatch):
    """The usual patience, on a clock that only the client's pauses move."""
    clock = SimpleNamespace(now=0.0)

    def sleep(seconds):
        clock.now += seconds

    fake = SimpleNamespace(monotonic=lambda: clock.now, sleep=sleep)
    monkeypatch.setattr("nearkin.bucket.time", fake, raising=False)
    for name, seconds in USUAL_PATIENCE.items():
        monkeypatch.setattr(f"nearkin.bucket.{name}", seconds, raising=False)
    return clock


def outage(clock, seconds):
    while clock.now < seconds:
        yield 503, "SlowDown"


def test_a_request_outlasts_two_seconds_of_503_and_gives_up_on_a_long_outage(clock, monkeypatch):
    with service(monkeypatch, {"a": b"1"}, outage(clock, 2)):
        assert Bucket("s3://shop").read("a").content == b"1"
    with service(monkeypatch, {"a": b"1"}, outage(clock, 30)):  # noqa: SIM117
        with pytest.raises(UnavailableError, match="SlowDown"):
            Bucket("s3://shop").read("a")


def test_a_job_stores_its_model_after_half_a_minute_of_outage(clock, bucket):
    stored = Store(bucket.url).model()
    with stored.turn_to_train(quiet):
        bucket.relay.request = lambda data: data if clock.now > 30 else None
        stored.promote(stored.add(trained(), Registry()))
    assert clock.now > 30
    assert stored.live() == 1


def test_an_upload_is_repeated_after_a_request_timeout(clock, monkeypatch, tmp_path):
    objects = {}
    (tmp_path / "file").write_bytes(b"content")
    with service(monkeypatch, objects, itertools.repeat((400, "RequestTimeout"), 2)):
        Bucket("s3://shop").write("a", tmp_path / "file")
    assert objects == {"a": b"content"}


def test_folder_markers_are_no_parts(bucket, monkeypatch):
    markers = dict.fromkeys(["logs/", "logs/2024/", "logs/2024_$folder$", "logs/empty/"], b"")
    with service(monkeypatch, markers | {"logs/2024/a.csv": b"user,item\nann,tent\n"}):
        assert parts_in_bucket("s3://shop/logs") == ["logs/2024/a.csv"]
        with fetched("s3://shop/logs") as copy:
            files = [path for path in copy.rglob("*") if path.is_file()]
            assert files == [copy / "2024" / "a.csv"]


def test_a_key_that_breaks_a_listing_is_named(bucket, monkeypatch):
    named = pytest.raises(InputError, match=r"the key 'logs//a\.csv'\. Rename")
    with service(monkeypatch, {"logs//a.csv": b"1"}), named:
        parts_in_bucket("s3://shop/logs")


def test_the_parts_of_an_upload_grow_so_that_they_stay_few_enough(bucket, monkeypatch, tmp_path):
    monkeypatch.setattr("nearkin.bucket._MOST_PARTS", 2, raising=False)
    content = bytes(range(256)) * (11 << 12)  # 11 MiB, which is three parts of the usual size
    (tmp_path / "large").write_bytes(content)
    parts = set()

    def note(data):
        parts.update(re.findall(rb"^PUT \S+partNumber=(\d+)", data))
        return data

    bucket.relay.request = note
    Bucket(bucket.url).write("large", tmp_path / "large")
    assert parts == {b"1", b"2"}
    assert bucket.objects.get("large").bytes() == content


FORKING = """
import os, signal, sys
from nearkin.bucket import Bucket

Bucket(sys.argv[1]).read("a")
if os.fork():
    os.wait()
else:
    signal.alarm(20)
    Bucket(sys.argv[1]).read("a")
"""


def test_a_forked_process_is_refused_and_does_not_hang(bucket):
    command = [sys.executable, "-c", FORKING, bucket.url]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    assert 'get_context("spawn")' in ended.stderr
