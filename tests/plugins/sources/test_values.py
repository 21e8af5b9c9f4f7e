from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from exports import reading_of, refusal_of, rows_in
from logs import rows_of
from nearkin import Graph, Weighting

MOMENT = 1_710_408_600  # 2024-03-14 09:30 UTC
MIDNIGHT = MOMENT - 34_200


def log_with(**columns):
    size = len(next(iter(columns.values())))
    return {"user": ["u"] * size, "item": [f"i{n}" for n in range(size)], **columns}


def weights_of(*cells, **options):
    return reading_of(log_with(weight=cells), **options).interactions.weight.tolist()


def times_of(*cells, **options):
    return reading_of(log_with(time=cells), **options).interactions.time.tolist()


def test_ids_stay_text(saved):
    ids = ["007", "7", "7.0", "NA", "null", "1e5", "98765432109876543210", "Åsa", "=1+1"]
    path = saved("user,item\n" + "".join(f"{name},{name}\n" for name in ids))
    assert rows_in(path) == [(name, name, 1) for name in ids]
    assert Graph.of(reading_of(path).interactions).n_nodes == 2 * len(ids)


@pytest.mark.parametrize(
    "users", [["12.0", "", "3.0"], ["12,0", "", "3,0"], [12.0, np.nan, 3.0], [12, None, " 3 "]]
)
def test_whole_numbers_beside_a_gap_get_no_decimals(users):
    assert [row[0] for row in rows_in(log_with(user=users))] == ["12", "3"]


def test_an_id_that_is_too_long_or_has_lost_digits_is_refused():
    assert "row 2" in refusal_of(log_with(user=["a", "x" * 1025]))
    assert "lost digits" in refusal_of(log_with(user=[1.0, 2.0**60]))


@pytest.mark.parametrize("ids", [["0", "1", "10"], ["0", "1.5", "9" * 29]])
def test_decimal_ids_are_spelled_as_plain_numbers(ids):
    users = pa.array(map(Decimal, ids), pa.decimal128(38, 9))
    assert [row[0] for row in rows_in(log_with(user=users))] == ids


def test_rows_that_are_not_events_are_counted_by_reason(saved):
    lines = ["a,x,2,100", "a,x,3,200", ",x,1,100", r"\N,x,1,100", "Total,,lots,", "b,x,-1,100"]
    lines += ["b,y,0,100", "b,y,n/a,100", "b,y,1,", "user,item,quantity,time"]
    reading = reading_of(saved("\n".join([lines[-1], *lines])))
    assert reading.skipped == {
        "no user": 2,
        "no item": 1,
        "repeated header": 1,
        "no weight": 1,
        "negative weight": 1,
        "zero weight": 1,
        "no time": 1,
    }
    assert Graph.of(reading.interactions).matrix.toarray().tolist() == [[5]]


def test_a_log_with_no_event_left_is_refused_with_the_reasons():
    assert "zero weight: 2" in refusal_of(log_with(weight=[0, 0]))


def test_an_empty_column_is_as_good_as_none():
    assert rows_in(log_with(weight=[None], time=[""])) == [("u", "i0", 1)]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["4,5", " 3 "], [4.5, 3]),
        (["1.234,5", "1.000"], [1234.5, 1000]),
        (["1,234.5", "1,000", "1.125"], [1234.5, 1000, 1.125]),
        (["1\u00a0234", "0,125"], [1234, 0.125]),
        (["4.5e0 ", "+2", ".5"], [4.5, 2, 0.5]),
        ([" 1.125", "2"], [1.125, 2]),
        (["TRUE", "false"], [1]),
        ([True, False], [1]),
        (["−1", "2"], [2]),
        ([Decimal("2.5")], [2.5]),
    ],
)
def test_weights_are_read_in_the_usual_spellings(cells, expected):
    assert weights_of(*cells) == expected


def test_a_mark_that_could_group_thousands_needs_a_decision(saved):
    assert "--decimal" in refusal_of(log_with(weight=["2", "1,250"]))
    assert "--decimal" in refusal_of(saved("user;item;quantity\na;x;1.250\n"))
    assert weights_of("1,250", decimal=",") == [1.25]
    assert weights_of("1,250", decimal=".") == weights_of("1.250", decimal=",") == [1250]


@pytest.mark.parametrize("cell", ["good", "4 stars", "#DIV/0!", "inf", "1e40", "4,5"])
def test_a_word_for_a_weight_is_refused_with_its_value_and_row(cell):
    message = refusal_of(log_with(rating=["1.5", "2.5", cell]))
    assert f'"{cell}" in row 3 of the column rating' in message


def test_low_ratings_are_left_out_and_types_are_weighed():
    data = log_with(rating=[3.7, 3.6, None, 5, 5], event=["buy", "buy", "view", "view", "share"])
    reading = reading_of(data, min_weight=3.7, event_weight=["buy=10", "view=0.5"])
    assert reading.interactions.weight.tolist() == [37, 2.5]
    assert reading.interactions.type.to_pylist() == ["buy", "view"]
    weighting = Weighting(3.7, {"buy": 10, "view": 0.5}, types=("buy", "view"))
    assert reading.interactions.weighting == weighting
    assert reading.skipped == {"event type without a weight": 1, "below the minimum weight": 2}


