"""Placements, whole pages and the catalogue, through a server."""

import pytest
from google.protobuf.json_format import MessageToDict

from nearkin_proto import Client, user_token
from nearkin_proto.messages import between, event, item
from nearkin_proto.v1.recommender_pb2 import RecommendRequest
from servers import eventually, ids, publish, refused, serving, trained
from web import ADMIN_KEY, KEYED, QUERY_KEY, fetch, scrape

PLACEMENTS = """
[placements.home]
k = 6
filter = ["price=10.."]
attributes = ["shelf"]

[[placements.home.rules]]
pin = "i77"
position = 2
when = { country = "DE" }

[[placements.home.rules]]
boost = "price=100.."
factor = 0.5

[placements.product]
shelf = "similar"
k = 4
include_seen = true
fallback = ["for-you"]
"""
GERMANY = {"country": "de"}


@pytest.fixture
def admin(store):
    with serving(store, http_port=0, access=KEYED) as client:
        client.set_placements(PLACEMENTS)
        yield client


def attributes(reply):
    return [MessageToDict(one).get("attributes", {}) for one in reply.items]


def test_a_request_names_a_placement_and_gets_the_rest(admin):
    reply = admin.recommend("nobody", placement="home", context=GERMANY, explain=True)
    assert len(reply.items) == 6
    assert (ids(reply)[1], list(reply.items[1].rules)) == ("i77", ["pin i77"])
    assert attributes(reply)[1] == {"shelf": "s5"}
    assert reply.request_id
    assert ids(admin.recommend("nobody", placement="home"))[1] != "i77"

    narrowed = admin.recommend("nobody", 50, placement="home", filter=between("price", max=12))
    assert set(ids(narrowed)) == {"i10", "i11", "i12"}
    plain = admin.recommend("nobody")
    assert (len(plain.items), plain.request_id, attributes(plain)[0]) == (10, "", {})
    with refused("NOT_FOUND", "Did you mean home?"):
        admin.recommend("u1", placement="hom")


def test_a_rule_follows_upserts_and_dislikes_at_once(admin):
    def has_pin(user):
        return "i77" in ids(admin.recommend(user, placement="home", context=GERMANY))

    admin.record_events([event("ann", "i77", effect="dislike")])
    assert (has_pin("ann"), has_pin("bob")) == (False, True)
    admin.upsert_items([item("i77", {"price": 1})])
    assert not has_pin("bob")


def test_a_fallback_stands_in_for_a_shelf_that_cannot_be_made(admin):
    reply = admin.recommend("u1", placement="product", explain=True)
    assert ids(reply) == ids(admin.recommend("u1", 4, include_seen=True))
    assert list(reply.items[0].rules) == ["fallback for-you"]
    assert "i3" not in ids(admin.recommend("u1", 500, placement="product", history=["i3"]))


def test_another_server_follows_and_a_new_version_keeps_them(admin, store):
    with serving(store) as other:
        assert len(other.recommend("u1", placement="home").items) == 6
        admin.set_placements("[placements.home]\nk = 2")
        eventually(lambda: len(other.recommend("u1", placement="home").items) == 2)
    admin.promote(publish(store, trained(1)))
    reply = admin.recommend("u1", placement="home")
    assert (reply.version, len(reply.items)) == (2, 2)


def test_a_refused_change_leaves_the_old_placements(admin):
    read = admin.get_placements()
    with refused("INVALID_ARGUMENT", "placements.home.cap", "No item has the attribute brand"):
        admin.set_placements('[placements.home]\ncap = "brand=1"')
    with refused("FAILED_PRECONDITION", "Read them again"):
        admin.set_placements("", expected_revision="stale")
    assert fetch(f"{admin.url}/v1/set-placements", {}, key=ADMIN_KEY).status == 400
    checked = admin.set_placements('[[placements.a.rules]]\npin = "x9"\nposition = 1', check=True)
    assert "'x9'" in checked.warnings[0]
    assert admin.get_placements() == read
    assert (read.toml, list(read.names)) == (PLACEMENTS, ["home", "product"])

    admin.set_placements("", expected_revision=read.revision)
    with refused("NOT_FOUND", "has none"):
        admin.recommend("u1", placement="home")


