import json
import signal
import time

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from nearkin.cli.app import main
from nearkin.errors import InputError
from nearkin_proto import Client
from nearkin_proto import Tls as ClientTls
from nearkin_proto.connection import METHODS
from nearkin_server import server
from nearkin_server.access.exposure import Access
from nearkin_server.access.keys import Keys, Role
from nearkin_server.access.sessions import LIFETIME, Sessions
from nearkin_server.access.tls import Tls
from nearkin_server.http.api import path_of
from servers import ids, publish, refused, serve_program, serving, trained
from web import ADMIN_KEY, KEYED, QUERY_KEY, certificates, fetch, grpc_status, log_in

ADMINISTRATIVE = {
    "Upload",
    "Train",
    "CancelJob",
    "Promote",
    "Rollback",
    "DeleteModel",
    "StartExperiment",
    "StopExperiment",
    "SetPlacements",
    "UpsertItems",
    "UpsertUsers",
    "DeleteUser",
    "MergeUsers",
}
WRONG_KEYS = None, "wrong", ADMIN_KEY[:-1], ADMIN_KEY + "x", ADMIN_KEY.upper()
REFLECTION = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    """A client, with the `endpoints` that its server was given."""
    store, given, serving_http = tmp_path_factory.mktemp("store"), [], server.serving_http
    publish(store, trained())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(server, "serving_http", lambda e, *r: given.extend(e) or serving_http(e, *r))
        with serving(store, http_port=0, access=KEYED) as client:
            client.endpoints = given
            yield client


@pytest.mark.parametrize("name", METHODS)
def test_each_rpc_takes_only_the_keys_that_may_call_it(keyed, name):
    method = METHODS[name]
    path, url = f"/{method.containing_service.full_name}/{name}", keyed.url + path_of(method)
    for key in WRONG_KEYS:
        assert grpc_status(keyed.address, path, key) == "UNAUTHENTICATED"
        assert fetch(url, {}, key=key).json["error"]["code"] == "UNAUTHENTICATED"
    # A message that does not parse shows whether the door opened, and does nothing behind it.
    for key, is_let_in in (QUERY_KEY, name not in ADMINISTRATIVE), (ADMIN_KEY, True):
        assert fetch(url, "not json", key=key).status == (400 if is_let_in else 403)
        status = grpc_status(keyed.address, path, key, b"\xff")
        assert status != "UNAUTHENTICATED"
        assert (status != "PERMISSION_DENIED") == is_let_in


def test_each_route_but_health_and_login_is_refused_without_the_key(keyed):
    looker, open_, for_admins = log_in(keyed.url, QUERY_KEY), set(), set()
    for endpoint in keyed.endpoints:
        url = keyed.url + endpoint.path.format(model="default")
        body = None if endpoint.method == "GET" else "x"
        if {fetch(url, body, key=key).status for key in WRONG_KEYS} != {401}:
            open_.add(endpoint.path)
        if fetch(url, body, key=QUERY_KEY, headers=looker).status == 403:
            for_admins.add(endpoint.path)
    assert open_ == {"/healthz", "/readyz", "/login"}
    actions = {"/models/{model}/promote", "/models/{model}/rollback", "/jobs/cancel"}
    actions |= {f"/models/{{model}}/experiments/{action}" for action in ("start", "stop")}
    actions |= {f"/models/{{model}}/placements/{action}" for action in ("edit", "remove")}
    assert for_admins == actions | {path_of(METHODS[name]) for name in ADMINISTRATIVE}
    for path in "/nowhere", "/v1/recommend", "/metrics/":
        assert fetch(keyed.url + path).status == 401
    assert fetch(f"{keyed.url}/metrics", key="clé").status == 401


def test_reflection_and_unknown_methods_need_a_key_and_health_does_not(keyed):
    assert grpc_status(keyed.address, REFLECTION, None) == "UNAUTHENTICATED"
    assert grpc_status(keyed.address, REFLECTION, QUERY_KEY) == "OK"
    assert grpc_status(keyed.address, "/nearkin.v1.Models/New", QUERY_KEY) == "PERMISSION_DENIED"
    with grpc.insecure_channel(keyed.address) as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert health.status == health.SERVING


