"""An event that an export has twice counts once."""

import pytest

import nearkin
from nearkin import ReadOptions
from nearkin.distributed.reading import load_share
from nearkin.plugin.registry import Registry
from nearkin.plugin.run import quiet
from nearkin.reading.load import load
from ranks import on_ranks

HEADER = "event_id,user,item,event,quantity,time"
ROWS = [f"e{n},u{n % 9},i{n % 4},purchase,1,{1_700_000_000 + n}" for n in range(36)]


def write(path, rows, header=HEADER):
    path.write_text("\n".join([header, *rows]))
    return path


def read(path, **options):
    return load(path, ReadOptions(**options), Registry())


@pytest.mark.parametrize("options", [{}, {"event_id": "event_id"}], ids=["found", "named"])
def test_the_overlap_of_two_exports_counts_once(tmp_path, options):
    write(tmp_path / "monday.csv", ROWS[:24])
    write(tmp_path / "tuesday.csv", ROWS[12:])
    reading = read(tmp_path, **options)
    assert sorted(reading.interactions.id.to_pylist()) == sorted(f"e{n}" for n in range(36))
    assert reading.skipped == {"duplicate": 12}


def test_the_overlap_counts_once_where_two_ranks_read_the_two_files(tmp_path):
    write(tmp_path / "monday.csv", ROWS[:24])
    write(tmp_path / "tuesday.csv", ROWS[12:])
    shares = on_ranks(
        2, lambda ranks: load_share(tmp_path, ReadOptions(), Registry(), ranks, quiet)
    )
    assert sum(len(share.interactions) for share in shares) == 36
    assert shares[0].skipped == {"duplicate": 12}


def test_the_lines_of_one_order_and_its_returns_may_share_an_id(tmp_path):
    rows = [
        "o1,eva,pot,purchase,1,1700000000",
        "o1,eva,lid,purchase,1,1700000000",
        "o1,eva,lid,review,1,1700000100",
        "o1,eva,pot,purchase,-1,1700000200",
        ",eva,cup,purchase,1,1700000300",
    ]
    log = read(write(tmp_path / "log.csv", rows * 2)).interactions
    assert sorted(log.items[row] for row in log.item) == ["cup", "cup", "lid", "lid", "pot"]
    assert len(log.marks) == 1


@pytest.mark.parametrize("step", [1, -1])
def test_of_an_event_that_was_sent_again_the_first_counts(tmp_path, step):
    rows = ["e1,eva,pot,view,1,1700000000", "e1,eva,pot,View,1,1700000060"][::step]
    assert read(write(tmp_path / "log.csv", rows)).interactions.time.tolist() == [1_700_000_000]


def test_ids_that_many_users_share_are_not_those_of_events(tmp_path):
    rows = [f"gig{n % 2},u{n % 3},beer,purchase,1,{1_700_000_000 + n}" for n in range(12)]
    log = read(write(tmp_path / "log.csv", rows)).interactions
    assert (len(log), log.id) == (12, None)


def test_one_id_that_two_users_share_does_not_spoil_the_others(tmp_path):
    stray = "e0,other,i0,purchase,1,1700000000"
    assert len(read(write(tmp_path / "log.csv", [*ROWS, *ROWS, stray])).interactions) == 37


@pytest.mark.parametrize("name", ["sales (1).csv", "sales - Copy.csv", "sales copy 2.csv"])
def test_a_copy_of_a_file_without_ids_is_passed_over_unless_it_differs(tmp_path, name):
    write(tmp_path / "sales.csv", ["eva,pot"], "user,item")
    write(tmp_path / name, ["eva,pot"], "user,item")
    assert len(nearkin.read(tmp_path)) == 1
    write(tmp_path / name, ["eva,kettle"], "user,item")
    assert len(nearkin.read(tmp_path)) == 2
