"""A token for one user, and pages of other sites."""

import time
from dataclasses import replace

import jwt
import pytest
from google.protobuf.message_factory import GetMessageClass

from browsers import chromium
from nearkin.store.store import Store
from nearkin.store.with_log import open_log
from nearkin_proto import Client, user_token
from nearkin_proto.connection import METHODS
from nearkin_proto.messages import event
from nearkin_server.access.callers import caller_of
from nearkin_server.access.exposure import origin
from nearkin_server.access.keys import Keys
from nearkin_server.http.api import path_of
from nearkin_server.statuses import UnauthenticatedError
from servers import ids, publish, refused, serving, trained
from updates import contents
from web import ADMIN_KEY, KEYED, QUERY_KEY, fetch, grpc_status, log_in

SHOP, TOKEN = "http://shop.invalid", user_token("u1", QUERY_KEY, seconds=86_400)


@pytest.fixture(scope="module")
def admin(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    for seed, name in enumerate(["default", "other"]):
        publish(store, trained(seed), name)
    with serving(store, http_port=0, access=replace(KEYED, origins=(SHOP,))) as client:
        client.store = store
        yield client


@pytest.fixture
def user(admin):
    with Client(admin.address, key=TOKEN) as client:
        yield client


@pytest.mark.parametrize("name", METHODS)
def test_a_token_opens_only_lists_and_events(admin, name):
    method = METHODS[name]
    is_open = name in ("Recommend", "RecommendBatch", "SimilarItems", "RecordEvents")
    body = {"item": "i1"} if name == "SimilarItems" else {}
    message = GetMessageClass(method.input_type)(**body).SerializeToString()
    path = f"/{method.containing_service.full_name}/{name}"
    status = grpc_status(admin.address, path, TOKEN, message)
    assert status == ("OK" if is_open else "PERMISSION_DENIED")
    assert fetch(admin.url + path_of(method), body, key=TOKEN).status == (200 if is_open else 403)


@pytest.mark.parametrize("path", ["/metrics", "/openapi.json", "/", "/models/default/users", "/x"])
def test_a_token_opens_no_other_route(admin, path):
    reply = fetch(admin.url + path, key=TOKEN)
    assert reply.status == 403
    assert "/models/other" not in reply.text


def test_a_request_that_names_nobody_is_the_tokens_users(admin, user):
    own = ids(admin.recommend("u1"))
    assert ids(user.recommend()) == ids(user.recommend("u1")) == own
    assert [ids(reply) for reply in user.recommend_batch(["u1", ""])] == [own, own]
    user.record_events([event("", own[0])])
    assert own[0] not in ids(admin.recommend("u1"))
    elsewhere = user_token("u1", ADMIN_KEY, model="other")
    lists = (
        fetch(f"{admin.url}/v1/recommend", body, key=key).json
        for body, key in [({}, elsewhere), ({"user": "u1", "model": "other"}, ADMIN_KEY)]
    )
    assert next(lists) == next(lists)


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("Recommend", {"user": "u2"}),
        ("Recommend", {"model": "other"}),
        ("RecommendBatch", {"requests": [{}, {"user": "u2"}]}),
        ("RecommendBatch", {"requests": [{"model": "other"}]}),
        ("RecommendBatch", {"requests": [{}] * 101}),
        ("RecordEvents", {"events": [{"item": "i1"}, {"user": "u2", "item": "i1"}]}),
        ("SimilarItems", {"model": "other", "item": "i1"}),
        ("RecordEvents", {"model": "other", "events": [{"item": "i1"}]}),
        ("RecordEvents", {"events": [{"item": "i1"}] * 101}),
    ],
)
def test_a_token_reaches_no_other_user_or_model(admin, name, body):
    method = METHODS[name]
    message = GetMessageClass(method.input_type)(**body).SerializeToString()
    with open_log(Store(admin.store).model()) as log:
        before = contents(log)
        path = f"/nearkin.v1.Recommender/{name}"
        assert grpc_status(admin.address, path, TOKEN, message) == "PERMISSION_DENIED"
        assert fetch(admin.url + path_of(method), body, key=TOKEN).status == 403
        assert contents(log) == before


