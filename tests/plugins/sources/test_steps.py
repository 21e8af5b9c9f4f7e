from itertools import permutations

import pytest

from exports import reading_of, refusal_of
from logs import rows_of
from nearkin.reading.summary import summarise

PAIRS = {"user": ["a", "a", "b"], "item": ["x", "y", "x"]}
SHOP = (
    "InvoiceNo,StockCode,Quantity,InvoiceDate,CustomerID\n"
    "9,mug,2,3/14/2024,1.0\n9,jar,1,3/14/2024,1.0\n,jar,1,3/15/2024,2.0\n"
    "10,mug,3,3/4/2024,\n10,lid,4,3/4/2024,\n11,mug,-1,3/5/2024,\n12,,1,3/5/2024,\n"
    ",lid,1,3/5/2024,\n,Total,many,,\n"
)


def test_an_order_is_read_as_numbers_and_a_gap_is_skipped(saved):
    reading = reading_of(saved("user;item;n\na;x;16777217\na;y;-2,5\nb;x;\nb;y;0\n"), order="n")
    assert reading.interactions.order.tolist() == [16_777_217, -2.5, 0]
    assert (reading.columns["order"], reading.skipped) == ("n", {"no order": 1})


@pytest.mark.parametrize("cell", ["third", "2024-03-01", "inf", "9007199254740993"])
def test_a_cell_that_cannot_order_events_is_refused_by_its_row(saved, cell):
    message = refusal_of(saved(f"user,item,step\na,x,1\na,y,{cell}\n"), order="step")
    assert f'"{cell}" in row 2 of the column step' in message
    assert "--order" in message


@pytest.mark.parametrize(
    ("columns", "options", "offered"),
    [
        (["position"], {}, True),
        (["Seq No"], {}, True),
        (["step"], {"order": "none"}, False),
        (["step", "time"], {}, False),
        (["composition"], {}, False),
    ],
)
def test_an_order_is_offered_and_never_guessed(columns, options, offered):
    reading = reading_of(PAIRS | {name: [1, 2, 3] for name in columns}, **options)
    assert reading.interactions.order is None
    assert ("--order" in " ".join(reading.warnings)) == offered


@pytest.mark.parametrize("name", ["InvoiceNo", "order_id", "Basket", "transaction number"])
def test_a_basket_column_is_found_by_name_unless_it_is_turned_off(name):
    data = PAIRS | {name: [7, None, 5]}
    assert reading_of(data).interactions.basket.tolist() == [1, -1, 0]
    off = reading_of(data, basket="none")
    assert (off.interactions.basket, off.unused, off.warnings) == (None, [name], [])


@pytest.mark.parametrize(
    "rising",
    [
        ("0", "9", "10"),
        ("009", "9", "010"),
        ("A9", "A10", "B1"),
        ("9-10", "10-9", "10-10"),
        ("9.0", "10.0", "100.0"),
    ],
)
def test_baskets_rise_in_the_natural_order_of_their_ids(rising):
    for codes in permutations(range(3)):
        log = reading_of(PAIRS | {"basket": [rising[code] for code in codes]}).interactions
        assert tuple(log.basket) == codes


def test_two_possible_baskets_are_ignored_until_one_is_named():
    data = PAIRS | {"order_id": [1, 1, 2], "session": [3, 4, 5]}
    reading = reading_of(data)
    assert reading.interactions.basket is None
    assert "order_id (column 3) or session (column 4)" in reading.warnings[0]
    named = reading_of(data, basket="session")
    assert (named.interactions.basket.tolist(), named.warnings) == ([0, 1, 2], [])


@pytest.mark.parametrize("cells", [[[1], [2], [3]], ["a", "b", "c" * 2000]])
def test_an_unfit_basket_column_is_refused_only_if_it_was_named(cells):
    reading = reading_of(PAIRS | {"session": cells})
    assert (len(reading.interactions), reading.unused) == (3, ["session"])
    assert "No baskets were read" in reading.warnings[0]
    assert "session" in refusal_of(PAIRS | {"session": cells}, basket="session")


