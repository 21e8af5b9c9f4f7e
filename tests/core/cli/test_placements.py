"""Placements from the command line, through a model's life."""

import csv
import json
from pathlib import Path

import pytest

import nearkin

PLACEMENTS = """# Our pages.
[placements.home]
k = 4
filter = ["price=10.."]
attributes = ["price"]

[[placements.home.rules]]
pin = "i77"
position = 2
until = 2126-01-01

[[placements.home.rules]]
name = "Acme week"
promote = "brand=Acme"
share = 0.25

[placements.search]
fallback = ["for-you"]

[[placements.search.rules]]
pin = "i77"
position = 1

[search]
synonyms = [["sofa", "couch"]]
"""
TRAIN = "train", "log.csv", "--method", "popular", "--items"


def write_items(file, *columns):
    with Path(file).open("w", newline="") as opened:
        writer = csv.DictWriter(opened, ["item", *columns], extrasaction="ignore")
        writer.writeheader()
        for n in range(120):
            title = "Green sofa" if n in (30, 77) else "Table lamp"
            brand = "Acme" if n == 50 else "Other"
            writer.writerow({"item": f"i{n}", "title": title, "brand": brand, "price": n})


@pytest.fixture
def shop(run):
    write_items("items.csv", "title", "brand", "price")
    Path("placements.toml").write_text(PLACEMENTS)
    run(*TRAIN, "items.csv")
    assert "home is new" in run("placements", "apply", "placements.toml")
    return run


def home(**request):
    return nearkin.load("nearkin-store").recommend(placement="home", **request)


def listed(printed):
    return [line.split()[1] for line in printed.splitlines()[1:]]


def test_a_placement_shapes_the_command_the_file_and_the_python_call(shop):
    printed = shop("recommend", "--placement", "home", "--explain")
    assert listed(printed) == home().items
    assert "[Acme week]" in printed.splitlines()[1]
    assert home(explain=True).rules == [("Acme week",), ("pin i77",), (), ()]
    assert home().attributes[:2] == [{"price": 50}, {"price": 77}]
    assert len(home(k=10)) == 10
    assert "i77" not in listed(shop("recommend", "--placement", "home", "--at", "2126-01-02"))

    shop("recommend", "stranger", "--placement", "home", "--output", "lists.csv")
    with Path("lists.csv").open() as file:
        assert [row["item"] for row in csv.DictReader(file)] == home().items


def test_synonyms_count_in_any_search_and_a_pin_only_where_it_is_found(shop):
    model = nearkin.load("nearkin-store")
    assert set(model.recommend(query="couch").items) == {"i30", "i77"}
    assert "i77" not in model.recommend(query="lamp", placement="search").items
    found = model.recommend(k=3, query="couch", placement="search", explain=True)
    assert found.items[:2] == ["i77", "i30"]
    assert found.rules == [("pin i77",), (), ("fallback for-you",)]


def test_a_refused_or_a_checked_file_changes_nothing(shop):
    Path("next.toml").write_text("[placements.cart]\nkay = 3")
    assert "placements.cart.kay" in shop("placements", "apply", "next.toml", status=2)
    Path("next.toml").write_text("[placements.cart]")
    shop("placements", "apply", "next.toml", "--check")
    shop("placements", "apply", "next.toml", "--expected-revision", "stale", status=1)
    assert shop("placements", "show") == PLACEMENTS

    revision = json.loads(shop("placements", "show", "--json"))["revision"]
    applied = shop("placements", "apply", "next.toml", "--expected-revision", revision)
    assert "home is removed" in applied


def test_placements_outlast_retraining_rollback_and_a_restore(shop):
    shop(*TRAIN, "items.csv")
    shop("rollback")
    shop("backup", "backup.zip")
    shop("restore", "backup.zip", "--store", "restored")
    assert shop("placements", "show", "--store", "restored") == PLACEMENTS
    report = json.loads(shop("placements", "report", "--json", "--store", "restored"))
    assert [(one["name"], one["lists"]) for one in report["placements"]][:1] == [("home", 0)]


def test_the_gate_refuses_a_version_that_lacks_what_a_placement_needs(shop):
    write_items("less.csv", "title", "price")
    Path("job.toml").write_text("[gate]\nkeep_attributes = false")
    shop(*TRAIN, "less.csv", "--config", "job.toml", status=3)
    [reason] = nearkin.load("nearkin-store", version=2).manifest.objections
    assert "placements.home.rules[1].promote" in reason

    arms = "--arm", "live=50", "--arm", "2=50"
    assert "rules[1].promote" in shop("experiment", "start", "test", *arms, status=2)

    shop("promote", 2)  # a rule is then passed over
    assert home(explain=True).rules == [(), ("pin i77",), (), ()]
    assert "rules[1].promote" in shop("placements", "show", "--json")


def test_a_filter_that_the_version_cannot_apply_is_never_passed_over(shop):
    write_items("less.csv", "title", "brand")
    shop(*TRAIN, "less.csv", "--force")
    assert "filter of the placement home" in shop("recommend", "--placement", "home", status=2)


def test_the_gate_knows_an_attribute_that_only_upserts_give(shop):
    shop("upsert", "i3", "--set", "sale=yes")
    Path("next.toml").write_text('[placements.home]\nfilter = ["sale=yes"]')
    shop("placements", "apply", "next.toml")
    shop(*TRAIN, "items.csv")
    assert home().items == ["i3"]
