import re
import signal
import subprocess
import sys
from itertools import takewhile

import pytest

from browsers import visiting
from nearkin_server.films import films, plain_title


@pytest.mark.parametrize(
    ("listed", "said"),
    [
        ("Matrix, The", "The Matrix"),
        ("Boot, Das (Boat, The)", "Das Boot"),
        ("Good, the Bad and the Ugly, The (Buono, Il)", "The Good, the Bad and the Ugly"),
        ("Léon: The Professional (a.k.a. The Professional) (Léon)", "Léon: The Professional"),
        ("(500) Days of Summer", "(500) Days of Summer"),
        ("Monsters, Inc.", "Monsters, Inc."),
    ],
)
def test_a_title_reads_as_people_say_it(listed, said):
    assert plain_title(listed) == said


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    store = tmp_path_factory.mktemp("demo")
    command = [sys.executable, "-m", "nearkin", "demo", "--store", store, "--threads", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            printed = "".join(takewhile(lambda line: "Ctrl-C" not in line, demo.stdout))
            assert "GroupLens" in printed
            yield printed.split()[-1].removesuffix("/try")
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0


@pytest.fixture
def visitor(browser, url):
    with visiting(browser, url) as visitor:
        yield visitor


def click(visitor, *titles):
    visitor.open("/try")
    for title in titles:
        visitor.submit(q=title)
        visitor.follow("#found li")


def test_a_visitor_to_the_demo_clicks_two_films_and_gets_more_like_each(visitor):
    click(visitor, "spirited away", "alien")
    lines = (" ".join(text.split()) for text in visitor.texts("#offer .because"))
    reasons = dict(zip(visitor.texts("#offer .name"), lines, strict=True))
    assert reasons["Aliens"] == "because of Alien"
    assert reasons["My Neighbor Totoro"] == "because of Spirited Away"
    click(visitor, "alien", "spirited away")
    assert visitor.texts("#offer .name") == list(reasons)  # its ranker has learned no order


@pytest.mark.parametrize(
    ("titles", "genres", "fewest"),
    [
        (("aladdin", "the lion king", "beauty and the beast"), "Animation|Children", 6),
        (("the good, the bad", "unforgiven", "for a few dollars more"), "Western", 3),
    ],
)
def test_three_films_of_a_kind_bring_more_of_that_kind(visitor, titles, genres, fewest):
    click(visitor, *titles)
    facts = visitor.texts("#offer .clipped")
    assert sum(bool(re.search(genres, line)) for line in facts) >= fewest


def test_the_demo_has_a_ranker_and_a_placement(visitor):
    visitor.open("/placement?name=family-night&click=588")
    assert visitor.texts("#previewed .name")[1] == "Spirited Away"
    visitor.follow("#why")
    assert visitor.texts(".lifts div")


def test_every_film_has_a_title():
    assert all(films().catalog.attributes["title"].to_pylist())
