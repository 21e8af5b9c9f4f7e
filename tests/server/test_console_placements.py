"""Making, changing and previewing placements in the console."""

from urllib.parse import urlencode

import pytest
from selenium.webdriver import ActionChains, Keys

from nearkin_proto.messages import event, item
from servers import ids, publish, serving, trained
from web import ADMIN_KEY, KEYED, QUERY_KEY, fetch, log_in

MODEL = "/models/default"
EDIT = f"{MODEL}/placements/edit"
HOME = """
[placements.home]  # the first row
k = 4
filter = ["price=10..", "shelf!=a;b"]

[[placements.home.rules]]
pin = "i17"
position = 2
from = 2020-01-01T00:00:00Z
when = { country = ["DE", "AT"] }
"""


@pytest.fixture
def client(store):
    with serving(store, http_port=0, access=KEYED) as client:
        yield client


def test_a_placement_with_a_pin_and_a_filter_is_made_and_the_api_gives_its_preview(visitor, client):
    client.upsert_items([item("i20", {"title": "<b>Kettle</b>"})])
    visitor.arrive(f"{MODEL}/placements")
    visitor.follow("#new")
    visitor.fill(name="home", k="5", filter="shelf=s2; price=10..", user="u7")
    visitor.follow("[name=add][value=pin]")
    ActionChains(visitor.browser).send_keys("<b>kettle</b>", Keys.TAB, "3").perform()
    visitor.press(Keys.ENTER)
    previewed = visitor.texts("#previewed .name")
    assert previewed[2] == "<b>Kettle</b>"
    assert not client.get_placements().names

    visitor.follow("#save")
    visitor.submit(user="u7")
    served = ids(client.recommend("u7", placement="home"))
    assert visitor.texts("#previewed .name") == previewed
    assert served == [*previewed[:2], "i20", *previewed[3:]]
    assert [int(id[1:]) % 6 for id in served] == [2] * 5
    assert visitor.texts("#previewed .rule") == ["pin i20"]
    visitor.follow("#why")
    assert visitor.texts(".trace .name") == previewed
    assert "pin put in at 3" in visitor.texts(".moves div")
    assert not visitor.all("main b")


def test_a_preview_follows_the_context_the_day_and_the_users_arm(visitor, client, store):
    client.promote(publish(store, trained(seed=1)))
    client.set_placements(HOME)
    client.start_experiment("spring", {1: 50, "popular": 50})
    visitor.arrive(f"{MODEL}/placement?name=home")
    user_of = {client.recommend(f"u{n}").arm: f"u{n}" for n in range(40)}
    for user in user_of.values():
        visitor.submit(user=user, context="country=DE")
        served = client.recommend(user, placement="home", context={"country": "DE"})
        assert visitor.texts("#previewed .name") == ids(served)
        assert ids(served)[1] == "i17"
    visitor.submit(at="2019-12-31")
    assert not visitor.all("#previewed .rule")


def test_each_mistake_stands_beside_its_field_and_nothing_is_saved(visitor, client):
    client.set_placements(HOME)
    visitor.arrive(f"{EDIT}?name=home")
    visitor.fill(k="many", filter="prise=..5", **{"rule0-position": "0"})
    visitor.follow("#save")
    assert "whole number" in visitor.texts("#k-mistake")[0]
    assert "Did you mean price?" in visitor.texts("#filter-mistake")[0]
    assert "1 is the first" in visitor.texts("#rule0-position-mistake")[0]
    assert visitor.all("[name=k]")[0].get_property("value") == "many"
    assert client.get_placements().toml == HOME


def test_saving_keeps_what_was_left_alone_and_what_others_did_to_other_placements(visitor, client):
    client.set_placements(HOME)
    visitor.arrive(f"{EDIT}?name=home")
    others = HOME + "\n[placements.cart]\nk = 3\n"
    client.set_placements(others)
    visitor.fill(k="6")
    visitor.follow("#save")
    assert client.get_placements().toml == others.replace("k = 4", "k = 6")


