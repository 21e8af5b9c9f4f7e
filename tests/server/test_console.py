import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product

import pytest

from browsers import visiting
from nearkin.manifest import Review
from nearkin.plugin.registry import Registry
from nearkin.store.store import Store, StoredModel
from nearkin_proto.messages import event, item
from nearkin_server.access.tls import Tls
from servers import eventually, ids, publish, serving, trained
from web import ADMIN_KEY, KEYED, QUERY_KEY, certificates, fetch, log_in

SCRIPT = "<script>document.title='run'</script>"
ODD_ID = '../"><img src=x> & ?#'


@pytest.fixture
def client(store):
    """Version 2 has replaced 1, and the gate has refused 3."""
    publish(store, trained(seed=1))
    manifest = replace(trained().manifest, review=Review(2, ("Its data shrank.",)))
    Store(store).model().add(replace(trained(), manifest=manifest), Registry())
    with serving(store, http_port=0, access=KEYED) as client:
        yield client


def test_a_visitor_logs_in_looks_up_a_user_and_compares_versions(visitor, client):
    visitor.arrive("/models/default/users", "wrong")
    assert "not one of this server's" in visitor.texts(".alert")[0]
    visitor.submit(key=QUERY_KEY)
    visitor.submit(user="u7")
    live = client.recommend("u7", explain=True)
    assert visitor.texts("#history .name") == trained(seed=1).recommender.history("u7")
    assert visitor.texts("#version-2 .name") == ids(live)
    assert visitor.texts("#version-2 li:first-child .because a") == live.items[0].because
    visitor.submit(compare="1")
    earlier = trained().recommend("u7").items
    assert visitor.texts("#version-1 .name") == earlier != ids(live)
    assert len(visitor.all("#version-1 .only")) == len(set(earlier) - set(ids(live)))
    visitor.follow("nav a[href='/models/default']")
    assert not visitor.all("main button")
    assert visitor.texts("header .badge") == ["read-only"]
    visitor.follow("nav button")
    assert visitor.texts("h1") == ["Log in"]


def test_an_admin_sees_the_gates_reasons_rolls_back_and_promotes(visitor, client):
    visitor.arrive("/models/default")
    assert visitor.texts("tbody .badge") == ["refused", "live", "replaced"]
    assert visitor.texts("#version-3 .remarks .caution") == ["Its data shrank."]
    assert len(visitor.all("#quality progress")) == 6
    assert not visitor.all("header .badge, .objections")
    assert visitor.texts("#rollback h2") == ["Roll the model default back to version 1?"]
    assert visitor.texts("#promote-3 h2") == ["Make version 3 of the model default live?"]
    visitor.all("[popovertarget=rollback]")[0].click()
    visitor.follow("#rollback .primary")
    assert visitor.texts("tbody .badge") == ["refused", "rolled back", "live"]
    assert client.recommend("u1").version == 1
    visitor.all("[popovertarget=promote-3]")[0].click()
    visitor.follow("#promote-3 .primary")
    assert client.recommend("u1").version == 3


def test_the_gates_objections_are_shown_before_a_rollback_and_while_it_is_live(visitor, client):
    client.promote(3)
    client.promote(1)
    visitor.arrive("/models/default")
    assert "Its data shrank." in visitor.texts("#rollback .caution")[0]
    visitor.all("[popovertarget=rollback]")[0].click()
    visitor.follow("#rollback .primary")
    for path in "/", "/models/default", "/models/default/users?user=u1":
        visitor.open(path)
        assert visitor.texts(".objections") == [
            "Version 3 answers requests, though the gate refused it. Its data shrank."
        ]


@pytest.mark.parametrize("damaged", ["manifest.json", "*.npy"])
def test_the_pages_say_which_version_answers_when_the_live_one_is_damaged(
    visitor, client, store, damaged
):
    stored = Store(store).model()
    for file in (store / "default/versions/1").glob(damaged):
        file.write_text("{")
    stored.change(lambda state: state.with_live(1, rollback=False))
    eventually(lambda: client.list_models()[0].problem)
    visitor.arrive("/")
    for path in "/", "/models/default/users?user=u7", "/models/default":
        visitor.open(path)
        [alert] = visitor.texts("main .alert")
        assert alert.startswith("Version 2 is answering requests.")
        assert "Version 1 of the model default is damaged" in alert
    assert visitor.texts(".figures dd")[0] == "2"
    assert visitor.texts("#version-2 .badge") == ["answering"]
    assert "live" not in visitor.texts("tbody .badge")
    visitor.open("/models/default/users?user=u7")
    assert visitor.texts("#version-2 .name") == ids(client.recommend("u7"))


