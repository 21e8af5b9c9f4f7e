from contextlib import contextmanager

import pytest
import sqlalchemy as sa

from nearkin import InputError
from nearkin.errors import StoreError
from nearkin.export.database import ListTable
from nearkin.export.lists import write_recommendations
from nearkin.plugin.run import quiet
from nearkin.query.request import Request
from shops import grocer


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/shop.db"
    return request.getfixturevalue("postgres_url")


@contextmanager
def connected(url):
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        yield connection.exec_driver_sql


def write(url, users, version, table="my lists"):
    target = ListTable(url, table, version)
    write_recommendations(target, grocer().recommender, users, Request(k=2), quiet)


def test_lists_replace_the_rows_whole_or_not_at_all(url):
    write(url, ["u1", "u2"], 1)
    with connected(url) as run:
        run('CREATE VIEW shown AS SELECT "user", rank, item, version FROM "my lists"')
    write(url, ["u3"], 2)
    with pytest.raises(StoreError, match="as they were") as refusal:
        write(url, ["u1", "u4", "u4"], 3)
    assert str(sa.make_url(url).password) not in str(refusal.value)
    with connected(url) as run:
        rows = run("SELECT * FROM shown ORDER BY rank").all()
    first, second = grocer().recommend("u3", 2).items
    assert rows == [("u3", 1, first, 2), ("u3", 2, second, 2)]


def test_a_table_of_something_else_is_left_alone(url):
    with connected(url) as run:
        run("CREATE TABLE orders AS SELECT 'mug' AS item")
    with pytest.raises(InputError, match="left alone"):
        write(url, ["u1"], 1, "orders")
    with connected(url) as run:
        assert run("SELECT * FROM orders").all() == [("mug",)]