def test_a_session_opens_the_console_but_not_the_api(keyed):
    session = log_in(keyed.url, ADMIN_KEY)
    assert ADMIN_KEY not in session["Cookie"]
    assert fetch(keyed.url, headers=session).status == 200
    assert fetch(f"{keyed.url}/v1/recommend", {}, headers=session).status == 401


def test_a_session_ends_with_its_time_or_its_key_and_cannot_be_prolonged(tmp_path, monkeypatch):
    sessions = Sessions(KEYED.keys, tmp_path)
    session = sessions.open(QUERY_KEY)
    assert sessions.role_of(session) is Role.QUERY
    assert Sessions(Keys(ADMIN_KEY, "new"), tmp_path).role_of(session) is Role.UNAUTHENTICATED
    for forged in "9" + session, session[:-1], "", ".", "é.é":
        assert sessions.role_of(forged) is Role.UNAUTHENTICATED
    sessions.end(sessions.open(QUERY_KEY))
    later = time.time() + LIFETIME + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert sessions.role_of(session) is Role.UNAUTHENTICATED
    sessions.end(sessions.open(QUERY_KEY))
    assert len(list(tmp_path.glob(".sessions/*"))) == 1


def test_a_logout_ends_that_session_alone_on_every_server_of_the_store(store):
    with serving(store, http_port=0, access=KEYED) as first:
        same_name = {"Host": first.url.removeprefix("http://")}  # as behind a load balancer
        ended, other = (log_in(first.url, ADMIN_KEY) | same_name for _ in range(2))
        assert fetch(f"{first.url}/logout", "", headers=ended).status == 303
        assert (
            fetch(f"{first.url}/models/default/promote", "version=1", headers=ended).status == 401
        )
    with serving(store, http_port=0, access=KEYED) as second:
        assert [fetch(second.url, headers=one).status for one in (ended, other)] == [401, 200]


def test_two_servers_on_one_host_keep_their_own_cookies(keyed, store):
    with serving(store, http_port=0, access=KEYED) as other:
        cookies = [log_in(client.url, ADMIN_KEY)["Cookie"] for client in (keyed, other)]
    assert len({cookie.partition("=")[0] for cookie in cookies}) == 2


def test_a_logout_that_the_store_cannot_record_says_so(store):
    (store / ".sessions").touch()
    with serving(store, http_port=0, access=KEYED) as client:
        reply = fetch(f"{client.url}/logout", "", headers=log_in(client.url, ADMIN_KEY))
    assert "the store cannot record it" in reply.text
    assert "Max-Age=0" in reply.headers["Set-Cookie"]


@pytest.mark.parametrize("wanted", ["//other.invalid", "https://other.invalid", "/jobs%0d%0aX:1"])
def test_logging_in_leads_only_to_the_consoles_own_pages(keyed, wanted):
    assert fetch(f"{keyed.url}/login", f"key={QUERY_KEY}&next={wanted}").headers["Location"] == "/"


def test_other_sites_cannot_act_on_a_keyless_server(store):
    publish(store, trained())
    foreign = (
        {"Origin": "http://other.invalid"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "other.invalid", "Origin": "http://other.invalid"},
    )
    with serving(store, http_port=0) as client:
        action = f"{client.url}/models/default/rollback"
        for headers in foreign:
            assert fetch(f"{client.url}/v1/rollback", {}, headers=headers).status == 403
            assert fetch(action, "to=1", headers=headers).status == 403
        assert fetch(action, "to=1").status == 403
        for host, status in ("localhost:1", 200), ("[::1]", 200), ("localhost.other.invalid", 403):
            assert fetch(client.url, headers={"Host": host}).status == status
        assert client.recommend("u1").version == 2
        assert fetch(action, "to=1", headers={"Origin": client.url}).status == 303
        assert client.recommend("u1").version == 1


