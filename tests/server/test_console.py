from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from browsers import chromium
from nearkin.manifest import Review
from nearkin.plugin.registry import Registry
from nearkin.store.store import Store
from nearkin_proto.messages import event, item
from nearkin_proto.v1 import models_pb2 as pb
from nearkin_server.console.projection import project
from nearkin_server.training.records import JobRecords
from servers import eventually, ids, publish, serving, trained
from web import ADMIN_KEY, KEYED, QUERY_KEY, fetch, log_in

SCRIPT = "<script>document.title='run'</script>"
ODD_ID = '../"><img src=x> & ?#'


class Visitor:
    def __init__(self, browser, url):
        self.browser, self.url = browser, url

    def all(self, selector):
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = (
            "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent.trim())"
        )
        return self.browser.execute_script(script, selector)

    def follow(self, selector):
        """Click, and wait for the next page."""
        self.browser.execute_script("window.isOld = true")
        self.all(selector)[0].click()
        is_new = "return !window.isOld && document.readyState == 'complete'"
        eventually(lambda: self.browser.execute_script(is_new))

    def submit(self, **fields):
        for name, value in fields.items():
            [field] = self.all(f"main [name={name}]")
            if field.tag_name == "select":
                Select(field).select_by_value(value)
            else:
                field.send_keys(value)
        self.follow("main button.primary")

    def arrive(self, path, key=ADMIN_KEY):
        self.browser.get(self.url + path)
        self.submit(key=key)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def client(store):
    """Version 2 has replaced 1, and the gate has refused 3."""
    publish(store, trained(seed=1))
    manifest = replace(trained().manifest, review=Review(2, ("Its data shrank.",)))
    Store(store).model().add(replace(trained(), manifest=manifest), Registry())
    with serving(store, http_port=0, access=KEYED) as client:
        yield client


@pytest.fixture
def visitor(browser, client):
    yield Visitor(browser, client.url)
    browser.delete_all_cookies()
    assert not [entry for entry in browser.get_log("browser") if entry["source"] == "security"]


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
    assert not visitor.all("main button")  # the query key may only look
    visitor.follow("nav button")
    assert visitor.texts("h1") == ["Log in"]


def test_an_admin_sees_the_gates_reasons_rolls_back_and_promotes(visitor, client):
    visitor.arrive("/models/default")
    assert visitor.texts("tbody .badge") == ["refused", "live", "replaced"]
    assert visitor.texts("#version-3 .remarks .caution") == ["Its data shrank."]
    assert len(visitor.all(".chart rect")) == 6
    visitor.all("[popovertarget=rollback]")[0].click()
    visitor.follow("#rollback .primary")
    assert visitor.texts("tbody .badge") == ["refused", "rolled back", "live"]
    assert client.recommend("u1").version == 1
    visitor.all("[popovertarget=promote-3]")[0].click()
    visitor.follow("#promote-3 .primary")
    assert client.recommend("u1").version == 3


def test_ids_and_titles_stay_text(visitor, client):
    client.upsert_items([item("i1", {"title": SCRIPT}), item(ODD_ID, {"title": "<b>script</b>"})])
    client.record_events([event(ODD_ID, "i1"), event(ODD_ID, ODD_ID)])
    visitor.arrive("/models/default/items")
    visitor.submit(q="SCRIPT")
    assert visitor.texts("#found .name") == [SCRIPT, "<b>script</b>"]
    visitor.follow("#found li:last-child a")
    assert visitor.texts(".facts dd")[0] == ODD_ID
    visitor.follow("nav a[href$=users]")
    visitor.submit(user=ODD_ID)
    assert visitor.texts("h1 bdi") == [ODD_ID]
    assert not visitor.all("script, img, b")
    visitor.follow("#history a[href$=i1]")
    assert visitor.texts("h1") == [SCRIPT]
    assert visitor.browser.title.startswith(SCRIPT)
    assert visitor.texts("#similar .name")[0] in (*ids(client.similar_items("i1")), "<b>script</b>")
    visitor.follow("nav a[href$=map]")
    assert SCRIPT in visitor.texts(".map title")
    assert sorted(visitor.texts(".legend li")) == [f"s{number}" for number in range(6)]
    assert not visitor.all("script, img, b")


def test_a_running_job_shows_its_progress_and_can_be_cancelled(client, store):
    records, session = JobRecords(store), log_in(client.url, ADMIN_KEY)
    progress = pb.Progress(stage="fitting", done=3, total=8)
    job = pb.Job(id="a" * 32, model="default", state=pb.Job.STATE_RUNNING, progress=progress)
    records.write(job)
    page = fetch(f"{client.url}/jobs", headers=session).text
    assert "fitting, 3 of 8" in page
    assert 'http-equiv="refresh"' in page
    assert "Cancel the job" in fetch(f"{client.url}/jobs?cancel={job.id}", headers=session).text
    job.state, job.error = pb.Job.STATE_FAILED, "No column <user>."
    records.write(job)
    assert fetch(f"{client.url}/jobs/cancel", f"id={job.id}", headers=session).status == 303
    assert "No column &lt;user&gt;." in fetch(f"{client.url}/jobs", headers=session).text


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
        ("other", 404, "no model other"),
        ("default/item?id=nothing", 404, "does not know the item"),
        ("default/map?version=9", 404, "no version 9"),
        ("default/users?user=u1&compare=x", 400, "not the number"),
        ("default/users?user=u1&compare=1", 400, "damaged"),
        ("default/items?q=%00(%5B%ff", 200, "0 items"),
        ("default", 200, "unreadable"),
    ):
        reply = fetch(f"{client.url}/models/{path}", key=QUERY_KEY)
        assert (reply.status, words in reply.text) == (status, True), path


def test_the_map_keeps_like_items_together():
    rng, kinds = np.random.default_rng(0), np.arange(120) % 6
    keys = (rng.normal(size=(6, 16))[kinds] + 0.3 * rng.normal(size=(120, 16))).astype(np.float32)
    rows, places = project(keys, np.ones(120))
    nearest = np.linalg.norm(places[:, None] - places, axis=2).argsort(axis=1)[:, 1]
    assert (kinds[rows][nearest] == kinds[rows]).all()
    assert np.array_equal(project(keys, np.ones(120)).places, places)
    assert not len(project(np.zeros((9, 4), np.float32), np.ones(9)).rows)
