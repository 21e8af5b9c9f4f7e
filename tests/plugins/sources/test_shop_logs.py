"""Logs whose columns' names mislead, or whose rows are not all events."""

import pandas as pd
import pytest

from exports import reading_of, refusal_of, rows_in
from nearkin.reading.summary import summarise

MOMENT = 1_721_571_300  # 2024-07-21 14:15 UTC
ORDERS = {"order": [5, 5, 5, 6, 6], "customer": [*"aaabb"], "product name": [*"xyzzx"]}


@pytest.mark.parametrize(
    "lines", [{"Item No": [10, 20, 30, 10, 20]}, {"item_id": [71, 72, 73, 75, 76]}]
)
@pytest.mark.parametrize("form", ["csv", "json", "parquet"])
def test_the_number_of_an_orders_line_is_not_the_item(tmp_path, lines, form):
    options = {"orient": "records"} if form == "json" else {"index": False}
    getattr(pd.DataFrame(ORDERS | lines), f"to_{form}")(tmp_path / "log", **options)
    reading = reading_of(tmp_path / "log")
    assert reading.columns["item"] == "product name"
    assert "numbers the lines" in reading.warnings[0]


def test_beside_a_line_number_the_description_is_the_item():
    log = {"invoice": [1, 1, 2, 2], "item": [1, 2, 1, 2], "description": [*"xyyz"]}
    assert reading_of(log).columns["item"] == "description"


def test_a_timestamp_is_taken_before_its_date():
    log = {"user": ["a"], "item": ["x"], "event_date": [20240721], "event_timestamp": [MOMENT]}
    assert rows_in(log)[0][3] == MOMENT


def test_a_users_tracks_in_the_order_of_their_ids_are_the_items():
    log = {"user": [*"aaaa"], "item_id": [1, 2, 3, 4], "artist name": [*"xxyz"]}
    assert reading_of(log).columns["item"] == "item_id"


def test_small_numbers_that_name_the_goods_are_the_item():
    assert reading_of(ORDERS | {"item_id": [1, 2, 3, 3, 1]}).columns["item"] == "item_id"


@pytest.mark.parametrize("gap", ["(not set)", "undefined", "#N/A", "NULL", "None", "unknown"])
def test_a_placeholder_is_no_item(gap):
    assert reading_of({"user": [*"aab"], "item": ["P-x", gap, "P-y"]}).skipped == {"no item": 1}


def test_such_a_word_among_titles_is_an_item():
    assert len(rows_in({"user": [*"ab"], "item": ["Heat", "Unknown"]})) == 2


@pytest.mark.parametrize(
    "status",
    [
        {"Order Status": [*["wc-completed"] * 3, *["wc-refunded"] * 2]},
        {"Financial Status": ["partially_refunded", "", "", "voided", ""]},
        {"status": ["paid"] * 5, "payment_status": ["", "", "", "Failed", "Failed"]},
        {"Cancelled at": ["", "", "", "2024-01-01", ""]},
        {"refunded": ["0.00", "2.50", "no", "true", "true"]},
    ],
)
def test_an_order_that_came_to_nothing_is_skipped_whole(status):
    assert reading_of(ORDERS | status).skipped == {"refunded or cancelled": 2}
    assert reading_of(ORDERS | status, status="none").skipped == {}


def test_shopifys_name_is_the_order():
    log = {"Name": ["EU7", "EU7", "EU8"], "Email": [*"aaa"], "Lineitem name": [*"xyx"]}
    assert summarise(reading_of(log)).baskets == 2


@pytest.mark.parametrize(
    "others", [{}, {"event": ["track"] * 3}, {"type": ["shoes", "shoes", "hats"]}]
)
def test_types_are_found_by_their_values(others):
    log = {"user": [*"aab"], "item": [*"xyx"], "verb": ["View", "purchase", "dislike"], **others}
    assert summarise(reading_of(log)).types == {"view": 1, "purchase": 1, "dislike": 1}


def test_ids_with_letters_in_one_cell_are_pointed_out_as_lists():
    log = {"user": [*"aab"], "item": ["p1 p2", "p2 p3 p1", "p3"]}
    assert "hold lists" in str(summarise(reading_of(log)).warnings)