def test_the_versions_page_says_what_mattered_to_the_ranker(visitor, store, client):
    figures = {"ranker.taste": 0.3, "ranker.order": 0.7, "ranker.trend": 0.0, "ranker_gain": 0.1}
    publish(store, replace(trained(), manifest=replace(trained().manifest, figures=figures)))
    eventually(lambda: client.recommend("u1").version == 4)
    visitor.arrive("/models/default")
    assert visitor.texts("#mattered :is(dt, dd)") == ["order", "70%", "taste", "30%"]


def test_each_link_of_a_comparison_leads_to_its_own_version(visitor):
    visitor.arrive("/models/default/users?user=u7&compare=1")
    for path in "user=u7&compare=1", "user=u7&version=1&compare=2":
        for version, link in product("12", (".name a", ".because a")):
            visitor.open(f"/models/default/users?{path}")
            visitor.follow(f"#version-{version} {link}")
            assert visitor.texts("#similar .head .note") == [f"by version {version}"]


def test_a_browser_gets_a_page_at_any_address(visitor):
    visitor.arrive("/login")
    assert visitor.texts("h1") == ["Models"]
    for path in "/logout", "/models", "/models/default/promote", "/nothing":
        visitor.open(path)
        assert visitor.texts("h1") == ["Not found"]


def test_the_console_works_behind_tls_and_with_postgresql(browser, store, tmp_path, postgres_url):
    ca, certificate, key = certificates(tmp_path / "tls")
    access = replace(KEYED, tls=Tls.from_flags(certificate, key, None))
    publish(store, trained(seed=1))
    with (
        serving(store, http_port=0, access=access, events=postgres_url) as server,
        visiting(browser, server.url) as visitor,
    ):
        call = partial(fetch, key=ADMIN_KEY, ca=ca)
        call(f"{server.url}/v1/record-events", {"events": [{"user": "zoe", "item": "i1"}]})
        call(f"{server.url}/v1/upsert-items", {"items": [{"id": "i7", "hidden": True}]})
        visitor.arrive("/models/default/users")
        assert [cookie["secure"] for cookie in browser.get_cookies()] == [True]
        visitor.follow(".tiles a")
        assert visitor.texts("h1 bdi, #history .name") == ["zoe", "i1"]
        visitor.follow("nav a[href$=items]")
        visitor.follow("[rel=next]")
        visitor.follow("a[href*=hidden]")
        assert visitor.texts("#found .name a") == ["i7"]
        visitor.follow("nav a[href='/models/default']")
        visitor.all("[popovertarget=rollback]")[0].click()
        visitor.follow("#rollback .primary")
        visitor.follow("nav a[href='/']")
        call(f"{server.url}/v1/promote", {"version": 2})
        eventually(lambda: visitor.texts(".figures dd")[0] == "2")
        visitor.follow("nav button")
        assert visitor.texts("h1") == ["Log in"]


def test_ids_and_titles_stay_text(visitor, client):
    client.upsert_items([item("i1", {"title": SCRIPT}), item(ODD_ID, {"title": "<b>script</b>"})])
    client.record_events([event(ODD_ID, "i1"), event(ODD_ID, ODD_ID)])
    visitor.arrive("/models/default/items")
    visitor.submit(q="i1")
    assert visitor.texts("#found .name a")[0] == SCRIPT
    visitor.submit(q="SCRIPT")  # markup is no word, so only one title has it
    assert visitor.texts("#found .name a") == ["<b>script</b>"]
    visitor.follow("#found li:last-child a")
    assert visitor.texts(".facts dd")[0] == ODD_ID
    visitor.follow("nav a[href$=users]")
    visitor.submit(user=ODD_ID)
    assert visitor.texts("h1 bdi") == [ODD_ID]
    assert not visitor.all("script, img, b")
    visitor.follow("#history a[href$=i1]")
    assert visitor.texts("h1") == [SCRIPT]
    assert visitor.browser.title.startswith(SCRIPT)
    assert visitor.texts("#similar .name a")[0] in (
        *ids(client.similar_items("i1")),
        "<b>script</b>",
    )
    visitor.follow("nav a[href$=map]")
    assert SCRIPT in visitor.texts(".map title")
    assert sorted(visitor.texts(".legend li")) == [f"s{number}" for number in range(6)]
    assert not visitor.all("script, img, b")


def test_a_rollback_sent_twice_happens_once(client):
    client.promote(3)
    action, session = f"{client.url}/models/default/rollback", log_in(client.url, ADMIN_KEY)
    with ThreadPoolExecutor(4) as pool:
        clicks = pool.map(lambda _: fetch(action, "to=2", headers=session).status, range(5))
    assert list(clicks) == [303] * 5
    assert fetch(action, "to=3", headers=session).status == 400
    assert client.recommend("u1").version == 2


