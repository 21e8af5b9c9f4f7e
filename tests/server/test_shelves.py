import pytest

from nearkin import Shelf
from nearkin_proto.messages import event
from servers import ids, publish, refused, serving
from shops import grocer


@pytest.fixture
def client(tmp_path):
    publish(tmp_path, grocer())
    with serving(tmp_path, http_port=0) as client:
        yield client


def test_shelves_and_segments(client):
    for shelf in Shelf:
        asked = {"history": ["penne"], "shelf": shelf}
        assert ids(client.recommend("u1", **asked)) == grocer().recommend("u1", **asked).items
    assert "herring" in ids(client.recommend(k=2, segment="Norway"))
    with refused("INVALID_ARGUMENT", "needs a history"):
        client.recommend("u1", shelf="together")
    with refused("INVALID_ARGUMENT", "SHELF_AGAIN"):
        client.recommend("u1", shelf=99)


def test_an_audience_leaves_out_those_who_have_the_item(client):
    first, *others = (user.id for user in client.audience("kite", 4).users)
    assert [first, *others] == grocer().audience("kite", 4).items
    client.record_events([event(first, "kite")])
    assert [user.id for user in client.audience("kite", 3).users] == others
    assert len(client.audience("kite", 10_000, include_seen=True).users) == 80
    with refused("NOT_FOUND", "yacht"):
        client.audience("yacht")