def test_binding_beyond_loopback_takes_a_key_or_an_explicit_wish():
    for host in "0.0.0.0", "::":
        with pytest.raises(InputError, match="--allow-keyless"):
            Access().check(host, with_http=False)
        Access(allow_keyless=True).check(host, with_http=False)
        KEYED.check(host, with_http=True)
    Access().check("localhost", with_http=True)


@pytest.mark.parametrize(
    ("variables", "flags", "words"),
    [
        ({"NEARKIN_API_KEY": ""}, "", "is empty"),
        ({"NEARKIN_API_KEY": "two words"}, "", "spaces"),
        ({"NEARKIN_QUERY_KEY": QUERY_KEY}, "", "restricts nothing"),
        ({"NEARKIN_LOG_FORMAT": "jsno"}, "", "Did you mean json"),
        ({}, "--allow-origin shop.example --http-port 0", "such as https://"),
        ({}, "--allow-origin https://shop.example/cart --http-port 0", "such as https://"),
        ({}, "--allow-origin https://shop.example", "--http-port"),
        ({}, "--allow-origin * --http-port 0", "by name"),
        ({}, "--tls-cert certificate.pem", "--tls-key"),
        ({}, "--tls-cert ca.pem --tls-key key.pem", "not a PEM certificate and its key"),
        ({}, "--tls-cert certificate.pem --tls-key key.pem --tls-client-ca key.pem", "no PEM"),
        ({}, "--tls-cert ca.pem --tls-key key.pem --tls-client-ca ca.pem --http-port 0", "around"),
    ],
)
def test_an_unsafe_or_broken_setting_stops_the_server_from_starting(
    tmp_path, monkeypatch, capsys, variables, flags, words
):
    certificates(tmp_path)
    monkeypatch.chdir(tmp_path)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SystemExit, match="2"):
        main(["serve", "--port", "0", *flags.split()])
    assert words in capsys.readouterr().err


def test_mutual_tls_admits_only_clients_that_the_authority_signed(store, tmp_path):
    ca, *own = certificates(tmp_path / "server")
    clients_ca, *signed = certificates(tmp_path / "clients")
    with serving(store, access=Access(tls=Tls(*own, clients_ca))) as plain:
        with Client(plain.address, tls=ClientTls(ca, *signed)) as client:
            assert len(client.recommend("u1").items) == 10
        for tls in None, ClientTls(ca), ClientTls(ca, *own), ClientTls(clients_ca, *signed):
            with Client(plain.address, tls=tls, retries=0) as client, refused("UNAVAILABLE"):
                client.recommend("u1")


def test_the_program_serves_tls_on_both_ports_and_logs_json_without_keys(
    store, tmp_path, monkeypatch, capfd
):
    ca, certificate, key = certificates(tmp_path)
    monkeypatch.setenv("NEARKIN_API_KEY", ADMIN_KEY + "\n")
    monkeypatch.setenv("NEARKIN_LOG_LEVEL", "debug")
    flags = "--http-port", 0, "--tls-cert", certificate, "--tls-key", key
    with serve_program(store, *flags) as program:
        url = program.stdout.readline().split()[-1]
        with Client(program.address, tls=ClientTls(ca)) as client:
            listed = fetch(f"{url}/v1/recommend", {"user": "u1"}, key=ADMIN_KEY, ca=ca).json
            assert [item["id"] for item in listed["items"]] == ids(client.recommend("u1"))
            client.promote(1)
        assert fetch(f"{url}/v1/promote", {}, key=QUERY_KEY, ca=ca).status == 401
        assert "Secure" in fetch(f"{url}/login", f"key={ADMIN_KEY}", ca=ca).headers["Set-Cookie"]
        program.send_signal(signal.SIGTERM)
        assert program.wait() == 0
    log = capfd.readouterr().err
    entries = [json.loads(line) for line in log.splitlines() if line.startswith("{")]
    promotions = [(e["transport"], e["code"]) for e in entries if e.get("method") == "Promote"]
    assert promotions == [("grpc", "OK"), ("http", "UNAUTHENTICATED")]
    assert "key-for-tests" not in log + repr(KEYED)
