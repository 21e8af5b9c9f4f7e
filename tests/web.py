"""A plain HTTP client, the keys that tests use, and certificates."""

import json
import ssl
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection
from typing import NamedTuple

import grpc
import trustme
from prometheus_client.parser import text_string_to_metric_families

from nearkin_server.access.exposure import Access
from nearkin_server.access.keys import Keys

ADMIN_KEY, QUERY_KEY = (
    "admin-key-for-tests-and-nothing-else",
    "query-key-for-tests-and-nothing-else",
)
KEYED = Access(Keys(ADMIN_KEY, QUERY_KEY))


class Reply(NamedTuple):
    status: int
    headers: dict
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def lines(self):
        return [json.loads(line) for line in self.text.splitlines()]


def fetch(url, body=None, *, key=None, headers=None, ca=None):
    """GET, or POST if there is a body, over a new connection. A dict is sent as JSON."""
    scheme, _, host, *path = url.split("/", 3)
    if scheme == "https:":
        connection = HTTPSConnection(host, context=ssl.create_default_context(cafile=ca))
    else:
        connection = HTTPConnection(host)
    headers = ({"Authorization": f"Bearer {key}"} if key else {}) | (headers or {})
    body = json.dumps(body) if isinstance(body, dict) else body
    with closing(connection):
        connection.request("GET" if body is None else "POST", "/" + "".join(path), body, headers)
        reply = connection.getresponse()
        return Reply(reply.status, reply.headers, reply.read().decode())


def grpc_status(address, path, key, message=b""):
    metadata = [("authorization", f"Bearer {key}")] if key else []
    with grpc.insecure_channel(address) as channel:
        call = channel.stream_stream(path)(iter([message]), metadata=metadata)
        try:
            list(call)
        except grpc.RpcError as error:
            return error.code().name
    return "OK"


def log_in(url, key):
    """The headers that a browser would send from the console's own pages."""
    cookie = fetch(f"{url}/login", f"key={key}").headers["Set-Cookie"]
    return {"Cookie": cookie.partition(";")[0], "Origin": url}


def scrape(url, key=None):
    """A function that sums the samples of a metric which have the given labels."""
    families = text_string_to_metric_families(fetch(f"{url}/metrics", key=key).text)
    samples = [sample for family in families for sample in family.samples]
    assert all(sample.name.startswith("nearkin_") for sample in samples)

    def total(name, **labels):
        named = [sample for sample in samples if sample.name == f"nearkin_{name}"]
        found = [sample.value for sample in named if labels.items() <= sample.labels.items()]
        return sum(found) if found else None

    return total


def certificates(folder, name="localhost"):
    """The paths of a new authority, and of a certificate that it signed, and of that one's key."""
    folder.mkdir(exist_ok=True)
    authority = trustme.CA()
    issued = authority.issue_cert(name, "127.0.0.1")
    paths = [folder / file for file in ("ca.pem", "certificate.pem", "key.pem")]
    pems = authority.cert_pem, issued.cert_chain_pems[0], issued.private_key_pem
    for pem, path in zip(pems, paths, strict=True):
        pem.write_to_path(path)
    return paths
