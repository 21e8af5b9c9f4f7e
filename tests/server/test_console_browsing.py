"""Finding users and items, the map, and a visitor's clicks."""

import re
from itertools import combinations
from urllib.parse import quote

import numpy as np
import pytest
from selenium.webdriver.support.select import Select

from nearkin_proto.messages import event, item
from nearkin_proto.v1 import models_pb2 as pb
from nearkin_server.console.projection import project
from nearkin_server.training.records import JobRecords
from servers import eventually, ids, publish, serving, trained
from shops import grocer
from web import fetch

MODEL = "/models/default"
LONG = "The Extraordinarily Long and Winding Title of a Thing, Part"

# What is cut off by the window, set too small, or broken into a column of single letters.
UNREADABLE = """
const width = document.documentElement.clientWidth, faults = [];
if (document.documentElement.scrollWidth > width) faults.push("the page scrolls sideways");
const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
while (texts.nextNode()) {
  const node = texts.currentNode, parent = node.parentElement, text = node.data.trim();
  if (!text || !parent.checkVisibility()) continue;
  const range = new Range();
  range.selectNode(node);
  const lines = [...range.getClientRects()];
  const isCut = !parent.closest(".clipped") && lines.some(l => l.left < 0 || l.right > width);
  const isBroken = lines.length > 1 + text.length / 8;
  if (isCut || isBroken || lines.some(line => line.height < 12)) faults.push(text);
}
return faults;
"""


@pytest.fixture
def client(store):
    with serving(store, http_port=0) as client:
        yield client


def all_pages(visitor, selector):
    found = visitor.texts(selector)
    while visitor.all("[rel=next]"):
        visitor.follow("[rel=next]")
        found += visitor.texts(selector)
    return found


def test_the_list_follows_each_click_and_gives_its_reasons(visitor, client):
    client.upsert_items([item("i5", {"title": "Crème brûlée"})])
    visitor.open(f"{MODEL}/try")
    assert visitor.texts("#offer .name") == ids(client.recommend())
    visitor.submit(q="creme")
    visitor.follow("#found li")
    first = ids(client.recommend(history=["i5"]))
    assert visitor.texts("#offer .name") == first
    assert set(visitor.texts("#offer .because a")) == {"Crème brûlée"}
    visitor.submit(q="i10")
    visitor.follow("#found li")
    second = ids(client.recommend(history=["i5", "i10"]))
    assert visitor.texts("#offer .name") == second != first
    assert visitor.texts("#offer li:has(.only) .name") == [i for i in second if i not in first]
    visitor.follow("#offer li")
    assert visitor.texts("#clicked bdi") == ["Crème brûlée", "i10", second[0]]
    visitor.follow("#clicked .remove")
    assert visitor.texts("#clicked bdi") == ["i10", second[0]]


def test_items_that_share_a_title_can_be_told_apart(visitor, client):
    client.upsert_items([item(f"i{number}", {"title": "Milk"}) for number in range(120)])
    visitor.open(f"{MODEL}/users?user=u7")
    live = client.recommend("u7", explain=True)
    assert visitor.texts("#history .id") == trained().recommender.history("u7")
    assert visitor.texts("#version-1 .id") == ids(live)
    number = int(live.items[0].id[1:])
    first = "#version-1 li:first-child"
    assert visitor.texts(f"{first} .clipped bdi") == [f"i{number}", str(number), f"s{number % 6}"]
    assert visitor.texts(f"{first} .because a") == [f"Milk ({id})" for id in live.items[0].because]


def test_long_lists_have_pages_that_leave_nothing_out(visitor, client):
    everything = sorted(f"i{number}" for number in range(120))
    client.record_events([event("newcomer", id) for id in everything])
    visitor.open(f"{MODEL}/items")
    assert sorted(all_pages(visitor, "#found .name")) == everything
    visitor.open(f"{MODEL}/users?user=newcomer")
    assert sorted(all_pages(visitor, "#history .name")) == everything
    client.delete_user("u3")
    visitor.open(f"{MODEL}/users")
    first, *others = all_pages(visitor, ".tiles .name")
    assert first == "newcomer"
    assert sorted(others) == [user for user in trained().trained.graph.users if user != "u3"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("u7 ", "u7"),
        ("\tU7", "u7"),
        ("zoe", "Zoë"),
        ("pad ", "pad"),
        ("Ann", "Ann"),
        ("ann", "ann"),
    ],
)
def test_a_user_is_found_whatever_the_spaces_case_and_accents(client, typed, meant):
    client.record_events([event(user, "i1") for user in ("Zoë", "pad ", "Ann", "ann")])
    page = fetch(f"{client.url}{MODEL}/users?user={quote(typed)}").text
    assert f"User <bdi>{meant}</bdi>" in page
    assert "Nothing is known" not in page


def test_a_part_of_an_id_lists_the_users_who_have_it(visitor, client):
    client.record_events([event(user, "i1") for user in ("ann@a.example", "ann@b.example")])
    visitor.open(f"{MODEL}/users?user=ann@")
    assert visitor.texts("#alike .name") == ["ann@a.example", "ann@b.example"]


