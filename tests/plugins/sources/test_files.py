import bz2
import gzip
import io
import lzma
import subprocess
import sys
import zipfile
from datetime import datetime
from pathlib import Path

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from exports import reading_of, refusal_of, rows_in
from nearkin_plugins.sources import limits

LOG = b"user,item\na,x\nb,y\n"
ROWS = [("a", "x", 1), ("b", "y", 1)]


def zipped(*contents):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for number, content in enumerate(contents):
            archive.writestr(f"{number}.csv", content)
    return buffer.getvalue()


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


PACKERS = [gzip.compress, bz2.compress, lzma.compress, zipped, pa.Codec("zstd").compress]


@pytest.mark.parametrize("pack", PACKERS)
def test_a_packed_file_is_known_by_its_content(saved, pack):
    assert rows_in(saved(bytes(pack(LOG)), "upload")) == ROWS


@pytest.mark.parametrize("pack", PACKERS)
def test_a_packed_file_that_was_cut_short_is_refused(saved, pack):
    assert "Cannot unpack" in refusal_of(saved(bytes(pack(LOG * 50))[:-9]))


@pytest.mark.parametrize("pack", [gzip.compress, zipped])
def test_a_file_that_unpacks_past_the_limit_is_refused(saved, monkeypatch, pack):
    monkeypatch.setattr(limits, "_ALWAYS_UNPACKED_BYTES", 2**20)
    assert "unpacks to more" in refusal_of(saved(pack(LOG + b"a,x\n" * 2**19)))


def test_an_archive_of_several_files_is_refused_with_their_names(saved):
    assert "0.csv, 1.csv" in refusal_of(saved(zipped(LOG, LOG)))


def test_parts_are_matched_by_the_names_of_their_columns(saved, tmp_path):
    saved("user,item\na,x\n", "parts/1.csv")
    saved(gzip.compress(b"item;user\ny;b\n"), "parts/day=2/2.csv.gz")
    saved("user,item\n", "parts/3.csv")
    saved("", "parts/4.csv")
    saved("done", "parts/_SUCCESS")
    saved("junk", "parts/.1.csv.crc")
    assert rows_in(tmp_path / "parts") == ROWS
    assert rows_in(f"{tmp_path}/parts/**/[0-9]*.csv*") == ROWS


@pytest.mark.parametrize("folders", ["date=2024-01-02", "ds=20240102", "year=2024/month=1/day=2"])
@pytest.mark.parametrize("header", ["user,item\n", ""])
def test_the_names_of_partitions_are_columns(saved, tmp_path, folders, header):
    saved(header + "1,7\n", f"log/{folders}/event_type=add%20one/0.csv")
    saved(header + "2,8\n", f"log/{folders}/event_type=__HIVE_DEFAULT_PARTITION__/0.csv")
    for location in (tmp_path / "log", f"{tmp_path}/log/**/*.csv"):
        assert rows_in(location, event_weight={"add one": 3}) == [("1", "7", 3, 1_704_153_600)]
        assert reading_of(location).interactions.type.to_pylist() == [None, "add one"]


@pytest.mark.parametrize(
    ("dated", "undated"),
    [
        ("date=2024-01-02", "date=__HIVE_DEFAULT_PARTITION__"),
        ("dt=2024-01-02", "dt=__HIVE_DEFAULT_PARTITION__"),
        ("dt=2024-01-02 00%3A00%3A00", "dt=NaT"),
        ("ds=20240102", "ds=NULL"),
        ("ds=20240102", "ds="),
        ("ds=20240102", "."),
        ("ds=20240102", "late"),
        ("year=2024/month=1/day=2", "year=2024/month=__NULL__/day=__NULL__"),
        ("year=2024.0/month=1.0/day=2.0", "year=nan/month=nan/day=nan"),
    ],
)
def test_a_part_without_a_date_costs_only_its_own_rows(saved, tmp_path, dated, undated):
    saved("user,item\n1,7\n", f"{dated}/0.csv")
    saved("user,item\n2,8\n", f"{undated}/0.csv")
    assert rows_in(tmp_path) == [("1", "7", 1, 1_704_153_600)]
    assert reading_of(tmp_path).skipped == {"no time": 1}


