"""Random logs, written in every supported form, read back the same."""

import csv
import gzip
import io
import json
import random
import sqlite3
from datetime import UTC, datetime

import openpyxl
import pandas
import polars
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy import sparse

from exports import rows_in

HEADER = ["user", "item", "weight", "time"]
ODD_IDS = [
    "007",
    "NA",
    "nul",
    "1e5",
    "9" * 20,
    "Zoë",
    "東京",
    "a,b",
    "a;b|c",
    "a b",
    '12"',
    "a\nb",
]


def random_log(rng, odd):
    ids = [str(rng.randrange(10**6)) for _ in range(12)] + ODD_IDS * odd
    return [
        (rng.choice(ids), rng.choice(ids), rng.randint(1, 40) / 4, rng.randint(10**9, 17 * 10**8))
        for _ in range(rng.choice([3, 30, 250]))
    ]


def spelled(rows, rng):
    """The rows with their times, and their weights, in one of the ways that people write them."""
    time = rng.choice(
        [
            str,
            lambda seconds: f"{seconds}000",
            lambda seconds: datetime.fromtimestamp(seconds, UTC).isoformat(),
            lambda seconds: datetime.fromtimestamp(seconds, UTC).strftime("%d.%m.%Y %H:%M:%S"),
        ]
    )
    mark = rng.choice(".,")
    return [(u, i, str(w).replace(".", mark), time(t)) for u, i, w, t in rows]


def delimited(rows, path, rng):
    end = rng.choice(["\n", "\r\n"])
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=rng.choice(",;\t| "), lineterminator=end, quoting=quoting)
    text.write(rng.choice(["", "\ufeff"]) + rng.choice(["", f"# exported today{end}"]))
    if rng.random() < 0.7:
        text.write(rng.choice(["", f"Sales of May{end}{end}"]))
        writer.writerow(HEADER)
    for row in spelled(rows, rng):
        writer.writerow(row)
        text.write(rng.choices(["", end, f"# note{end}"], [200, 2, 1])[0])
    path.write_bytes(rng.choice([bytes, gzip.compress])(text.getvalue().encode()))
    return path


def double_colons(rows, path, rng):
    path.write_text("".join("::".join(row) + "\n" for row in spelled(rows, rng)))
    return path


def json_lines(rows, path, rng):
    records = [dict(zip(HEADER, row, strict=True)) for row in rows]
    path.write_text(rng.choice([json.dumps(records), "\n".join(map(json.dumps, records))]))
    return path


def arrow(rows, path, rng):
    return pa.table(list(zip(*rows, strict=True)), HEADER)


def parquet_parts(rows, path, rng):
    path.mkdir()
    for number, part in enumerate([rows[:2], rows[2:]]):
        parquet.write_table(arrow(part, path, rng), path / f"{number}.parquet")
    return rng.choice([path, f"{path}/*.parquet"])


def excel(rows, path, rng):
    book = openpyxl.Workbook()
    for row in [HEADER, *rows]:
        book.active.append(row)
    book.save(path)
    return path


def sqlite(rows, path, rng):
    with sqlite3.connect(path) as database:
        database.execute(f"CREATE TABLE log ({', '.join(HEADER)})")
        database.executemany("INSERT INTO log VALUES (?, ?, ?, ?)", rows)
    return f"sqlite:///{path}"


def frame(rows, path, rng):
    return rng.choice(
        [pandas.DataFrame(rows, columns=HEADER), polars.from_arrow(arrow(rows, 0, 0))]
    )


OTHER_FORMS = [double_colons, json_lines, arrow, parquet_parts, excel, sqlite, frame]
CASES = [(delimited, seed) for seed in range(60)]
CASES += [(form, seed) for form in OTHER_FORMS for seed in range(4)]


@pytest.mark.parametrize(("form", "seed"), CASES)
def test_a_random_log_reads_back_the_same(tmp_path, form, seed):
    rng = random.Random(seed)
    rows = random_log(rng, odd=form is not double_colons)
    assert rows_in(form(rows, tmp_path / "log", rng)) == rows


@pytest.mark.parametrize("seed", range(4))
def test_a_random_graph_reads_back_the_same(saved, seed):
    matrix = (sparse.random_array((9, 7), density=0.3, rng=seed) > 0).tolil()
    pairs = [(str(u), str(i), 1) for u, items in enumerate(matrix.rows) for i in items]
    lines = [" ".join(map(str, [user, *items])) for user, items in enumerate(matrix.rows)]
    assert rows_in(saved("\n".join(lines)), format="adjacency") == pairs
    assert rows_in(matrix) == pairs