def test_a_misspelled_event_type_is_refused():
    data = log_with(event=["view", "purchase"])
    assert "Did you mean purchase?" in refusal_of(data, event_weight="view=1,purchse=5")


def test_rows_labelled_0_are_returned_as_non_edges():
    reading = reading_of(log_with(label=[1, 0, 1], weight=[2, 0, 3]))
    assert rows_of(reading.interactions) == [("u", "i0", 2), ("u", "i2", 3)]
    assert rows_of(reading.non_edges) == [("u", "i1", 1)]
    assert reading.skipped == {"label 0": 1}
    assert reading_of(log_with(label=[0, 1, 2])).unused == ["label"]


@pytest.mark.parametrize(
    "cell",
    [
        *(MOMENT * 1000**power for power in range(4)),
        f" {MOMENT}.0",
        20240314093000,
        datetime(2024, 3, 14, 9, 30),
        "2024-03-14T09:30:00Z",
        "2024-03-14 11:30:00+02",
        "2024-03-14 09:30:00.000 UTC",
        "2024-03-14 05:30:00 -0400",
        "2024-03-14 09:30:00 +0000 UTC",
        "2024-03-14 15:00:00.000 +0530 IST m=+0.01",
        "2024-03-14T10:30+01:00[Europe/Paris]",
        "2024-03-14T09:30:00Z[UTC]",
        "2024-03-14 09:30:00.000 Z",
        "2024-03-14 10:30:00.0000000 +01:00",
        "Thu Mar 14 2024 10:30:00 GMT+0100 (Central European Standard Time)",
        "Thu Mar 14 09:30:00 UTC 2024",
        "2024/3/14 9:30",
        "14.03.2024 09:30",
        "14/03/24 09:30:00",
        "3/14/2024 9:30 AM",
        "14 Mar 2024 09:30",
        "March 14, 2024, 9:30 AM",
        "Thu Mar 14 02:30:00 -0700 2024",
        "Thu, 14 Mar 2024 09:30:00 GMT",
    ],
)
def test_times_are_read_in_the_usual_spellings(cell):
    assert times_of(cell, None) == [MOMENT]


@pytest.mark.parametrize("cell", [date(2024, 3, 14), 20240314, "2024-03-14", "03 14, 2024"])
def test_a_date_is_its_midnight(cell):
    assert times_of(cell) == [MIDNIGHT]


@pytest.mark.parametrize(
    "cells",
    [
        ("2024-03-14T09:30:00Z", "0001-01-01T00:00:00Z"),
        ("2024-03-14 09:30:00 +0000 UTC", "0001-01-01 00:00:00 +0000 UTC"),
        ("3/14/2024 9:30:00 AM", "1/1/0001 12:00:00 AM"),
        ("2024-03-14 09:30:00", "0000-00-00 00:00:00", "infinity", "-infinity"),
        (datetime(2024, 3, 14, 9, 30), datetime.min),
        (MOMENT, -62_135_596_800),
    ],
)
def test_a_time_that_was_never_set_is_a_gap(cells):
    assert times_of(*cells) == [MOMENT]


def test_the_last_moment_stays_in_the_year_9999():
    assert times_of("9999-12-31T23:59:59.9999999") == [253_402_300_799]


def test_one_clear_date_settles_the_order_of_day_and_month():
    assert times_of("3/4/2024", "3/14/2024 9:30") == [MIDNIGHT - 10 * 86_400, MOMENT]
    assert times_of("4/3/2024", "14/3/2024 9:30") == [MIDNIGHT - 10 * 86_400, MOMENT]


@pytest.mark.parametrize(
    ("cells", "remedy"),
    [
        (["01/01/2024", "01/02/2024"], '--time-format "%d/%m/%Y" or --time-format "%m/%d/%Y"'),
        (["13/01/2024", "01/14/2024"], "not written like the rest"),
        (["2024-01-01", "2024-02-30"], "--time none"),
        ([str(MOMENT), str(MOMENT), "soon"], "is not a time"),
        ([45365, 45366.5], "--time-format excel"),
        ([MOMENT, MOMENT * 1000], "another unit"),
        (["09:30", "09:30"], "is not a time"),
        ([1.0, float("inf")], "years 1000 to 9999"),
    ],
)
def test_a_doubtful_time_is_refused_with_its_value_and_the_remedy(cells, remedy):
    message = refusal_of(log_with(time=cells))
    assert f'"{cells[-1]}"' in message
    assert remedy in message


def test_a_time_format_is_obeyed():
    assert times_of("03/14/2024", time_format="%m/%d/%Y") == [MIDNIGHT]
    assert times_of(45365.3958333333, time_format="excel") == [MOMENT]
    assert times_of(5000, time_format="ms") == [5]
    assert "does not fit" in refusal_of(log_with(time=["03/14/2024"]), time_format="%d/%m/%Y")
    assert "not a time format" in refusal_of(log_with(time=["1"]), time_format="%Q'")
