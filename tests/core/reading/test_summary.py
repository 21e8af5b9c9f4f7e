import pytest

from exports import reading_of
from logs import planted
from nearkin.reading.summary import Distribution, summarise


def test_a_summary_counts_what_was_read(saved):
    path = saved(
        "user,item,quantity,time,event,shop\na,x,2,2024-03-08 09:30,buy,1\n"
        "a,x,1.5,2024-03-09,buy,1\na,y,1,2024-03-10,view,1\nb,x,1,2024-03-11,buy,1\nb,z,-1,,buy,1\n"
    )
    summary = summarise(reading_of(path))
    assert (summary.rows, summary.used, summary.pairs, summary.weight) == (5, 4, 3, 5.5)
    assert (summary.first, summary.last) == ("2024-03-08T09:30:00Z", "2024-03-11T00:00:00Z")
    assert (summary.users, summary.items, summary.per_user) == (2, 2, Distribution(1, 1, 3, 3))
    assert (summary.types, summary.unused) == ({"buy": 3, "view": 1}, ["shop"])
    assert "weight = quantity" in summary.short()
    assert "negative weight (1)" in summary.short()


def test_a_sound_log_gets_no_warning():
    assert summarise(reading_of(planted(timed=True))).warnings == []


@pytest.mark.parametrize(
    "items",
    [
        ["Matrix, The", "Birds, The", "Heat", "Up"],
        ["shirt|red", "shirt|blue", "cap|red", "cap|blue"],
        ["123456789012345000", "123456789012345001"] * 2,
    ],
)
def test_unusual_ids_are_not_taken_for_a_misreading(items):
    assert summarise(reading_of({"user": [1, 1, 2, 2], "item": items})).warnings == []


@pytest.mark.parametrize(
    ("columns", "options", "warning"),
    [
        ({"user": [1, 1, 2, 3]}, {}, "Most users (67%) have only one event"),
        ({"user": [0, 1, 2, 3]}, {}, "numbers the rows"),
        ({}, {"user": "item", "item": "user"}, "look swapped"),
        ({"user": ["i1"] * 4, "item": ["u1"] * 4}, {}, "look swapped"),
        ({"user": [1, 2] * 20, "item": range(40)}, {}, "may be swapped"),
        ({"rating": [0, 0, 5, 5]}, {}, "50% of the rows were skipped: zero weight"),
        ({"item": ["9.78014E+12"] * 4}, {}, "rounded by a spreadsheet"),
        ({"user": ["ann", "bob", "NULL", "NULL"]}, {}, "NULL counts as one user"),
        ({"weight": [1.7e9] * 4}, {}, "as large as times"),
        ({"event": ["view", "buy"] * 2}, {}, "--event-weight"),
        ({"lent_at": [1] * 4}, {}, "If lent_at holds the events"),
        ({"EVENT_VALUE": [1] * 4}, {}, "If EVENT_VALUE holds ratings"),
        ({"user": [*"abc", *"z" * 9], "item": range(12)}, {}, "The user z has 75%"),
        ({"user": [*"aabb", *["-1"] * 6], "item": range(10)}, {}, "stands for all guests"),
        ({"item": ["web"] * 4}, {}, "same item"),
        ({"item": ["3/4/2024", "2024-03-05 10:00"] * 2}, {}, "look like dates"),
        ({"item": ["tea; jam", "jam", "ham; tea", "tea"]}, {}, "hold lists"),
        ({"item": ["a|b", "c|d|e", "f|g", "h"]}, {}, "hold lists"),
        ({"item": range(1_700_000_000, 1_700_000_004)}, {}, "look like dates"),
        ({"quantity-purchased": [1] * 4}, {}, "If quantity-purchased holds"),
        ({"item": ["7 8", "8 9 7", "9", "7"]}, {}, "hold lists"),
        ({"item": ["['a', 'b']", "['c']"] * 2}, {}, "hold lists"),
        ({"item": [f"12345678901234{n}000" for n in range(4)]}, {}, "rounded by a spreadsheet"),
        ({"time": [1, 2, 3, 4]}, {}, "1970"),
        ({"time": ["9999-12-31"] * 4}, {}, "in the future"),
    ],
)
def test_a_likely_misreading_gets_a_warning(columns, options, warning):
    data = {"user": [1, 1, 2, 2], "item": [7, 8, 7, 8]} | columns
    assert warning in " ".join(summarise(reading_of(data, **options)).warnings)