@pytest.mark.parametrize(
    "cell",
    [
        "2024-07-21 10:15:00 EDT",
        "2024-07-21 15:15 BST",
        "Sun Jul 21 16:15:00 CEST 2024",
        "7/21/2024 7:15 AM PDT",
        "Jul 21, 2024, 2:15:00\u202fPM",
        "July 21st, 2024 at 2:15pm",
        "21/07/2024, 2:15:00 p.\u00a0m.",
        "21. Juli 2024 um 14:15 Uhr",
        "dimanche 21 juillet 2024 à 14h15",
        "21.7.2024 14.15.00",
        "2024年7月21日 14:15",
        "2024. 07. 21. 14:15:00",
        "21 Jul 2024 16:15:00 GMT+2",
        "2024-07-21 19:45:00 UTC+05:30",
        "2024-07-21 14:15:00,000",
    ],
)
def test_more_spellings_of_times(cell):
    assert rows_in({"user": ["a"], "item": ["x"], "time": [cell]})[0][3] == MOMENT


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("user,item,Date,Time\na,x,21/07/2024,14:15\n", {}),
        ("user,item,Sale Date,Sale Time\na,x,2024-07-21,4:15 PM\n", {"timezone": "+02:00"}),
        ("user,item,Datum,Uhrzeit\na,x,21.07.2024,14:15:00\n", {"time": "Datum"}),
        ("user,item,date,hour\na,x,07/21/24,14:15\n", {"time_format": "%m/%d/%y"}),
        ("1,x,2024-07-21,14:15\n", {}),
    ],
)
def test_a_date_and_its_time_of_day_are_joined(saved, text, options):
    assert rows_in(saved(text), **options)[0][3] == MOMENT


@pytest.mark.parametrize("row", ["18,21-07-2024,figs", "21.07.2024,18,figs"])
def test_without_a_header_dates_are_never_the_users_or_items(saved, row):
    assert rows_in(saved(f"{row}\n{row}\n"))[0] == ("18", "figs", 1, MOMENT - 51_300)


def test_a_pajek_file_is_refused_by_name(saved):
    assert "Pajek" in refusal_of(saved('% ties\n*Vertices 2\n1 "a"\n2 "b"\n*Edges\n1 2\n'))


def test_events_inside_a_json_document_are_read(saved):
    path = saved('{"page": 1, "data": {"events": [{"user": "a", "item": "x"}]}}')
    assert rows_in(path) == rows_in(path, item="data.events.item") == [("a", "x", 1)]


@pytest.mark.parametrize(
    ("kept", "void"), [("Expédié", "Annulé"), ("Entregue", "Cancelado"), ("出荷済", "キャンセル")]
)
def test_statuses_are_found_by_their_values(kept, void):
    log = ORDERS | {"phase": [kept] * 3 + [void] * 2}
    assert reading_of(log).skipped == {"refunded or cancelled": 2}
    assert reading_of(log, status="none").skipped == {}


def test_statuses_are_found_where_the_first_rows_have_no_cancellation():
    log = {"user": [*"ab"] * 150, "item": range(300), "phase": ["shipped"] * 299 + ["cancelled"]}
    assert reading_of(log).skipped == {"refunded or cancelled": 1}


@pytest.mark.parametrize(("name", "usual"), [("my plan", "active"), ("sms result", "delivered")])
def test_a_column_that_may_not_be_about_orders_gets_a_warning(name, usual):
    reading = reading_of(ORDERS | {name: [usual] * 3 + ["cancelled"] * 2})
    assert reading.skipped == {}
    assert f"--status '{name}'" in reading.warnings[0]


def test_a_named_status_column_without_a_known_value_gets_a_warning():
    unknown = reading_of(ORDERS | {"phase": [*"AAAXX"]}, status="phase")
    assert "No value of the column phase is a known status" in unknown.warnings[0]
    assert not reading_of(ORDERS | {"phase": ["paid"] * 5}, status="phase").warnings


def test_a_row_of_totals_is_no_event():
    log = {"user": ["a", "Suma", "Grand Total"], "item": ["Total", "x", "Total"]}
    assert reading_of(log).skipped == {"totals": 1}