def test_a_deleted_user_leaves_the_pages_of_every_version(client):
    url = f"{client.url}/models/default/users?user=u7&compare=1"
    assert "knows nothing" not in fetch(url, key=QUERY_KEY).text
    client.delete_user("u7")
    page = fetch(url, key=QUERY_KEY).text
    assert page.count("knows nothing") == 2
    assert "Nothing is known of this user" in page


def test_a_wrong_address_or_a_damaged_version_gets_a_page_that_says_so(client, store):
    (store / "default/versions/1/manifest.json").write_text("{")
    for path, status, words in (
        ("other", 404, "no model other. Choose from: default."),
        ("default/item?id=nothing", 404, "does not know the item"),
        ("default/map?version=9", 404, "no version 9. It has: 1, 2, 3."),
        ("default/users?user=u1&compare=x", 400, "not the number"),
        ("default/users?user=u1&compare=1", 400, "damaged"),
        ("default/items?q=%00(%5B%ff", 200, "0 items"),
        ("default/items?page=x", 400, "not the number"),
        ("default/items?page=999", 200, "97–120 of 120"),
        ("default/try?click=nothing", 200, "Popular"),
        ("default/map?id=nothing", 404, "does not know the item"),
        ("default/map?q=nothing", 200, "No id or title"),
        ("default", 200, "unreadable"),
    ):
        reply = fetch(f"{client.url}/models/{path}", key=QUERY_KEY)
        assert (reply.status, words in reply.text) == (status, True), path


def test_an_admin_starts_an_experiment_reads_its_report_and_stops_it(visitor, client):
    visitor.arrive("/models/default/experiments")
    visitor.follow("#start")
    visitor.submit(name="spring", **{"arm-popular": "", "arm-1": "50"})
    assert "No list is logged" in visitor.texts(".caution")[0]
    users = [f"u{number}" for number in range(900)]
    arms = dict(zip(users, (one.arm for one in client.recommend_batch(users)), strict=True))
    buyers = [user for n, user in enumerate(users) if n % (2 if arms[user] == "1" else 9) == 0]
    client.record_events(event(user, "i1", type=SCRIPT, value=5) for user in buyers)
    visitor.all("[popovertarget=stop]")[0].click()
    visitor.follow("#stop .primary")
    assert visitor.texts("#summary")[0].startswith("Version 1 wins.")
    assert visitor.texts("td bdi") == [f"users with {SCRIPT}", "events on shown items", "value"]
    assert visitor.texts("td .badge")[::2] == ["better", "better"]
    assert visitor.texts("h1 .badge") == ["stopped"]
    assert not client.recommend("u1").arm


def test_logging_in_again_ends_the_earlier_session(client):
    earlier = log_in(client.url, ADMIN_KEY)
    cookie = fetch(f"{client.url}/login", f"key={QUERY_KEY}", headers=earlier).headers["Set-Cookie"]
    assert fetch(client.url, headers={"Cookie": cookie.partition(";")[0]}).status == 200
    assert fetch(client.url, headers=earlier).status == 401


def test_an_action_from_an_ended_session_says_that_it_was_not_done(client):
    session = log_in(client.url, ADMIN_KEY) | {"Referer": f"{client.url}/models/default"}
    fetch(f"{client.url}/logout", "", headers=session)
    reply = fetch(f"{client.url}/models/default/promote", "version=1", headers=session)
    assert "Your session had ended, so nothing was done." in reply.text
    assert 'name="next" value="/models/default"' in reply.text
    assert client.recommend("u1").version == 2


def test_the_versions_follow_the_store_but_an_open_question_stays(visitor, client):
    visitor.arrive("/models/default")
    visitor.all("[popovertarget=rollback]")[0].click()
    client.promote(3)
    eventually(lambda: visitor.texts("tbody .badge") == ["live", "replaced", "replaced"])
    assert visitor.texts("#rollback h2") == ["Roll the model default back to version 1?"]


def test_a_version_that_loads_slowly_holds_up_no_other_page(client, monkeypatch):
    is_loading = threading.Event()
    may_go_on = threading.Event()
    load = StoredModel.load

    def slow_load(*arguments):
        is_loading.set()
        may_go_on.wait()
        return load(*arguments)

    monkeypatch.setattr(StoredModel, "load", slow_load)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(fetch, f"{client.url}/models/default/map?version=1", key=QUERY_KEY)
        is_loading.wait()
        other = fetch(f"{client.url}/models/default/map", key=QUERY_KEY)
        may_go_on.set()
    assert (other.status, slow.result().status) == (200, 200)
