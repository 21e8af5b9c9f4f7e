import resource
import socket
import subprocess
from contextlib import ExitStack, suppress

import psutil
import pytest

from nearkin_server import grpc_transport
from nearkin_server.http import bodies, connections
from servers import eventually, serve_command, serving
from web import certificates, fetch

GET = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
POST = b"POST /v1/%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{"


def connect(address, sent=b""):
    connection = socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])), 60)
    connection.sendall(sent)
    return connection


def until_closed(connection):
    received = b""
    with connection, suppress(ConnectionResetError):
        while more := connection.recv(1 << 16):
            received += more
    return received


@pytest.fixture
def impatient(store, monkeypatch):
    for module in connections, grpc_transport:
        monkeypatch.setattr(module, "SECONDS_TO_GREET", 0.3)
    for module in connections, bodies:
        monkeypatch.setattr(module, "SECONDS_OF_SILENCE", 0.3)
    with serving(store, http_port=0) as client:
        yield client


def test_a_caller_that_stalls_is_hung_up_on(impatient):
    stalls = b"", GET, GET + b"\r\n" + GET, POST % b"recommend", POST % b"upload?name=log.csv"
    silent_grpc, opened = connect(impatient.address), [connect(impatient.url, s) for s in stalls]
    silent, half_a_head, second_request, *half_bodies = map(until_closed, opened)
    assert (silent, half_a_head, second_request.count(b"200 OK")) == (b"", b"", 1)
    assert all(b"The body did not arrive" in reply for reply in half_bodies)
    until_closed(silent_grpc)


def test_a_caller_that_reads_nothing_is_hung_up_on(impatient):
    def is_hung_up():
        try:
            connection.sendall(100 * (GET.replace(b"healthz", b"openapi.json") + b"\r\n"))
        except ConnectionError:
            return True

    with connect(impatient.url) as connection:
        eventually(is_hung_up)


def test_a_head_cannot_grow_for_ever(store):
    with serving(store, http_port=0) as client, connect(client.url, GET + b"X: ") as connection:
        with suppress(ConnectionError):
            connection.sendall(b"x" * 600_000)
        assert b"headers are longer" in until_closed(connection)


@pytest.mark.parametrize("with_tls", [False, True])
def test_stalled_connections_leave_room_for_the_store_and_for_callers(store, tmp_path, with_tls):
    ca, certificate, key = certificates(tmp_path / "tls")
    flags = ["--tls-cert", certificate, "--tls-key", key] * with_tls
    with ExitStack() as stack:
        server = subprocess.Popen(
            serve_command(store, "--port", 0, "--http-port", 0, *flags),
            stdout=subprocess.PIPE,
            text=True,
        )
        stack.enter_context(server)
        stack.callback(server.kill)
        resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (240, 240))
        address, url = (server.stdout.readline().split()[-1] for _ in range(2))
        for _ in range(300):
            stack.enter_context(connect(url))
            stack.enter_context(connect(address))
        assert fetch(f"{url}/v1/recommend", {"user": "u1"}, ca=ca).status == 200
        eventually(lambda: psutil.Process(server.pid).num_fds() < 220, patience=5)
