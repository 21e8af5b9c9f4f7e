"""The items table says what is on offer."""

import json
from pathlib import Path

import pytest

import nearkin
from logs import planted
from nearkin import InputError

ITEMS = [f"i{n}" for n in range(120)]
GONE = set(ITEMS[::4])
KEPT = set(ITEMS) - GONE
TRAIN = "train", "log.csv", "--method", "popular", "--items", "items.csv"


def write_items(items, encoding="utf-8", title="Crème {}"):
    lines = ["id,title,price", *(f"{item},{title.format(item)},3" for item in sorted(items))]
    Path("items.csv").write_text("\n".join(lines), encoding=encoding)


def offered():
    return set(nearkin.load("nearkin-store").recommend(k=500).items)


def test_a_trained_item_outside_the_table_is_on_no_shelf(run):
    rows = [
        f"u{user},{item},{1_700_000_000 + 86_400 * day + user},{user}-{day}"
        for user in range(12)
        for day in range(4)
        for item in ("i0", f"i{1 + user % 3}", f"i{5 + (user + day) % 3}")
    ]
    Path("log.csv").write_text("\n".join(["user,item,time,basket", *rows]))
    write_items(KEPT)
    report = json.loads(run(*TRAIN, "--json"))
    assert any("lacks 1 of the log's 7 items, such as i0" in w for w in report["warnings"])
    model = nearkin.load("nearkin-store")
    assert "i0" in model.recommender.history("u1")
    lists = [
        model.recommend(),
        model.similar("i1"),
        model.recommend("u1", include_seen=True),
        model.recommend(only=["i0", "i1"]),
        model.recommend(history=["i1"], shelf="together"),
        model.recommend("u1", shelf="again"),
        model.recommend(shelf="trending"),
        model.recommend(shelf="new", k=500),
    ]
    for answer in lists:
        assert answer.items
        assert "i0" not in answer.items


def test_a_partial_table_only_describes(run):
    write_items(KEPT)
    run(*TRAIN)
    assert offered() == KEPT
    run(*TRAIN, "--items-partial", "--skip-unchanged", "--force")
    assert offered() == set(ITEMS)
    run("upsert", "i0", "--set", "price=2")
    assert offered() == set(ITEMS)


def test_a_table_that_lacks_most_of_the_events_is_refused(run):
    write_items(f"sku-{item}" for item in ITEMS)
    refusal = run(*TRAIN, status=2)
    for words in ("ids such as i", "table such as sku-i0", "--items-partial"):
        assert words in refusal
    with pytest.raises(InputError, match="100% of the events"):
        nearkin.train(planted(), "popular", items="items.csv")
    model = nearkin.train(planted(), "popular", items="items.csv", items_partial=True)
    assert set(model.recommend(k=500).items) >= set(ITEMS)


def test_evaluation_neither_lists_nor_expects_what_is_not_on_offer(run):
    """The two best sellers are gone, and i1 is the best that is left."""
    gone = [f"u{user},gone{n}" for user in range(60) for n in range(2)]
    others = [f"u{user},own{user}-{n}" for user in range(60) for n in range(3)]
    left = [f"u{user},i1" for user in range(3)]
    new = [f"t{user},own{user}-0" for user in range(20)]
    Path("train.csv").write_text("\n".join(["user,item", *gone, *others, *left, *new]))
    tested = [f"t{user},{item}" for user in range(20) for item in ("i1", "gone0")]
    Path("test.csv").write_text("\n".join(["user,item", *tested]))
    write_items(["i1", *(row.split(",")[1] for row in others)])
    flags = "--test", "test.csv", "--items", "items.csv", "--method", "popular", "-k", 1, "--json"
    result = json.loads(run("evaluate", "train.csv", *flags))
    assert result["pairs"] == 20
    assert {row["metrics"]["precision@1"] for row in result["results"]} == {1}


@pytest.mark.parametrize("item", ["i7-typo", "i0"], ids=["new", "trained"])
def test_an_id_outside_the_table_is_offered_once_it_has_a_title(run, item):
    write_items(KEPT)
    run(*TRAIN)
    run("upsert", item, "--set", "price=4")
    assert offered() == KEPT
    run("record", "u1", item)
    run(*TRAIN, "--force")
    assert offered() == KEPT
    run("upsert", item, "--set", "title=Tall jug")
    assert offered() == KEPT | {item}
    run("upsert", item, "--hide")
    assert offered() == KEPT


def test_any_upsert_offers_a_new_id_where_items_have_no_titles(run):
    write_items(KEPT)
    run(*TRAIN, "--items-title", "none")
    assert "New ids: 1" in run("upsert", "jug", "i1", "--set", "price=4")
    assert offered() == KEPT | {"jug"}


def test_the_log_and_the_table_each_have_their_own_encoding(run):
    Path("log.csv").write_text("user,item\nzoë,i1\nrené,i2\n", encoding="cp1252")
    write_items(["i1", "i2"])
    run(*TRAIN, "--encoding", "cp1252")
    assert nearkin.load("nearkin-store").trained.catalog.title("i1") == "Crème i1"
    write_items(["i1", "i2"], "utf-16", "Thé {}")
    assert "--items-encoding utf-16" in run(*TRAIN, "--encoding", "cp1252", status=2)
    run(*TRAIN, "--encoding", "cp1252", "--items-encoding", "utf-16")
    assert nearkin.load("nearkin-store").trained.catalog.title("i1") == "Thé i1"
    log = nearkin.read("log.csv", encoding="cp1252")
    model = nearkin.train(log, "popular", items="items.csv", items_encoding="utf-16")
    assert model.trained.catalog.title("i2") == "Thé i2"


@pytest.mark.parametrize("titles", ["title", "none"])
def test_an_item_that_came_by_an_upsert_goes_when_the_table_drops_it(run, titles):
    train = *TRAIN, "--force", "--items-title", titles
    write_items(KEPT)
    run(*train)
    run("upsert", "jug", "--set", "title=Crème jug")
    run("record", "u1", "jug")
    write_items(KEPT | {"jug"})
    run(*train)
    assert offered() == KEPT | {"jug"}
    write_items(KEPT)
    for _ in range(2):
        run(*train)
        assert offered() == KEPT
    run("upsert", "jug", "--set", "title=Crème jug")
    assert offered() == KEPT | {"jug"}
