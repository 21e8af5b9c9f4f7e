import csv

import pyarrow as pa
from pyarrow import parquet

from nearkin.export.tables import write_table

FORMULAS = ["=1+1", "@SUM(A1)", "+A1", "-1+1", " =1", "\t=1", "'=1"]
ORDINARY = ["007", "-5", "-0.5", "+4912345", "a=b", "a,b", "O'Neil", "'quoted", " x ", "a\r=1"]


def written(path, ids):
    batch = pa.record_batch({"item": ids, "score": [-1.5] * len(ids)})
    write_table(path, batch.schema, [batch])
    if path.suffix == ".parquet":
        return parquet.read_table(path)["item"].to_pylist()
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["score"] for row in rows} == {"-1.5"}
    return [row["item"] for row in rows]


def test_an_id_that_a_spreadsheet_would_run_gets_an_apostrophe(tmp_path):
    assert written(tmp_path / "a.csv", FORMULAS) == [f"'{name}" for name in FORMULAS]


def test_ordinary_ids_come_out_byte_for_byte(tmp_path):
    assert written(tmp_path / "a.csv", ORDINARY) == ORDINARY


def test_parquet_changes_no_id(tmp_path):
    assert written(tmp_path / "a.parquet", FORMULAS) == FORMULAS
