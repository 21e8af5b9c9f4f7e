import sqlite3
from contextlib import closing
from pathlib import Path

from shops import orders


def test_the_commands_reach_shelves_audiences_and_a_database(run):
    orders().to_csv("orders.csv", index=False)
    run("train", "orders.csv", "--segment", "country", "--method", "als", "--set", "dim=8")
    assert "fan" in run("recommend", "--shelf", "trending", "-k", 1)
    assert "herring" in run("recommend", "--segment", "Norway", "-k", 2)
    assert "sauce" in run("recommend", "--shelf", "together", "--history", "penne", "-k", 1)
    assert "needs a history" in run("recommend", "u1", "--shelf", "together", status=2)

    best = run("audience", "kite", "-k", 3).splitlines()[1].split()[1]
    run("audience", "kite", "--output", "users.csv")
    assert Path("users.csv").read_text().startswith(f"item,rank,user,score\nkite,1,{best},")

    everyone = "recommend", "--all", "--shelf", "again", "-k", 2, "--output"
    assert "--table" in run(*everyone, "sqlite:///shop.db", status=2)
    assert "no URL of a database" in run(*everyone, "gs://shop", "--table", "due", status=2)
    run(*everyone, "sqlite:///shop.db", "--table", "due")
    with closing(sqlite3.connect("shop.db")) as database:
        assert database.execute("SELECT count(*), max(version) FROM due").fetchall() == [(160, 1)]