@pytest.mark.parametrize(
    "name",
    [
        *("1.csv.tmp", "1.TMP", "1.csv.part", "1.csv._COPYING_", "1.csv.inprogress", "0.csv.md5"),
        *("0.csv.bak", "0.csv~", "~$0.xlsx", "Thumbs.db", "_temporary/1.csv", "next.tmp/1.csv"),
    ],
)
def test_what_a_writer_left_among_the_parts_is_passed_over(saved, tmp_path, name):
    saved(LOG, "log.tmp/0.part")
    left = saved("user,item\nc,z\n", f"log.tmp/{name}")
    assert rows_in(tmp_path / "log.tmp") == rows_in(f"{tmp_path}/log.tmp/**/*") == ROWS
    assert rows_in(left) == rows_in(f"{tmp_path}/log.tmp/**/{name}") == [("c", "z", 1)]


def test_the_time_of_a_row_goes_before_the_date_of_its_partition(saved, tmp_path):
    saved("user,item,event_time\n1,7,2024-01-02 01:00\n", "date=2024-01-02/0.csv")
    assert rows_in(tmp_path) == [("1", "7", 1, 1_704_157_200)]


@pytest.mark.parametrize(
    ("kind", "log"),
    [
        ("Delta", "_delta_log/0.json"),
        ("Hudi", ".hoodie/a"),
        ("Iceberg", "metadata/1.metadata.json"),
    ],
)
def test_a_table_that_keeps_its_deleted_rows_is_refused_by_its_kind(saved, tmp_path, kind, log):
    saved(LOG, "lake/log/data/0.csv")
    saved("{}", f"lake/log/{log}")
    for location in ("lake", "lake/log", "lake/log/data", "lake/log/data/*.csv"):
        assert kind in refusal_of(f"{tmp_path}/{location}")


def test_ids_that_a_float_has_rounded_are_refused_in_any_company(tmp_path):
    for name, user in (("0", 2**60 + 1), ("1", float(2**60 + 1))):
        parquet.write_table(pa.table({"user": [user], "item": [1]}), tmp_path / name)
    assert "lost digits" in refusal_of(tmp_path)
    path = workbook(tmp_path / "book.xlsx", May=[["user", "item"], ["a", 1], [2**60 + 1, 1]])
    assert "lost digits" in refusal_of(path)


def test_sparks_times_do_not_wrap_around(tmp_path):
    table = pa.table({"user": [1], "item": [2], "time": [datetime(9999, 12, 31)]})
    parquet.write_table(table, tmp_path / "log", use_deprecated_int96_timestamps=True)
    assert rows_in(tmp_path / "log") == [("1", "2", 1, 253_402_214_400)]


def test_only_the_first_part_needs_a_header(saved, tmp_path):
    saved("item,user\n7,1\n", "xaa")
    saved("8,2\n", "xab")
    assert rows_in(tmp_path) == [("1", "7", 1), ("2", "8", 1)]


@pytest.mark.parametrize("part", [",8,buy\n2,9,buy\n", ",8,view\n,7,buy\n2,9,buy\n"])
def test_a_guest_in_the_first_row_of_a_part_is_no_header(saved, tmp_path, part):
    saved("user,item,event\n1,7,buy\n", "xaa")
    saved(part, "xab")
    assert rows_in(tmp_path) == [("1", "7", 1), ("2", "9", 1)]


def test_a_part_that_lacks_a_column_is_refused_by_name(saved, tmp_path):
    saved(LOG, "1.csv")
    saved("user,item,rating\nc,z,5\n", "2.csv")
    assert "1.csv has no column rating" in refusal_of(tmp_path)


@pytest.mark.parametrize("name", ["*.csv", "[ab].csv", "it's ?.csv.gz", "a\\[b].csv", "c0=1/-"])
@pytest.mark.parametrize("content", [LOG, '{"user":"a","item":"x"}\n{"user":"b","item":"y"}'])
def test_a_path_is_taken_literally(saved, name, content):
    saved("user,item\nc,z\n", "a.csv")
    assert rows_in(saved(content, name)) == ROWS


def test_a_path_is_never_a_glob_a_url_or_standard_input(saved, tmp_path):
    saved(LOG)
    for path in (tmp_path / "*.csv", Path("-"), Path("sqlite:///log.db")):
        assert "There is no file" in refusal_of(path)


def test_a_folder_given_as_a_path_does_not_lead_outside_itself(saved, tmp_path):
    saved(LOG, "allowed/1.csv")
    (tmp_path / "allowed/2.csv").symlink_to(saved(LOG, "private.csv"))
    assert "outside" in refusal_of(tmp_path / "allowed")


