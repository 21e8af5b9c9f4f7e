"""What the console knows of a user."""

import pytest

from nearkin_proto.messages import event, user
from servers import ids, serving

USERS = "/models/default/users"


@pytest.fixture
def client(store):
    with serving(store, http_port=0) as client:
        yield client


def test_a_user_with_only_a_dislike_exists_and_the_dislike_is_shown(visitor, client):
    client.record_events([event("grump", "i1", effect="dislike"), event("grumpy", "i2")])
    visitor.open(f"{USERS}?user=grump")
    assert visitor.texts("#disliked .name") == ["i1"]
    assert visitor.texts("#history li") == ["They have liked nothing yet."]
    assert not visitor.all("#alike")
    assert visitor.texts(".ranked .name") == ids(client.recommend("grump"))


def test_a_whole_id_opens_its_user_and_offers_the_other_matches(visitor):
    visitor.open(f"{USERS}?user=u19")
    assert visitor.texts("h1 bdi") == ["u19"]
    assert len(visitor.all("#others a bdi")) == 6
    visitor.follow("#others a:last-child")
    assert set(visitor.texts(".tiles .name")) == {"u19", *(f"u19{n}" for n in range(10))}


def test_long_ids_are_shown_whole(visitor, client):
    long_ids = [f"customer-of-the-northern-region-{'0' * 30}{n}" for n in range(2)]
    client.record_events([event(id, "i1") for id in long_ids])
    visitor.resize(390)
    visitor.open(f"{USERS}?part=customer")
    assert visitor.texts(".tiles .name") == long_ids
    for name in visitor.all(".tiles .name"):
        assert name.get_property("scrollWidth") <= name.get_property("clientWidth")


def test_a_merged_id_is_shown_with_its_member_and_is_no_user_of_its_own(visitor, client):
    client.record_events([event("visitor-1", "i1")])
    client.merge_users("visitor-1", "member")
    visitor.open(f"{USERS}?part=m")
    assert visitor.texts(".tiles .name") == ["member"]
    visitor.open(f"{USERS}?part=visitor")
    assert not visitor.all(".tiles .name")
    visitor.open(f"{USERS}?user=visitor-1")
    visitor.follow("#owner a")
    assert visitor.texts("h1 bdi, #merged bdi, #history .name") == ["member", "visitor-1", "i1"]


def test_attributes_and_lookalikes_are_those_of_the_api(visitor, client):
    client.upsert_users([user("u7", {"city": "<b>Oslo</b>"}), user("quiet", {"age": 30})])
    visitor.open(f"{USERS}?user=u7")
    assert visitor.texts("#about :is(dt, dd)") == ["city", "<b>Oslo</b>"]
    alike = [one.id for one in client.similar_users(["u7"], 8).users]
    assert visitor.texts("#lookalikes .name") == alike
    visitor.open(USERS)
    visitor.follow(".tiles a")
    assert visitor.texts("h1 bdi, #about dd") == ["quiet", "30"]