def test_every_search_box_finds_what_the_api_finds(visitor, client):
    titles = "Schindler's List", "WALL·E", "Łódź", "Up", "Up in the Air", "Cre\u0300me", "Ёлка"
    titles += "한국어", "がっこう", "C++ (2nd) [x]", "Cream", "Sunday Morning Dress Up"
    client.upsert_items([item(f"i{n}", {"title": title}) for n, title in enumerate(titles)])
    client.upsert_items([item("1214", {"title": "Alien"})])
    first_found = {
        "schindler’s list": "i0",
        "wall-e": "i1",
        "lodz": "i2",
        "Up": "i3",
        "CRÈME": "i5",
        "елка": "i6",
        "국": "i7",
        "がっ": "i8",
        "c++ [x": "i9",
        "#1214": "1214",
    }
    for typed, id in first_found.items():
        visitor.open(f"{MODEL}/try?q={quote(typed)}")
        found = visitor.texts("#found .id")
        assert found == ids(client.recommend(k=6, query=typed, prefix=True))
        assert found[:1] == [id], typed
        listed = fetch(f"{client.url}{MODEL}/items?q={quote(typed)}").text
        assert re.search(r"item\?id=(\w+)", listed)[1] == id
    visitor.open(f"{MODEL}/try?q=shindlers")
    assert visitor.texts("#found .id") == ["i0"]
    assert visitor.texts(".corrected bdi") == [client.recommend(query="shindlers").corrected_query]


def test_a_hidden_item_leaves_the_map_and_is_listed_as_a_new_one_is(visitor, client):
    client.upsert_items([item("i3", hidden=True), item("fresh")])
    visitor.open(f"{MODEL}/map")
    assert set(visitor.texts(".map title")) == {f"i{n}" for n in range(120)} - {"i3"}
    for kind, listed in ("hidden", "i3"), ("new", "fresh"):
        visitor.follow("nav a[href$=items]")
        visitor.follow(f"a[href$={kind}]")
        assert visitor.texts("#found .name a, #found .badge") == [listed, kind]


def test_any_item_is_marked_on_the_map_among_its_neighbours(visitor, client, monkeypatch):
    monkeypatch.setattr("nearkin_server.console.item_map._MAPPED_ITEMS", 20)
    visitor.open(f"{MODEL}/map")
    rare = min({f"i{n}" for n in range(120)} - set(visitor.texts(".map title")))
    visitor.submit(q=rare)
    assert visitor.texts(".marked text") == [rare]
    assert visitor.texts("#nearest .name") == ids(client.similar_items(rare))
    visitor.follow(".marked circle")
    visitor.follow("main a[href*=map]")
    assert visitor.texts(".marked text") == [rare]


@pytest.mark.parametrize("width", [390, 700, 1280])
def test_a_labelled_dot_and_its_label_open_their_item(visitor, client, width):
    client.upsert_items([item(f"i{n}", {"title": f"Title number {n}"}) for n in range(120)])
    visitor.resize(width)
    visitor.open(f"{MODEL}/map")
    under_pointer = """
    const labels = [...document.querySelectorAll(".map text")]
      .filter(label => label.getClientRects().length);
    return labels.flatMap(label => [label, label.previousElementSibling]).map(element => {
      const box = element.getBoundingClientRect();
      const hit = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
      return hit.closest("a") === element.closest("a");
    });
    """
    hits = visitor.browser.execute_script(under_pointer)
    assert len(hits) >= 8
    assert all(hits)
    title = visitor.texts("[data-screen='0'] text")[0]
    visitor.follow("[data-screen='0'] circle")
    assert visitor.texts("h1") == [title]


def test_every_page_is_readable_on_a_phone(visitor, client, store):
    publish(store, trained(seed=1))
    client.upsert_items([item(f"i{n}", {"title": f"{LONG} {n}"}) for n in range(120)])
    records, progress = JobRecords(store), pb.Progress(stage="fitting", done=3, total=8)
    for id, state in ("a", pb.Job.STATE_RUNNING), ("b", pb.Job.STATE_FAILED):
        records.write(pb.Job(id=id * 32, model="default", state=state, progress=progress))
    client.set_placements('[placements.home]\nrules = [{ pin = "i1", position = 1 }]')
    client.recommend(placement="home")
    visitor.resize(390)
    pages = "", "/try?click=i1&q=title", "/users", "/users?user=u7&compare=1", "/items", "/map"
    pages += "/item?id=i1", "/map?q=title", "/nothing"
    pages += "/why?user=u7&absent=title", "/quality", "/experiments", "/experiments/start"
    pages += "/placements", "/placement?name=home", "/placements/edit?name=home"
    for path in "/jobs", "/", "/login", *(MODEL + page for page in pages):
        visitor.open(path)
        assert visitor.browser.execute_script(UNREADABLE) == [], path