def test_a_users_event_ids_keep_out_their_own_repeats_and_nobody_elses_events(admin, user):
    calls = (user, "u1"), (user, "u1"), (admin, "u2")
    replies = [client.record_events([event(name, "i1", id="order-7")]) for client, name in calls]
    assert [reply.recorded for reply in replies] == [1, 0, 1]


def signed(key=QUERY_KEY, algorithm="HS256", life=600, **claims):
    claims = {"sub": "u1", "exp": int(time.time()) + life} | claims
    return jwt.encode({k: v for k, v in claims.items() if v is not None}, key, algorithm)


@pytest.mark.parametrize(
    ("token", "words"),
    [
        ({"life": -1}, "expired"),
        ({"life": 2 * 86_400}, "within a day"),
        ({"nbf": 4_000_000_000}, "nbf"),
        ({"types": "purchase"}, "list of text"),
        ({"exp": None}, "exp"),
        ({"sub": None}, "sub"),
        ({"sub": ""}, "sub"),
        ({"sub": 1}, "string"),
        ({"model": 1}, "model"),
        ({"key": "another key, which is long enough"}, "signed it"),
        ({"key": None, "algorithm": "none"}, "alg"),
    ],
)
def test_a_bad_token_is_told_why(admin, token, words):
    assert words in fetch(f"{admin.url}/v1/recommend", {}, key=signed(**token)).text
    with Client(admin.address, key=signed(**token)) as client, refused("UNAUTHENTICATED", words):
        client.recommend()


def test_a_token_from_a_clock_that_is_a_little_ahead_is_taken(admin):
    token = signed(nbf=int(time.time()) + 120)
    assert fetch(f"{admin.url}/v1/recommend", {}, key=token).status == 200


@pytest.mark.filterwarnings("ignore:The HMAC key")
def test_a_key_that_a_token_would_give_away_signs_none():
    with pytest.raises(ValueError, match="32 characters"):
        user_token("u1", "short")
    with pytest.raises(UnauthenticatedError, match="32 characters"):
        caller_of(f"Bearer {signed('short')}", Keys("short"))


def test_an_allowed_site_may_call_the_rpcs_and_not_the_console(admin):
    page, action = {"Origin": SHOP}, f"{admin.url}/models/default/promote"
    reply = fetch(f"{admin.url}/v1/list-models", {}, key=QUERY_KEY, headers=page)
    assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (200, SHOP)
    assert "Access-Control-Allow-Credentials" not in reply.headers
    other = {"Origin": f"{SHOP}.other.invalid"}
    assert fetch(f"{admin.url}/v1/recommend", {}, key=TOKEN, headers=other).status == 403
    session = log_in(admin.url, ADMIN_KEY) | page
    assert fetch(action, "version=1", headers=session).status == 403
    assert "Access-Control-Allow-Origin" not in fetch(admin.url, headers=session).headers
    assert origin("HTTPS://Shop.example:443/") == "https://shop.example"


def test_a_page_of_the_allowed_site_gets_its_list_and_can_read_a_refusal(admin):
    call = """const [url, token, body, done] = arguments;
        const headers = {Authorization: `Bearer ${token}`, "Content-Type": "application/json"};
        fetch(url, {method: "POST", headers, body})
            .then(reply => reply.json()).then(done, () => done())"""
    access = replace(KEYED, origins=(admin.url,))  # any other server's page will do for a shop
    with serving(admin.store, http_port=0, access=access) as client, chromium() as browser:

        def ask(body):
            return browser.execute_async_script(call, f"{client.url}/v1/recommend", TOKEN, body)

        browser.get(f"{admin.url}/healthz")
        assert [item["id"] for item in ask("{}")["items"]] == ids(client.recommend("u1"))
        assert ask('{"user": "u2"}')["error"]["code"] == "PERMISSION_DENIED"
        browser.get(f"{admin.url.replace('127.0.0.1', 'localhost')}/healthz")
        assert ask("{}") is None
