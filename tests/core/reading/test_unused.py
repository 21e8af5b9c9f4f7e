"""Warnings that name an unused column which suits a role."""

import pickle

import pytest

import nearkin
from exports import REGISTRY, reading_of
from nearkin import InputError, ReadOptions
from nearkin.reading.items_summary import summarise_items
from nearkin.reading.load import load_items
from nearkin.reading.summary import summarise

ORDERS = {
    "Email": ["a@x.example", "a@x.example", "b@x.example"],
    "Lineitem name": ["Mug - L", "Blue cap", "Red pen"],
    "Lineitem sku": ["MUG-L", "C-1", "P-1"],
}
PRODUCTS = {"id": ["MUG-L", "C-1", "P-1"], "title": ["Mug", "Cap", "Pen"]}


def warnings_of(data, **options):
    return " ".join(summarise(reading_of(data, **options)).warnings)


def table_warnings(log, table, **options):
    reading = reading_of(log, **options)
    catalog = load_items(table, ReadOptions(**options), REGISTRY, reading)
    as_ranks_get_it = pickle.loads(pickle.dumps(catalog))
    return " ".join(summarise_items(as_ranks_get_it, reading.interactions).warnings)


@pytest.mark.parametrize("partial", [False, True])
def test_the_column_with_the_tables_ids_is_named(partial):
    warnings = table_warnings(ORDERS, PRODUCTS, items_partial=partial)
    assert 'give --item "Lineitem sku".' in warnings
    assert "Export the ids" not in warnings
    assert "--items-partial" not in warnings


def test_the_refusal_to_train_names_that_column():
    with pytest.raises(InputError, match='give --item "Lineitem sku"'):
        nearkin.train(ORDERS, items=PRODUCTS, method="popular")


def test_a_mostly_empty_column_is_not_offered_as_the_item():
    warnings = table_warnings(ORDERS | {"Lineitem sku": ["C-1", "", ""]}, PRODUCTS)
    assert "Check --item and --items-id" in warnings


def test_with_that_column_the_table_meets_the_log():
    assert table_warnings(ORDERS, PRODUCTS, item="Lineitem sku") == ""


@pytest.mark.parametrize(
    ("name", "named"), [("variant_id", True), ("store", False), ("item_price", False)]
)
def test_numbers_count_as_the_tables_ids_only_under_a_fitting_name(name, named):
    log = {"user": [*"aab"], "item": [*"xyz"], name: [1, 2, 3]}
    warnings = table_warnings(log, {"id": [1, 2, 3], "title": ["Mug", "Cap", "Pen"]})
    assert (f"--item {name}" in warnings) == named
    assert ("Check --item and --items-id" in warnings) != named


def test_analytics_get_the_hints_for_the_user_and_the_weight_at_once():
    log = {
        "user_id": ["u1", "u1", *[""] * 8],
        "user_pseudo_id": [f"17.{n // 2}" for n in range(10)],
        "event_name": ["view_item", "purchase"] * 5,
        "item_id": [*"xy"] * 5,
        "quantity": [None, 1] * 5,
    }
    warnings = warnings_of(log)
    assert "80% of the rows were skipped: no user" in warnings
    assert "give --user user_pseudo_id." in warnings
    assert "50% of the remaining rows were skipped: no weight" in warnings
    assert "--weight none" in warnings


@pytest.mark.parametrize(
    ("name", "cells", "named"),
    [
        ("customer_email", ["a@x", "b@x", "c@x", "d@x"], True),
        ("customer_email", ["a@x", "b@x", "NULL", "NULL"], False),
        ("customer_group_id", ["1", "2", "0", "0"], False),
        ("user_agent", ["Firefox", "Safari", "Edge", "Edge"], False),
    ],
)
def test_guests_in_baskets_get_a_hint_if_a_column_has_their_ids(name, cells, named):
    log = {"order_id": [1, 2, 3, 3], "customer_id": ["7", "8", "NULL", "NULL"], "sku": [*"xyxy"]}
    assert (f"give --user {name}." in warnings_of(log | {name: cells})) == named


@pytest.mark.parametrize(
    "written",
    [
        "01.03.2026 09:36",
        "01.03.26",
        "3/14/26 9:30 AM",
        "2026-03-01T09:36:00Z",
        "14. März 2026",
        "March 14th, 2026 at 9:30am",
        "Thu Mar 14 02:30:00 -0700 2024",
        "20260301",
        "1772357760000000",
    ],
)
@pytest.mark.parametrize("stray", ["", "NULL", "Summe"])
def test_times_are_pointed_out_whatever_their_name(written, stray):
    log = {"user": [*"aabbc"], "item": [*"xyxyx"], "Bestellt": [written] * 4 + [stray]}
    assert "give --time Bestellt." in warnings_of(log)


@pytest.mark.parametrize("written", ["", "1.2.10", "10.0.0.1", "37,90", "5000001001", "2 Main St"])
def test_other_values_are_not_taken_for_times(written):
    assert "--time" not in warnings_of({"user": [*"ab"], "item": [*"xy"], "other": [written] * 2})


def test_each_column_of_dates_is_named():
    log = {"user": ["a"], "item": ["x"], "Geboren": ["01.03.1990"], "Bestellt": ["01.03.2026"]}
    assert "Dates are also in Bestellt." in warnings_of(log)


@pytest.mark.parametrize(
    "types",
    [
        ["vista", "carrito", "compra"],
        ["Ansicht", "In den Warenkorb", "Kauf"],
        ["閲覧", "購入", "購入"],
    ],
)
def test_types_in_other_languages_are_found_by_their_values(types):
    log = {"user": [*"aab"], "item": [*"xyx"], "other": types}
    assert reading_of(log).columns["event"] == "other"


@pytest.mark.parametrize("name", ["Acción", "Tipo de evento", "Ereignistyp"])
def test_unknown_types_are_pointed_out_by_their_columns_name(name):
    log = {"user": [*"aab"], "item": [*"xyx"], name: [*"VVC"]}
    assert f"If {name} holds the types of event, name it with --event." in warnings_of(log)
    assert "--event" not in warnings_of(log, event="none")