def test_a_distinct_batch_has_no_item_twice_and_full_lists(admin):
    requests = [RecommendRequest(user="u1", placement="home")] * 9
    lists = list(map(ids, admin.recommend_batch(requests, distinct=True)))
    assert lists[0] == ids(admin.recommend("u1", placement="home"))
    assert len({listed for one in lists for listed in one}) == 9 * 6
    assert len({tuple(ids(reply)) for reply in admin.recommend_batch(requests)}) == 1
    with refused("INVALID_ARGUMENT", "100"):
        list(admin.recommend_batch(["u1"] * 101, distinct=True))
    with refused("NOT_FOUND", "requests[1]"):
        list(admin.recommend_batch(["u1", RecommendRequest(placement="none")]))


def test_a_token_gets_only_its_placements_attributes_and_no_rules(admin):
    asked = {"attributes": ["price"], "context": GERMANY, "explain": True}
    with_key = admin.recommend("nobody", placement="home", **asked)
    assert attributes(with_key)[1] == {"shelf": "s5", "price": 77}
    with refused("INVALID_ARGUMENT", "Did you mean price?"):
        admin.recommend("u1", attributes=["prize"])

    token = user_token("nobody", QUERY_KEY)
    with Client(admin.address, key=token) as browser:
        single = browser.recommend(placement="home", **asked)
        [batched] = browser.recommend_batch([RecommendRequest(placement="home", **asked)])
        for reply in single, batched:
            assert (attributes(reply)[1], list(reply.items[1].rules)) == ({"shelf": "s5"}, [])
        assert not any(attributes(browser.recommend(**asked)))
    body = {"requests": [{"placement": "home", **asked}, asked]}
    text = fetch(f"{admin.url}/v1/recommend-batch", body, key=token).text
    assert "s5" in text
    assert "price" not in text
    assert "pin" not in text


def test_the_report_and_the_metrics_count_events_that_name_a_list(admin):
    shown = admin.recommend("u1", placement="home")
    admin.recommend(placement="home")
    list(admin.recommend_batch([RecommendRequest(user="u2", placement="product")]))
    admin.record_events(
        [
            event("u1", "i20", type="click", request_id=shown.request_id),
            event("u1", "i20", type="purchase", value=12.5, request_id=shown.request_id),
        ]
    )
    home, product = admin.get_placement_report().placements
    assert (home.name, home.lists, home.clicks, home.goals, home.value) == ("home", 2, 1, 1, 12.5)
    assert sum(day.lists for day in home.days) == 2
    assert (product.lists, product.clicks) == (1, 0)
    eventually(lambda: scrape(admin.url, QUERY_KEY)("placement_value", placement="home") == 12.5)

    admin.delete_user("u1")
    home, _ = admin.get_placement_report().placements
    assert (home.lists, home.value) == (1, 0)


def test_in_an_experiment_each_arm_follows_the_placement(admin):
    admin.start_experiment("test", {"live": 50, "popular": 50})
    replies = [admin.recommend(f"v{n}", placement="home", context=GERMANY) for n in range(30)]
    assert {(reply.arm, ids(reply)[1]) for reply in replies} == {
        ("live", "i77"),
        ("popular", "i77"),
    }
    assert admin.get_placement_report().placements[0].lists == 30


def test_the_catalogue_is_shown_as_the_server_has_it(client):
    client.upsert_items(
        [
            item("i1", {"price": None, "tags": ["a", "b"]}, hidden=True),
            item("fresh", {"price": 5}),
        ]
    )
    client.record_events([event("u1", "only-in-an-event")])
    got = client.get_items(["i1", "unknown", "only-in-an-event", "fresh"])
    assert [(one.id, one.hidden) for one in got.items] == [("i1", True), ("fresh", False)]
    assert attributes(got) == [{"shelf": "s1", "tags": ["a", "b"]}, {"price": 5}]
    assert attributes(client.get_items("i2", attributes=["price"])) == [{"price": 2}]

    pages = [client.list_items(limit=50)]
    while pages[-1].next:
        pages.append(client.list_items(limit=50, after=pages[-1].next))
    assert [(len(page.items), page.total) for page in pages] == [(50, 121), (50, 121), (21, 121)]
    everything = sorted(["fresh", *(f"i{n}" for n in range(120))])
    assert [listed for page in pages for listed in ids(page)] == everything
    assert ids(client.list_items(hidden=True)) == ["i1"]
    assert ids(client.list_items(filter=between("price", 5, 5))) == ["fresh", "i5"]
    assert not client.list_items(after="z").items