def test_the_map_keeps_like_items_together():
    rng, kinds = np.random.default_rng(0), np.arange(120) % 6
    keys = (rng.normal(size=(6, 16))[kinds] + 0.3 * rng.normal(size=(120, 16))).astype(np.float32)
    places = project(keys)
    nearest = np.linalg.norm(places[:, None] - places, axis=2).argsort(axis=1)[:, 1]
    assert (kinds[nearest] == kinds).all()
    assert np.array_equal(project(keys), places)
    assert not len(project(np.zeros((9, 4), np.float32)))


def test_the_shelves_a_search_and_an_audience_are_those_of_the_api(visitor, client, store):
    version = publish(store, grocer())
    eventually(lambda: client.recommend().version == version)
    client.upsert_items([item(id, {"aisle": "sun care"}) for id in ("fan", "sunscreen")])
    client.record_events([event("new", "milk", type="<b>shown</b>")])
    visitor.open(f"{MODEL}/users?user=u1")
    assert visitor.texts("#shelves a") == ["For you", "Again", "Trending", "New"]
    visitor.follow(visitor.all("#shelves a")[1])
    assert visitor.texts("#version-2 .name a") == ids(client.recommend("u1", shelf="again"))
    visitor.submit(q="sun")
    found = ids(client.recommend("u1", shelf="again", query="sun"))
    assert visitor.texts("#version-2 .name a") == found != []
    visitor.open(f"{MODEL}/item?id=penne")
    together = ids(client.recommend(history=["penne"], shelf="together"))
    assert visitor.texts("#together .name a") == together
    visitor.follow("#audience .button")
    assert visitor.texts("#audience bdi") == [user.id for user in client.audience("penne", 6).users]
    visitor.open(f"{MODEL}/try?click=penne&shelf=together")
    assert visitor.texts("#offer .name a") == together
    visitor.follow("#clicked .remove")
    assert visitor.texts("#offer .name a") == ids(client.recommend())
    visitor.open("/")
    assert "1 of “<b>shown</b>”" in visitor.texts("#untrained")[0]


def test_an_id_outside_the_table_is_not_called_hidden(visitor, client):
    client.upsert_items([item("i3", hidden=True)])
    client.record_events([event("u1", "stray")])
    visitor.open(f"{MODEL}/item?id=stray")
    assert visitor.texts("h1 .badge") == ["not in the catalogue"]
    for kind, id in ("hidden", "i3"), ("unlisted", "stray"):
        visitor.open(f"{MODEL}/items?kind={kind}")
        assert visitor.texts("#found .name a") == [id]


def test_nothing_is_taken_together_with_an_item_that_nobody_took(visitor, client, store):
    version = publish(store, grocer())
    eventually(lambda: client.recommend().version == version)
    client.upsert_items([item("novelty", {"aisle": "toys"})])
    visitor.open(f"{MODEL}/item?id=novelty")
    assert visitor.texts("#together li") == ["No item is taken with it more than with others."]


@pytest.mark.parametrize("width", [390, 1280])
def test_an_items_ten_nearest_lie_on_a_ring_with_labels_that_do_not_meet(visitor, client, width):
    client.upsert_items([item(f"i{n}", {"title": f"{n} {LONG.upper()}"}) for n in range(120)])
    visitor.resize(width)
    visitor.open(f"{MODEL}/map?id=i1")
    measure = """
    return [...document.querySelectorAll(".map a")].map(link => {
      const dot = link.querySelector("circle"), box = link.querySelector("text")?.getBBox();
      const [x, y] = [dot.cx, dot.cy].map(place => place.baseVal.valueInSpecifiedUnits - 50);
      const label = box?.width ? [box.x, box.y, box.x + box.width, box.y + box.height] : null;
      return [Math.hypot(x, y), new URL(link.href.baseVal, location).searchParams.get("id"), label];
    });
    """
    _, nearest, boxes = zip(*sorted(visitor.browser.execute_script(measure))[:11], strict=True)
    assert set(nearest[1:]) == set(ids(client.similar_items("i1")))
    assert all(boxes)
    for one, other in combinations(boxes, 2):
        assert one[3] <= other[1] or other[3] <= one[1]


def test_the_maps_of_a_version_share_their_colours_and_the_item_stays_chosen(
    visitor, client, store
):
    def colours():
        script = "return [...document.querySelectorAll('.map circle')].map(c => c.classList[0])"
        return dict(
            zip(visitor.texts(".map title"), visitor.browser.execute_script(script), strict=True)
        )

    publish(store, trained(seed=1))
    eventually(lambda: client.recommend().version == 2)
    visitor.open(f"{MODEL}/map")
    everywhere = colours()
    visitor.open(f"{MODEL}/map?q=i1&id=i17")
    assert colours().items() <= everywhere.items()
    Select(visitor.all("#view [name=version]")[0]).select_by_value("1")
    visitor.follow("#view button")
    assert visitor.texts(".marked text") == ["i17"]
    assert visitor.texts("#nearest .name") == trained().similar("i17").items
    assert colours().items() <= everywhere.items()