def test_saving_does_not_overwrite_a_change_to_the_same_placement(visitor, client):
    client.set_placements(HOME)
    visitor.arrive(f"{EDIT}?name=home")
    theirs = HOME.replace("k = 4", "k = 9")
    client.set_placements(theirs)
    visitor.fill(k="6")
    for _ in range(2):
        visitor.follow("#save")
        assert "Someone has changed" in visitor.texts("#conflict")[0]
    visitor.open(EDIT)
    visitor.fill(name="home")
    visitor.follow("#save")
    assert "already" in visitor.texts("#name-mistake")[0]
    assert client.get_placements().toml == theirs


def test_a_rule_and_a_placement_are_removed(visitor, client):
    client.set_placements(HOME)
    visitor.arrive(f"{EDIT}?name=home")
    visitor.follow("[name=drop]")
    visitor.follow("#save")
    assert "pin" not in client.get_placements().toml
    visitor.all("[popovertarget=remove]")[0].click()
    visitor.follow("#remove .primary")
    assert not client.get_placements().names


def test_only_the_admin_key_saves_and_a_double_click_succeeds(client):
    form = urlencode({"name": "home", "k": "3", "save": "yes"})
    looking = log_in(client.url, QUERY_KEY)
    assert fetch(client.url + EDIT, form, headers=looking).status == 403
    assert not client.get_placements().names
    acting = log_in(client.url, ADMIN_KEY)
    assert [fetch(client.url + EDIT, form, headers=acting).status for _ in range(2)] == [303, 303]
    assert fetch(f"{client.url}{MODEL}/placement?name=home", headers=looking).status == 200


def test_the_charts_have_the_clicks_and_the_value_and_no_preview(visitor, client):
    client.set_placements(HOME)
    reply = client.recommend("u7", placement="home")
    shown = {"item": reply.items[0].id, "request_id": reply.request_id}
    client.record_events([event("u7", **shown), event("u7", type="purchase", value=12.5, **shown)])
    visitor.arrive(f"{MODEL}/placement?name=home&user=u7")
    latest = [title.partition(",")[0] for title in visitor.texts(".chart g circle:last-child")]
    assert sorted(latest) == ["clicks: 1", "goals: 1", "value: 12.5"]
    visitor.follow("nav a[href$=placements]")
    assert visitor.texts(".earned dt + dd") == ["1", "1", "1", "12.50"]


def test_a_placement_with_only_a_name_is_listed_with_the_default_length(visitor, client):
    visitor.arrive(EDIT)
    visitor.fill(name="home")
    visitor.follow("#save")
    assert len(client.recommend("u7", placement="home").items) == 10
    assert visitor.texts("#settings dd") == ["for-you", "10"]
    visitor.follow("nav a[href$=placements]")
    assert visitor.texts("#placement-home h2 .note") == ["For you, 10 items"]


def test_a_preview_says_why_a_pin_is_absent(visitor, client):
    client.set_placements(HOME)
    client.record_events([event("ann", "i17")])
    visitor.arrive(f"{MODEL}/placement?name=home&user=ann")
    assert not visitor.all(".absent-pin")  # the pin is for other countries
    visitor.submit(context="country=DE")
    assert visitor.texts(".absent-pin") == [
        "i17 is pinned, but is not in this list: the user has had it, or has seen it."
    ]
    visitor.submit(user="")
    assert not visitor.all(".absent-pin")


def test_save_is_one_tab_after_a_preview_and_keeps_its_user(visitor, client):
    visitor.arrive(EDIT)
    visitor.fill(name="home", user="u7")
    visitor.press(Keys.ENTER)
    previewed = visitor.texts("#previewed .name")
    ActionChains(visitor.browser).send_keys(Keys.TAB).perform()
    visitor.press(Keys.ENTER)
    assert visitor.all("#saved")
    assert visitor.all("[name=user]")[0].get_property("value") == "u7"
    assert visitor.texts("#previewed .name") == previewed
