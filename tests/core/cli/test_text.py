"""Search, new items and kinds of attribute, from the command line."""

import json
from pathlib import Path

import pandas as pd
import pytest

TOPICS = "pots", "hoses", "teas", "socks", "paints", "leads"
METHOD = "--method", "spectral:dim=8"


@pytest.fixture(autouse=True)
def items(run):
    rows = [f"i{n},{TOPICS[n % 6]},{n % 4 == 0},2024-01-{n % 28 + 1:02},${n}" for n in range(120)]
    Path("items.csv").write_text("\n".join(["item,title,sale,since,price", *rows]))


def test_a_query_meets_filters_on_truths_dates_and_amounts(run):
    run("train", "log.csv", "--items", "items.csv", "--method", "spectral", "--set", "dim=8")
    conditions = "sale=true", "since=..2024-01-09", "price=10..60"
    out = run("recommend", "--query", "Tea", *(f"--filter={one}" for one in conditions))
    assert {line.split()[1] for line in out.splitlines()[1:]} == {"i32", "i56"}


def test_a_condition_is_read_as_the_table_is_or_refused(run):
    run("train", "log.csv", "--items", "items.csv", "--method", "spectral", "--set", "dim=8")
    out = run("recommend", "u1", "--include-seen", "--filter=sale=yes", "--filter=price=$9..12,50")
    assert [line.split()[1] for line in out.splitlines()[1:]] == ["i12"]
    for wrong in "since=2024-02-30..", "since=01/10/2024..", "price=..ten":
        assert "is not a range of" in run("recommend", "u1", "--filter", wrong, status=2)


def test_lists_show_the_latest_titles(run):
    run("train", "log.csv", "--items", "items.csv", "--method", "spectral", "--set", "dim=8")
    run("upsert", "i2", "kettle", "--set", "title=Teas | Kettles d'acier")
    for command in ("recommend", "--query", "acier"), ("similar", "kettle", "-k", 120):
        assert run(*command).count("Teas | Kettles d'acier") == 2
    assert "Kettles" in run("audience", "kettle")


def test_evaluate_gives_the_figures_of_new_items_apart(run):
    log = pd.read_csv("log.csv")
    new = log.item.isin([f"i{n}" for n in range(60, 84)])
    log[~new].to_csv("old.csv", index=False)
    log[new].to_csv("new.csv", index=False)
    command = "evaluate", "old.csv", "--test", "new.csv", "--items", "items.csv", *METHOD, "-k", 4
    found = json.loads(run(*command, "--json"))
    assert found["new_items"] == 24
    assert found["results"][1]["new_items"]["metrics"]["recall@4"] > 0.6
    assert "New items, ranked among themselves" in run(*command)
