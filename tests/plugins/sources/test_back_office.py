"""Exports of accounts, stock systems and analytics."""

from datetime import UTC, datetime

import pytest

from exports import REGISTRY, items_in, reading_of
from nearkin import ReadOptions
from nearkin.data.updates import ItemChange
from nearkin.reading.items_summary import summarise_items
from nearkin.reading.load import load_items


def catalog_of(data):
    return load_items(data, ReadOptions(), REGISTRY, None)


def one_column(name, *cells):
    return catalog_of({"id": [f"i{n}" for n in range(len(cells))], name: list(cells)})


@pytest.mark.parametrize(
    "cells",
    [
        ["($1,200.50)", "$45.10", "$ -"],
        ["$ (1,200.50)", "$ 45.10", "$-"],
        ["(1.200,50 €)", "45,10 €", "- €"],
        ["(1 200,50) €", "45,10 €", "€ –"],
        ["(1,200.50)", "45.10", "0.00"],
        ["1.200,50-", "45,10", "0,00"],
        ["€ 1.200,50-", "€ 45,10", "€ -"],
    ],
)
def test_debts_and_zeros_are_read_as_accounts_write_them(cells):
    assert one_column("balance", *cells).quantities["balance"].tolist() == [-1200.5, 45.1, 0]


@pytest.mark.parametrize("cells", [["(12)", "(1,200)"], ["1990-", "2001-"]])
def test_a_count_in_brackets_or_an_open_span_is_no_debt(cells):
    assert not one_column("remark", *cells).quantities


@pytest.mark.parametrize("cell", ['"a, b","c"', "'a, b', 'c'", '"a, b"; "c"', '"a, b"|"c"'])
def test_the_entries_of_a_list_lose_their_quotes(cell):
    catalog = one_column("tags", cell, '"c"', '12" disc', "'90s")
    assert catalog.attributes["tags"].to_pylist() == [["a, b", "c"], ["c"], ['12" disc'], ["'90s"]]


def test_an_upserted_list_loses_its_quotes():
    change = one_column("tags", "a,b", "c").as_read(ItemChange("x", {"tags": '"a","c"'}))
    assert change.attributes == {"tags": ("a", "c")}


def test_a_variant_named_by_its_options_inherits_from_the_product_above(saved):
    items = items_in(
        saved(
            "Item Type,Product ID,Product Name,SKU,Brand\nProduct,1,Coat,C,Arc\n"
            "  SKU,7,[S]Size=M,CM,\n  SKU,8,Coat L,CL,\nProduct,2,Hat,H,Fjell\nProduct,3,Cap,P,\n"
        ),
        items_id="SKU",
    )
    assert [items[sku]["Brand"] for sku in ("CM", "CL", "P")] == ["Arc", "Arc", None]
    assert [items[sku]["title"] for sku in ("CM", "CL")] == ["Coat - Size=M", "Coat L"]


def test_a_variant_whose_product_is_missing_inherits_from_no_other(saved):
    table = "Type,SKU,Name,Parent,Brand\nsimple,H,Hat,,Arc\nvariation,CM,Coat M,C,\n"
    assert items_in(saved(table))["CM"]["Brand"] is None


@pytest.mark.parametrize("name", ["product_tag_ids/name", "Product Tags", "_category"])
def test_a_row_of_further_entries_belongs_to_the_item_above(saved, name):
    table = f"sku,name,{name},price\na,Hamper,Gift,5\n,,Alcohol,\n,,Vegan,\nb,Box,Gift,6\n,,,11\n"
    catalog = catalog_of(saved(table))
    assert catalog.attributes[name].to_pylist() == [["Gift", "Alcohol", "Vegan"], ["Gift"]]
    assert "2 rows" in catalog.warnings[-1]


def test_a_heading_is_no_entry_of_the_item_above(saved):
    table = "sku,name,categories\n,,Lamps\na,Lamp,Oak\n,,Vases\nb,Vase,Clay\n"
    assert items_in(saved(table))["a"]["categories"] == "Oak"


@pytest.mark.parametrize(
    ("in_table", "in_log"), [(["40", "41"], ["0040", "0041"]), (["ab-1", "ab-2"], ["AB1", "AB2"])]
)
def test_the_key_is_found_by_ids_in_another_form(in_table, in_log):
    log = reading_of({"user": ["u", "u"], "item": in_log})
    table = {"name": ["Rug", "Mat"], "Stok Kodu": in_table}
    catalog = load_items(table, ReadOptions(), REGISTRY, log)
    warnings = " ".join(summarise_items(catalog, log.interactions).warnings)
    assert f"such as {in_table[0]} for {in_log[0]}" in warnings


@pytest.mark.parametrize(("last", "kept"), [("GENEL TOPLAM,,₺99", False), ("a9,,₺99", True)])
def test_a_last_row_of_totals_needs_no_known_word_and_no_right_sum(saved, last, kept):
    rows = ["sku,name,price", *(f"a{n},Rug {n},₺5" for n in range(6)), last]
    assert len(items_in(saved("\n".join(rows)))) == 6 + kept


def test_a_date_with_its_hour_is_no_count_of_seconds(saved):
    path = saved("Date + hour (YYYYMMDDHH),user,item\n2025030108,a,x\n2025123123,a,y\n")
    meant = [datetime(2025, 3, 1, 8, tzinfo=UTC), datetime(2025, 12, 31, 23, tzinfo=UTC)]
    assert reading_of(path).interactions.time.tolist() == [time.timestamp() for time in meant]


def test_seconds_of_the_2030s_stay_seconds():
    times = [2025030108, 2025035999]
    log = {"user": [*"aa"], "item": [*"xy"], "time": times}
    assert reading_of(log).interactions.time.tolist() == times
