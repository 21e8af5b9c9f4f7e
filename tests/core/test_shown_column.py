"""--shown and --shown-value: no list is misread, and each fault is counted."""

import numpy as np
import pyarrow as pa
import pytest

from nearkin import InputError, ReadOptions
from nearkin.plugin.registry import Registry
from nearkin.reading.load import load
from nearkin.training.digests import log_digest

OPTIONS = {"shown": "shown", "shown_value": {"price": "prices"}}
SOUND = "ann", "b", "a|b|c", "1|2.5|3"


def read(*rows, **options):
    table = pa.table(list(zip(*rows, strict=True)), ["user", "item", "shown", "prices"])
    return load(table, ReadOptions(**OPTIONS | options), Registry())


def lists_of(reading):
    return [row and tuple(row.values()) for row in reading.interactions.shown.to_pylist()]


@pytest.mark.parametrize(
    ("shown", "prices"),
    [
        ("a|b|c", "1|2.5|3"),
        (" a | b | c |", "1| +2.5 |3e0"),
        ("a,b,c", "1,2.5,3"),
        ("a b c", "1;2.5;3"),
        ('["a", "b", "c"]', "[1, 2.5, 3]"),
        ("{a,b,c}", "{1,2.5,3}"),
        (["a", "b", "c"], [1, 2.5, 3]),
    ],
)
def test_a_list_may_be_written_in_several_ways(shown, prices):
    reading = read(("ann", "b", shown, prices))
    assert lists_of(reading) == [(["a", "b", "c"], [1, 2.5, 3])]
    assert not reading.warnings


def test_a_file_is_read_and_an_event_needs_no_list(tmp_path):
    file = tmp_path / "log.csv"
    file.write_text("user,item,shown,prices\nann,7.0,,\nann,8.0,7.0|8.0|9,1|2|3\n")
    reading = load(file, ReadOptions(**OPTIONS), Registry())
    assert lists_of(reading) == [None, (["7", "8", "9"], [1, 2, 3])]


@pytest.mark.parametrize(
    ("shown", "prices", "fault"),
    [
        ("a|b|a", "1|2|3", "the list has an id more than once"),
        ("a||b", "1|2|3", "the list has an empty id"),
        ("a|c|d", "1|2|3", "the chosen item is not in its list"),
        ("a|b|c", "1|2", "the list and its values of price differ in length"),
    ],
)
def test_a_faulty_list_is_left_out_and_counted_and_its_event_stays(shown, prices, fault):
    reading = read(SOUND, ("bob", "b", shown, prices), ("cy", "b", shown, prices))
    assert lists_of(reading) == [(["a", "b", "c"], [1, 2.5, 3]), None, None]
    [warning] = reading.warnings
    assert f"as {fault}: 2. One is where the user 'bob' chose 'b'" in warning


@pytest.mark.parametrize("gap", ["", "NaN", "inf", "n/a", "1,200"])
def test_a_value_that_is_no_number_is_missing_and_moves_no_other(gap):
    reading = read(("ann", "b", "a|b|c", f"1|{gap}|3"))
    [(_, prices)] = lists_of(reading)
    np.testing.assert_array_equal(prices, [1, np.nan, 3])
    assert "Values of price that are empty or no number: 1 of 3." in reading.warnings[0]


def test_a_decimal_comma_is_read_where_it_is_named():
    assert lists_of(read(("ann", "b", "a|b", "1,5|2"), decimal=","))[0][1] == [1.5, 2]


def test_a_column_without_one_sound_list_is_refused():
    with pytest.raises(InputError, match=r"has no list to learn from.*not in its list: 1"):
        read(("ann", "b", "x|y", "1|2"))


def test_values_need_their_lists():
    with pytest.raises(InputError, match="Name their column with --shown"):
        ReadOptions(shown_value={"price": "prices"})


def test_another_order_or_price_is_a_change_of_the_data():
    rows = SOUND, ("ann", "b", "b|a|c", "1|2.5|3"), ("ann", "b", "a|b|c", "1|2.5|4")
    assert len({log_digest(read(row).interactions) for row in rows}) == 3
