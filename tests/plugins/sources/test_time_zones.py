"""`timezone` is the zone of the times that name none."""

import json
from datetime import UTC, date, datetime

import pytest

import nearkin
from nearkin import InputError

ZONE = "America/New_York"


def utc(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


def times(cells, **options):
    table = {"user": ["eva"] * len(cells), "item": ["pot"] * len(cells), "time": cells}
    return nearkin.read(table, **{"timezone": ZONE} | options).time.tolist()


@pytest.mark.parametrize(
    ("cell", "time_format"),
    [
        ("2024-07-14 08:00:00", None),
        ("2024/7/14 08:00", None),
        ("14.07.2024 08:00", None),
        ("7/14/2024 8:00 AM", None),
        ("Sun Jul 14 08:00:00 2024", None),
        (202407140800, None),
        (datetime(2024, 7, 14, 8), None),
        ("08h 14 07 2024", "%Hh %d %m %Y"),
        (45487 + 1 / 3, "excel"),
        # These say which moment they mean.
        ("2024-07-14T12:00:00Z", None),
        ("2024-07-14T12:00Z", None),
        ("20240714T120000Z", None),
        ("2024-07-14 14:00:00+02", None),
        ("14 Jul 2024 12:00 UTC", None),
        ("Sun Jul 14 05:00:00 -0700 2024", None),
        ("14 07 2024 14 +0200", "%d %m %Y %H %z"),
        (datetime(2024, 7, 14, 12, tzinfo=UTC), None),
        (1720958400, None),
    ],
)
def test_each_spelling_gives_the_same_moment(cell, time_format):
    assert times([cell], time_format=time_format) == [utc(2024, 7, 14, 12)]


def test_each_row_has_the_offset_of_its_own_day_or_the_one_that_it_names():
    cells = ["2024-01-14 07:00:00.5", "2024-07-14 08:00:00", "2024-07-14T12:00:00Z"]
    assert times(cells) == [utc(2024, 1, 14, 12) + 0.5, *[utc(2024, 7, 14, 12)] * 2]


def test_times_at_a_change_of_the_clocks_are_read():
    skipped, repeated = times(["2024-03-10 02:30:00", "2024-11-03 01:30:00"])
    assert (skipped, repeated) == (utc(2024, 3, 10, 7), utc(2024, 11, 3, 5, 30))


def test_a_date_is_its_local_midnight_and_a_gap_stays_one():
    assert times([date(2024, 7, 14), None, date(1, 1, 1)]) == [utc(2024, 7, 14, 4)]


@pytest.mark.parametrize(("suffix", "hour"), [("", 16), ("Z", 12)])
def test_json_keeps_the_zone_that_a_time_names(tmp_path, suffix, hour):
    record = {"user": "eva", "item": "pot", "time": f"2024-07-14T12:00:00{suffix}"}
    (tmp_path / "log.json").write_text(json.dumps(record))
    assert nearkin.read(tmp_path / "log.json", timezone=ZONE).time == [utc(2024, 7, 14, hour)]


def test_the_zone_may_be_an_offset():
    assert times(["2024-07-14 17:30:00"], timezone="+05:30") == [utc(2024, 7, 14, 12)]


@pytest.mark.parametrize("zone", ["Mars/Olympus", "Europe", "", "+25:00"])
def test_an_unknown_zone_is_refused(zone):
    with pytest.raises(InputError, match="There is no time zone"):
        times(["2024-07-14"], timezone=zone)
