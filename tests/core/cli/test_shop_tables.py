"""What `inspect` shows of a table of items, and how its text is searched and printed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import nearkin

TEXTS = {
    "shot": '<style>p {color: red}</style><p class="big"><strong>Espresso</strong></p>',
    "coffee": "Strong coffee, see https://shop.example/espresso or /media/red.jpg",
    "shirt": "T-shirt",
    "tee": "Tshirt",
    "sharp": "F# in depth",
    "plain": "Vitamin F",
}


@pytest.fixture(scope="module")
def model():
    log = {"user": [*"aabbcc"], "item": list(TEXTS)}
    return nearkin.train(log, "popular", items={"id": list(TEXTS), "text": list(TEXTS.values())})


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("strong", "coffee"),
        ("espresso", "shot"),
        ("red", ""),
        ("tshirt", "shirt tee"),
        ("t-shirt", "shirt tee"),
        ("t shirt", "shirt tee"),
        ("f#", "sharp"),
        ("vitamin f++", "plain"),
    ],
)
def test_search_reads_words_and_not_markup(model, query, found):
    assert sorted(model.recommend(query=query).items) == found.split()


def write_shop():
    Path("sales.csv").write_text("user,item\nu,007\nu,b\nv,b\nv,c\n")
    Path("range.csv").write_text(
        "nr;name;tags;price;added;stocked\n7;Thé;a, b;1.200,50;14.03.2024;1\n"
        "b;Jam;b;3,00;15.03.2024;0\nc;Oil;;;;1\n",
        encoding="utf-8",
    )


def test_inspect_shows_how_the_items_were_read(run):
    write_shop()
    table = json.loads(run("inspect", "sales.csv", "--items", "range.csv", "--json"))["items_table"]
    assert (table["items"], table["covered"], table["covered_events"]) == (3, 2, 3)
    assert table["columns"] == {"id": "nr", "title": "name"}
    assert "7 for 007" in table["warnings"][0]
    shown = " ".join(run("inspect", "sales.csv", "--items", "range.csv").split())
    for line in (
        "of the log's items 2 of 3",
        "tags lists 2 b | a",
        "price numbers 2 3 to 1200.5",
        "added dates 2 2024-03-14 to 2024-03-15",
    ):
        assert line in shown


def test_an_upserted_list_meets_a_filter_and_true_is_1(run):
    write_shop()
    run("train", "sales.csv", "--items", "range.csv", "--method", "popular")
    run("upsert", "c", "--set", "tags=b, adult")
    shown = run("recommend", "nobody", "--filter", "tags!=adult", "--filter", "stocked=true")
    assert ("Thé" in shown, "Oil" in shown, "Jam" in shown) == (True, False, False)


def test_a_range_of_dates_is_refused_for_plain_numbers(run):
    write_shop()
    run("train", "sales.csv", "--items", "range.csv", "--method", "popular")
    assert "holds numbers" in run("recommend", "nobody", "--filter", "price=2024-01-01..", status=2)


def test_a_title_that_the_terminal_cannot_show_is_escaped(run):
    write_shop()
    run("train", "sales.csv", "--items", "range.csv", "--method", "popular")
    command = sys.executable, "-m", "nearkin", "recommend", "nobody"
    done = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert rb"Th\xe9" in done.stdout