def test_standard_input_is_read_and_heavy_libraries_wait_until_then():
    script = (
        "import sys, nearkin.plugin.registry as r, nearkin.reading.load as l\n"
        "import nearkin_plugins.sources\n"
        "assert not {'duckdb', 'sqlalchemy', 'pandas'} & set(sys.modules)\n"
        "print(*l.load('-', l.ReadOptions(), r.Registry()).interactions.users)"
    )
    run = subprocess.run([sys.executable, "-c", script], input=LOG, capture_output=True)
    assert run.stdout == b"a b\n", run.stderr


def test_json_keeps_long_ids_and_finds_inner_keys(saved):
    path = saved(
        '\ufeff{"user": {"id": 18446744073709551617}, "asin": "007", "tags": ["a"],'
        ' "rating": 2}\r\n\n'
        '{"rating": "4.5", "asin": 7, "user": {"id": "b"}}\n'
        '{"user": {"id": null}, "asin": "x", "rating": 1}\n'
    )
    assert rows_in(path) == [("18446744073709551617", "007", 2), ("b", "7", 4.5)]
    assert "holds lists" in refusal_of(path, user="tags")


def test_one_json_array_is_read(saved):
    assert rows_in(saved('[\n {"user": "a",\n "item": "x"},\n {"user": "b", "item": "y"}]')) == ROWS


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ("{'user': 'b', 'item': 'y'}", "not valid JSON"),
        ('{"user": "b", "ite', "not valid JSON"),
        ("[1, 2]", "not a valid JSON object"),
        ('{"a":' * 40 + "1" + "}" * 40, "nests more deeply"),
        ('{"a":' + "[" * 100_000 + "]" * 100_000 + "}", "nests more deeply"),
        (b'{"user": "\xeb", "item": "y"}', "--encoding"),
    ],
    ids=range(6),
)
def test_bad_json_is_refused_with_the_cause(saved, record, cause):
    record = record if isinstance(record, bytes) else record.encode()
    assert cause in refusal_of(saved(b'{"user": "a", "item": "x"}\n' + record))


def test_json_below_a_comment_is_not_taken_for_delimited_text(saved):
    assert "not valid JSON" in refusal_of(saved('// export\n{"user": "a", "item": "x"}\n'))


def test_parquet_is_read_with_its_types(tmp_path):
    table = {
        "who": [{"id": 2**63 - 1, "age": 3}],
        "item": pa.array(["x"]).dictionary_encode(),
        "time": pa.array([1_700_000_000_500], pa.timestamp("ms", "Asia/Tokyo")),
    }
    parquet.write_table(pa.table(table), path := tmp_path / "upload")
    assert rows_in(path, user="who.id") == [(str(2**63 - 1), "x", 1, 1_700_000_000.5)]
    path.write_bytes(path.read_bytes()[:-5])
    assert "not a sound Parquet file" in refusal_of(path)


def test_a_workbook_is_read_from_the_sheet_that_has_the_events(tmp_path):
    orders = [["Orders"], [], [None, "Customer ID", "SKU", "Date"]]
    orders += [[None, 11, "007", datetime(2024, 1, 2, 3)], [], [None, 12, 85123, "2024-01-03"]]
    path = workbook(tmp_path / "book.xlsx", Notes=[["Read me"]], Orders=orders)
    assert rows_in(path) == [("11", "007", 1, 1_704_164_400), ("12", "85123", 1, 1_704_240_000)]


def test_two_sheets_of_events_need_a_choice(tmp_path):
    header = ["user", "item"]
    path = workbook(tmp_path / "book.xlsx", May=[header, [1, 2]], June=[header, [3, 4]])
    assert "May, June. Name one with --sheet" in refusal_of(path)
    assert rows_in(path, sheet="June") == [("3", "4", 1)]
    assert "no sheet July" in refusal_of(path, sheet="July")


def test_a_stray_cell_in_the_far_corner_of_a_sheet_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "book.xlsx")
    assert "XFD1048576" in refusal_of(tmp_path / "book.xlsx")


@pytest.mark.parametrize(
    ("content", "options", "remedy"),
    [
        (b"SQLite format 3\0", {}, "sqlite:///"),
        (b"\x89PNG\r\n\x1a\n\0", {}, "export it as CSV"),
        (LOG, {"format": "yaml"}, "adjacency"),
        (LOG, {"format": "excel"}, "workbook"),
        (LOG, {"format": "parquet"}, "Parquet"),
        (LOG, {"format": "json"}, "JSON"),
    ],
)
def test_a_file_of_another_kind_is_refused_with_a_remedy(saved, content, options, remedy):
    assert remedy in refusal_of(saved(content), **options)


def test_the_origin_is_the_name_that_was_given(saved):
    path = saved(gzip.compress(LOG), "log.csv.gz")
    assert reading_of(path).origin == str(path)
