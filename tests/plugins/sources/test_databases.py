import sqlite3
import traceback
import uuid

import pytest
import sqlalchemy

from exports import items_in, reading_of, refusal_of, rows_in
from nearkin import InputError, NearkinError
from nearkin_plugins.sources import limits
from nearkin_plugins.sources.tables import input_table

ROWS = [("1", "007", 2.5, 1_704_067_200), ("2", "5%:a", 1, 1_704_153_600)]


def execute(url, *statements):
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement, execution_options={"no_parameters": True})


@pytest.fixture(params=["sqlite", "postgres"])
def shop(request, tmp_path, monkeypatch):
    monkeypatch.setattr(input_table, "_BATCH_ROWS", 1)
    url = f"sqlite:///{tmp_path}/shop.db"
    if request.param == "postgres":
        url = request.getfixturevalue("postgres_url")
    execute(
        url,
        'CREATE TABLE "Order Lines" ("user" bigint, sku text, quantity numeric, date timestamp)',
        """INSERT INTO "Order Lines" VALUES (NULL, 'x', 1, NULL),
           (1, '007', 2.5, '2024-01-01 00:00:00'), (2, '5%:a', 1, '2024-01-02 00:00:00')""",
        "CREATE TABLE products (sku text, name text)",
        "INSERT INTO products VALUES ('007', 'Mug')",
    )
    return url


def test_tables_and_queries_are_read_in_chunks(shop):
    assert rows_in(shop, table="Order Lines") == ROWS
    assert rows_in(shop, query="""SELECT * FROM "Order Lines" WHERE sku LIKE '%:a'""") == ROWS[1:]
    assert items_in(shop, table="Order Lines", items_table="products") == {"007": {"title": "Mug"}}


def test_mistakes_are_refused_and_nothing_is_written(shop):
    assert "Order Lines, products" in refusal_of(shop)
    assert "no table x; DROP TABLE products" in refusal_of(shop, table="x; DROP TABLE products")
    assert "nope" in refusal_of(shop, query="SELECT nope FROM products")
    assert "no rows" in refusal_of(shop, query='SELECT * FROM "Order Lines" WHERE 1 = 0')
    assert "Cannot read" in refusal_of(shop, query="DELETE FROM products")
    assert "Give one" in refusal_of(shop, table="products", query="SELECT 1")
    assert len(items_in(shop, items_table="products")) == 1


def test_postgres_schemas_uuids_and_zones_are_read(postgres_url):
    user = uuid.UUID(int=7)
    execute(
        postgres_url,
        "CREATE SCHEMA web",
        f"""CREATE VIEW web.clicks AS SELECT '{user}'::uuid AS user_id,
            98765432109876543210 AS item_id, '2024-01-01 02:00+02'::timestamptz AS created_at""",
    )
    url = postgres_url.replace("postgresql+psycopg", "postgres")
    expected = [(str(user), "98765432109876543210", 1, 1_704_067_200)]
    assert rows_in(url, table="web.clicks") == expected


def test_times_of_postgres_that_were_never_set_are_gaps(postgres_url):
    times = "ARRAY['2024-01-01 00:00Z', 'infinity', '-infinity', '0001-01-01']"
    for kind in ("timestamptz", "timestamp", "date"):
        query = f"SELECT 1 AS user, 2 AS item, unnest({times}::{kind}[]) AS time"
        assert rows_in(postgres_url, query=query) == [("1", "2", 1, 1_704_067_200)]


def test_a_query_is_stopped_when_its_rows_outgrow_the_memory(tmp_path, monkeypatch):
    sqlite3.connect(tmp_path / "a.db").close()
    monkeypatch.setattr(limits, "_BYTES_A_ROW", 2**40)
    endless = (
        "WITH RECURSIVE t(user, item) AS (SELECT 1, 2 UNION ALL SELECT * FROM t) SELECT * FROM t"
    )
    with pytest.raises(NearkinError, match="Export fewer events"):
        reading_of(f"sqlite:///{tmp_path}/a.db", query=endless)


def test_a_password_reaches_neither_the_origin_nor_an_error(postgres_url):
    url = sqlalchemy.make_url(postgres_url)
    in_query = postgres_url.replace(f":{url.password}", "") + f"?password={url.password}"
    for right in (postgres_url, in_query):
        assert url.password not in reading_of(right, query="SELECT 1 AS user, 2 AS item").origin
    for wrong in ("hunter2", "a@hunter2", "a@hunter2/b"):
        mistaken = postgres_url.replace(url.password, wrong)
        with pytest.raises(InputError) as refusal:
            reading_of(mistaken, table="t")
        assert "hunter2" not in "".join(traceback.format_exception(refusal.value))


def test_the_only_table_is_read_though_its_cells_differ_in_type(tmp_path):
    with sqlite3.connect(tmp_path / "a.db") as database:
        database.executescript("CREATE TABLE t (user, item); INSERT INTO t VALUES (1,2),('01',2.0)")
    assert rows_in(f"sqlite:///{tmp_path}/a.db") == [("1", "2", 1), ("01", "2", 1)]


def test_a_missing_sqlite_file_is_not_created(tmp_path):
    assert "no SQLite file" in refusal_of(f"sqlite:///{tmp_path}/a.db")
    assert not list(tmp_path.iterdir())


def test_a_url_of_another_kind_is_refused():
    assert "Download the data" in refusal_of("https://127.0.0.1/log.csv")
