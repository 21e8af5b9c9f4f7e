import jsonschema
import openapi_spec_validator
import pytest
from google.protobuf import json_format
from hypothesis import given, settings
from hypothesis import strategies as st

from logs import planted, write_csv
from nearkin_proto.connection import METHODS
from nearkin_proto.v1 import recommender_pb2 as pb
from nearkin_server.http.api import path_of
from nearkin_server.http.bodies import LARGEST_BODY
from servers import eventually, ids, publish, serving, trained
from web import fetch


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    publish(store, trained())
    with serving(store, http_port=0, largest_upload=1 << 20) as client:
        yield client


@pytest.mark.parametrize(
    "request_",
    [
        {"user": "u1"},
        {"user": "nobody", "k": 3},
        {"history": ["i1", "i7"], "explain": True, "include_seen": True},
        {"user": "u2", "includeSeen": True, "cap": {"attribute": "shelf", "most": 2}},
        {"user": "u3", "filter": {"one_of": {"attribute": "shelf", "values": ["s1", "s2"]}}},
    ],
)
def test_http_and_grpc_give_the_same_lists(client, request_):
    expected = client.recommender.Recommend(json_format.ParseDict(request_, pb.RecommendRequest()))
    reply = fetch(f"{client.url}/v1/recommend", request_)
    assert expected.items
    assert json_format.Parse(reply.text, pb.RecommendResponse()) == expected


def test_a_stream_of_replies_is_a_line_for_each(client):
    users = [f"u{number}" for number in range(100)]
    reply = fetch(f"{client.url}/v1/recommend-batch", {"requests": [{"user": u} for u in users]})
    lists = [[item["id"] for item in line["items"]] for line in reply.lines]
    assert lists == [ids(one) for one in client.recommend_batch(users)]


def test_a_file_is_uploaded_as_it_is_and_a_failed_job_ends_its_stream_with_the_error(
    client, tmp_path
):
    log = write_csv(planted(), tmp_path / "log.csv")
    data = fetch(f"{client.url}/v1/upload?name=log.csv", log.read_bytes()).json["data"]
    assert data == client.upload(log)
    *_, job, error = fetch(f"{client.url}/v1/train", {"data": data, "method": "nope"}).lines
    assert job["state"] == "STATE_FAILED"
    assert error == {"error": {"code": "INVALID_ARGUMENT", "message": job["error"]}}


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("recommend", {"k": 1001}, 400, "k must be from 1 to 1,000"),
        ("recommend", {"model": "other"}, 404, "no model other"),
        ("recommend-batch", {"requests": [{}, {"k": -1}]}, 400, "requests[1].k"),
        ("similar-items", {"item": "nothing"}, 404, "nothing"),
        ("recommend", {"usr": "u1"}, 400, "usr"),
        ("recommend", {"user": 7}, 400, "user"),
        ("recommend", {"history": "i1"}, 400, "history"),
        ("recommend", {"shelf": "new"}, 400, 'shelf cannot be "new". Give one of SHELF_'),
        ("recommend", {"candidates": ["i1"]}, 400, "Give an object with the fields id, values"),
        ("recommend", {"candidates": [{"id": 7}]}, 400, "candidates[0].id cannot be 7. Give text"),
        ("recommend", {"candidates": [{"price": 7}]}, 400, 'candidates[0] has no field "price"'),
        (
            "recommend",
            {"includeSeen": True, "user": None, "candidates": [{"values": {"price": None}}]},
            400,
            'candidates[0].values["price"] cannot be null. Give a number, or leave it out.',
        ),
        ("record-events", {"events": [{}, {"effect": "undo"}]}, 400, "events[1].effect cannot be"),
        ("record-events", {"events": [{"time": "2026-01-02 10:00"}]}, 400, "a time with its zone"),
        (
            "upsert-items",
            {"items": [{"attributes": {"price": None}, "hidden": "yes"}]},
            400,
            'items[0].hidden cannot be "yes". Give true or false.',
        ),
        ("recommend", {"k": 10**30}, 400, "k"),
        ("recommend", {"diversity": "NaN"}, 400, "diversity"),
        ("recommend", '{"user": "\\ud800"}', 400, "user"),
        ("recommend", '{"\\ud800": 1}', 400, "RecommendRequest"),
        ("recommend", '{"k": 1, "k": 2}', 400, "duplicate"),
        ("recommend", '{"user": ', 400, "JSON"),
        ("recommend", b'{"user": "\xff"}', 400, "utf-8"),
        ("recommend", "[]", 400, "object"),
        ("recommend", None, 405, "Method"),
        ("nothing", {}, 404, "/openapi.json"),
        ("upload", "user,item", 400, "name"),
        pytest.param("recommend", '{"filter":' * 100_000, 400, "JSON", id="deep"),
        pytest.param("recommend", " " * (LARGEST_BODY + 1), 413, "larger", id="large"),
        pytest.param("recommend", [b" " * (1 << 20)] * 5, 413, "larger", id="large in chunks"),
        pytest.param("upload?name=a", "x" * (2 << 20), 413, "--max-upload", id="large upload"),
    ],
)
def test_a_bad_request_gets_a_4xx_that_names_the_fault(client, path, body, status, words):
    reply = fetch(f"{client.url}/v1/{path}", body)
    assert reply.status == status
    assert words in reply.json["error"]["message"]


def nearly_right(message, depth=0):
    """Objects with a message's field names, and values that may be of any kind."""
    odd = st.sampled_from(
        [None, True, -1, 3, 1e308, 10**400, "", "u1", "i1", "price", "\0", [], {}]
    )

    def value(field):
        is_own = field.message_type and field.message_type.file == message.file and depth < 2
        one = nearly_right(field.message_type, depth + 1) | odd if is_own else odd
        return st.lists(one, max_size=2) | one if field.is_repeated else one

    entries = [st.tuples(st.just(field.name), value(field)) for field in message.fields]
    return st.lists(st.one_of(entries), max_size=3).map(dict)


@pytest.mark.parametrize(
    "method", [*pb.DESCRIPTOR.services_by_name["Recommender"].methods], ids=lambda m: m.name
)
def test_no_json_makes_a_500(client, method):
    @settings(max_examples=30, deadline=None, derandomize=True, database=None)
    @given(nearly_right(method.input_type))
    def check(body):
        assert fetch(client.url + path_of(method), body).status < 500

    check()


def test_the_openapi_description_is_valid_and_true_of_the_replies(client):
    described = fetch(f"{client.url}/openapi.json").json
    openapi_spec_validator.validate(described)
    assert set(described["paths"]) == set(map(path_of, METHODS.values()))
    for path in "/v1/recommend", "/v1/list-models":
        content = described["paths"][path]["post"]["responses"]["200"]["content"]
        schema = content["application/json"]["schema"] | {"components": described["components"]}
        jsonschema.validate(fetch(client.url + path, {}).json, schema)
    schemas = described["components"]["schemas"]
    assert schemas["Filter.Equal"]["properties"]["value"] == {"description": "Text or a number."}
    assert described["paths"]["/v1/score"]["post"]["description"].startswith("A user's score")


def test_a_server_is_ready_only_once_a_model_is_loaded(tmp_path):
    with serving(tmp_path, http_port=0) as client:
        assert fetch(f"{client.url}/healthz").status == 200
        assert fetch(f"{client.url}/readyz").status == 503
        assert "no model yet" in fetch(client.url).text
        publish(tmp_path, trained())
        eventually(lambda: fetch(f"{client.url}/readyz").status == 200)
