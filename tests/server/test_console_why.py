"""The page "Why this list"."""

import pytest

from nearkin_proto.messages import event, item
from servers import ids, serving

MODEL = "/models/default"


@pytest.fixture
def client(store):
    with serving(store, http_port=0) as client:
        yield client


def test_the_list_of_try_is_explained(visitor):
    visitor.open(f"{MODEL}/try?click=i1&click=i7")
    listed = visitor.texts("#offer .name")
    visitor.follow("#why")
    assert visitor.texts(".trace .name") == listed
    assert visitor.texts(".brought") == ["method"] * 10
    assert visitor.texts("#stages dd")[0] == "118"


def test_a_rule_is_named_beside_the_items_that_it_moved(visitor, client):
    client.record_events([event("mixed", "i1"), event("mixed", "i2")])
    before = ids(client.recommend("mixed", 120))
    client.record_events([event("mixed", before[0], effect="dislike")])
    visitor.open(f"{MODEL}/why?user=mixed")
    after = ids(client.recommend("mixed"))
    assert visitor.texts(".trace .name") == after
    moves = [f"dislike {before.index(id)} → {place}" for place, id in enumerate(after, 1)]
    moved = [move for move, id, old in zip(moves, after, before[1:], strict=False) if id != old]
    assert visitor.texts(".moves div") == moved != []


def test_an_absent_item_is_found_by_its_title_with_the_stage_that_left_it_out(visitor, client):
    longer = ids(client.recommend("u7", 12))
    client.upsert_items([item(longer[11], {"title": "<b>Twelfth</b> night"})])
    visitor.open(f"{MODEL}/why")
    visitor.submit(user="u7", absent="night")
    [told] = visitor.texts("#absence p")
    assert "scored too low by the first stage" in told
    assert "at position 12." in told
    assert not visitor.all("main b")
    visitor.submit(filter="price=1000..")
    assert "by the filter" in visitor.texts("#absence p")[0]


def test_a_request_that_is_refused_stays_in_the_form_with_the_reason(visitor):
    visitor.open(f"{MODEL}/why")
    visitor.submit(filter="prise=..5")
    assert "Did you mean price?" in visitor.texts(".mistake")[0]
    visitor.submit(user="u7")
    assert visitor.all("[name=filter]")[0].get_property("value") == "prise=..5"