def test_a_basket_column_that_is_empty_or_in_some_parts_only_is_not_used(saved):
    assert reading_of(PAIRS | {"session": [None] * 3}).unused == ["session"]
    saved("user,item\na,x\n", "parts/old.csv")
    folder = saved("user,item,session\nb,y,1\n", "parts/new.csv").parent
    assert reading_of(folder).unused == ["session"]


def test_an_item_called_basket_does_not_make_its_row_a_header(saved):
    assert len(reading_of(saved("1,mug,view\n2,basket,order\n"), event=3).interactions) == 2


def test_without_a_user_column_each_basket_is_a_user(saved):
    path = saved("session\titem\tposition\ns10\t7\t1\ns9\t7\t2\ns9\t8\t1\n")
    reading = reading_of(path, order="position")
    log = reading.interactions
    assert rows_of(log) == [("s10", "7", 1), ("s9", "7", 1), ("s9", "8", 1)]
    assert (log.order.tolist(), log.basket.tolist()) == ([1, 2, 1], [1, 0, 0])
    assert (log.anonymous, reading.warnings) == (None, [])
    assert "--user" in refusal_of(path, basket="none")


def test_baskets_take_the_place_of_overlooked_users_with_a_warning():
    reading = reading_of({"borrower": ["a"], "order": [1], "book": ["x"]})
    assert "each order counts as a user" in reading.warnings[0]


def test_a_user_column_that_is_empty_gives_way_to_baskets_only_when_told():
    data = {"user": [None, None], "item": ["x", "y"], "order": [1, 2]}
    assert "--user none" in refusal_of(data)
    assert list(reading_of(data, user="none").interactions.users) == ["1", "2"]


def test_baskets_without_a_user_are_kept_apart_and_read_as_the_others_are(saved):
    log = reading_of(saved(SHOP)).interactions
    march_4 = 1_709_510_400  # only the users' dates show that the month comes first
    assert sorted(rows_of(log.anonymous)) == [("10", "lid", 4, march_4), ("10", "mug", 3, march_4)]
    assert (list(log.users), list(log.items)) == (["1", "2"], ["jar", "mug"])
    assert (log.basket.tolist(), log.anonymous.basket.tolist()) == ([0, 0, -1], [1, 1])


def test_baskets_without_a_user_are_weighed_as_the_others_are():
    data = {"user": ["a", "", "", ""], "item": list("wxyz"), "order": [1, 2, 2, 2]}
    data |= {"event": ["buy", "buy", "view", "buy"], "quantity": [2, 3, 3, 1]}
    log = reading_of(data, event_weight="buy=10", min_weight=2).interactions
    assert rows_of(log.anonymous) == [("2", "x", 30)]
    assert log.anonymous.weighting == log.weighting


@pytest.mark.parametrize(("other", "spelled"), [("8.0", "7"), ("8.5", "7.0")])
def test_an_item_has_one_spelling_with_a_user_and_without(other, spelled):
    data = {"user": ["a", "a", ""], "item": ["7.0", other, "7.0"], "order": ["1.0", "1.0", "2.0"]}
    log = reading_of(data).interactions
    assert (log.items[0], rows_of(log.anonymous)) == (spelled, [("2", spelled, 1)])


def test_a_bad_cell_without_a_user_does_not_stop_the_reading(saved):
    reading = reading_of(saved(SHOP + "13,lid,some,3/5/2024,\n"))
    assert (len(reading.interactions), reading.interactions.anonymous) == (3, None)
    assert '"some" in row 10' in reading.warnings[0]


def test_baskets_without_a_user_leave_the_counts_alone_and_are_reported(saved):
    summary, without = (summarise(reading_of(saved(SHOP), basket=b)) for b in (None, "none"))
    for count in ("rows", "used", "users", "items", "pairs", "weight", "skipped", "first"):
        assert getattr(summary, count) == getattr(without, count)
    assert (summary.baskets, summary.anonymous, without.baskets) == (2, 2, 0)
    assert "Of the rows with no user, 2 are in a basket" in summary.short()
    assert "44% of the rows were skipped: no user" in summary.short()
