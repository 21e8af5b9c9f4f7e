"""Of an upsert and a change to the items table, the later one wins."""

import pytest

import nearkin
from logs import planted
from nearkin.cli import flags


@pytest.fixture
def train(run, tmp_path):
    def train(price, title="Teapot"):
        others = [f"{item},Thing {item},1" for item in planted().items if item != "i1"]
        rows = ["item,title,price", f"i1,{title},{price}", *others]
        (tmp_path / "items.csv").write_text("\n".join(rows))
        run("train", "log.csv", "--items", "items.csv", "--method=popular", "--force")

    return train


@pytest.fixture
def price(run):
    def price():
        asked = "recommend", "stranger", "--only", "i1", "--filter"
        return [n for n in (5, 7, 10, 99) if "i1" in run(*asked, f"price={n}..{n}")]

    return price


def test_the_later_change_wins(run, train, price):
    train(10)
    run("upsert", "i1", "--set", "price=5")
    train(10)
    assert price() == [5]
    train(99)
    assert price() == [99]
    run("upsert", "i1", "--set", "title=Kettle")
    train(99)
    assert price() == [99]
    train(10)
    assert price() == [10]
    run("upsert", "i1", "--set", "price=7")
    assert price() == [7]
    train(10)
    assert price() == [7]


def test_a_change_to_one_cell_leaves_the_other_upserts_and_a_rollback_loses_none(run, train, price):
    train(10)
    run("upsert", "i1", "--set", "price=5", "--set", "title=Kettle")
    train(10, "Samovar")
    model = nearkin.load(flags.DEFAULT_STORE)
    found = [list(model.recommend(query=word).items) for word in ("samovar", "kettle")]
    assert (found, price()) == ([["i1"], []], [5])
    run("rollback")
    assert list(nearkin.load(flags.DEFAULT_STORE).recommend(query="kettle").items) == ["i1"]


def test_a_table_brings_back_what_an_upsert_removed(run, train, price):
    train(10)
    run("upsert", "i1", "--set", "price=")
    assert price() == []
    train(99)
    assert price() == [99]
