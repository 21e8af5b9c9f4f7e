"""Exports of shops other than the best known, and in other languages."""

import pytest
from openpyxl import Workbook

from exports import REGISTRY, items_in, reading_of, refusal_of, rows_in
from nearkin import InputError, ReadOptions
from nearkin.data.updates import ItemChange
from nearkin.events.checks import check_kinds
from nearkin.query.conditions import parse_condition
from nearkin.reading.load import load_items, load_users


def catalog_of(data, sold=None, **options):
    log = reading_of({"user": ["u"] * len(sold), "item": sold}) if sold else None
    return load_items(data, ReadOptions(**options), REGISTRY, log)


def one_column(name, *cells):
    return catalog_of({"id": [f"i{n}" for n in range(len(cells))], name: list(cells)})


def column_of(name, *cells):
    return one_column(name, *cells).attributes[name].to_pylist()


@pytest.mark.parametrize(
    "table",
    [
        "Item,Name,SKU,Price\nProduct,Lamp,L,5\nVariant,,L1,\nImage,,,\nVariant,,L2,6\n"
        "Product,Vase,V,7\nVariant,,V1,\n",
        "Product ID [Non Editable],Variant ID [Non Editable],Title,SKU,Price\np1,v0,Lamp,L,5\n"
        ",v1,,L1,\n,v2,,L2,6\np2,v3,Vase,V,7\n,v4,,V1,\n",
        "handleId,fieldType,name,sku,price\nh1,Product,Lamp,L,5\nh2,Product,Vase,V,7\n"
        "h1,Variant,,L1,\nh1,Variant,,L2,6\nh2,Variant,,V1,\n",
    ],
    ids=["BigCommerce", "Squarespace", "Wix"],
)
def test_a_variant_inherits_from_its_product(saved, table):
    catalog = catalog_of(saved(table), ["L1", "L2", "V1"])
    assert [catalog.title(item) for item in ("L1", "L2", "V1")] == ["Lamp", "Lamp", "Vase"]
    [prices] = [numbers for name, numbers in catalog.quantities.items() if "rice" in name]
    assert prices.tolist() == [5, 5, 6, 7, 7]


def test_an_untitled_row_that_is_no_variant_inherits_nothing(saved):
    assert items_in(saved("sku,name,price\na1,Lamp,5\nb2,,6\n"))["b2"]["title"] is None


@pytest.mark.parametrize("separator", [" / ", "/", " · ", "•", "，"])
def test_other_separators_make_lists(separator):
    cells = ["red", f"green{separator}red", f"red{separator}dark blue", "dark blue"]
    assert column_of("Farben", *cells)[1:3] == [["green", "red"], ["red", "dark blue"]]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("categories", ["Home / Kitchen", "Home / Bath", "Garden"]),
        ("department", ["Home / Kitchen", "Home / Bath", "Garden"]),
        ("artists", ["AC/DC", "Queen", "Blur"]),
        ("images", ["https://a.example/b", "https://a.example/c"]),
        ("sizes", ["1/2", "3/4", "5/8"]),
    ],
)
def test_a_slash_in_a_path_or_a_name_makes_no_list(name, cells):
    assert column_of(name, *cells) == cells


def test_entities_are_read_as_their_characters_in_tables_and_upserts():
    table = {
        "id": ["a", "b"],
        "name": ["Lamp &#8211; oak", "Tom &amp; Jerry"],
        "categories": ["Tops &amp; Tees", "Hats &amp; Caps, Sale"],
        "link": ["x?a=1&copy=2", "<p>1 &lt; 2</p>"],
    }
    catalog = catalog_of(table)
    assert catalog.attributes.to_pydict() == {
        "title": ["Lamp – oak", "Tom & Jerry"],
        "categories": [["Tops & Tees"], ["Hats & Caps", "Sale"]],
        "link": table["link"],
    }
    change = catalog.as_read(ItemChange("a", {"categories": "Hats &amp; Caps"}))
    assert change.attributes == {"categories": ("Hats & Caps",)}


def test_a_no_break_space_is_a_space():
    assert column_of("room", "Living\xa0room", "Living&nbsp;room") == ["Living room"] * 2


def test_percentages_are_numbers():
    margins = one_column("margin", "15%", "7,5 %", "12.125%", "-3 %")
    assert margins.quantities["margin"].tolist() == [15, 7.5, 12.125, -3]
    assert not one_column("fabric", "100% cotton", "80% wool").quantities


@pytest.mark.parametrize("truths", [("J", "N"), ("○", "×"), ("Да", "Нет"), ("S", "N")])
def test_truths_of_other_languages_are_known(truths):
    assert one_column("stocked", *truths).quantities["stocked"].tolist() == [1, 0]


def test_among_dates_a_year_is_one_in_upserts_and_conditions():
    catalog = one_column("released", "1990-05-01", "2001-01-02")
    for year in "1995", 1995.0:
        change = catalog.as_read(ItemChange("x", {"released": year}))
        assert change.attributes == {"released": "1995-01-01"}
    meant = parse_condition("released=1990-01-01..1999-12-31", catalog)
    assert parse_condition("released=1990..1999", catalog) == meant
    with pytest.raises(InputError, match="year first"):
        check_kinds([ItemChange("x", {"released": "03/04/1995"})], catalog)


@pytest.mark.parametrize("code", ["'0012", '="0012"'])
def test_a_code_loses_the_mark_that_kept_it_text(code):
    table = {"sku": [code, "b7"], "name": ["Lamp", "Vase"]}
    assert catalog_of(table, ["0012", "b7"]).title("0012") == "Lamp"
    assert catalog_of(table, [code, "b7"]).title(code) == "Lamp"


def test_headings_notes_and_a_second_header_are_no_items(saved):
    rows = ["SKU,Product Name,Price", "item_sku,item_name,standard_price", "Lamps,,"]
    rows += [f"a{n},Lamp {n},{n}" for n in range(6)] + ["a9,,", "Prices as of 2024,,"]
    catalog = catalog_of(saved("\n".join(rows)))
    assert list(catalog.items) == [*(f"a{n}" for n in range(6)), "a9"]
    assert catalog.holds_numbers("Price")
    assert len(catalog.warnings) == 2


@pytest.mark.parametrize("name", ["Name (en)", "name-en_US", "DE_Title_Short", "Produktnamn"])
def test_a_title_may_name_its_language(name):
    assert one_column(name, "Lamp").title("i0") == "Lamp"


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    book = Workbook()
    rows = [[], ["shelf", "sku", "name"], ["Lamps", "a", "A"], [None, "b", "B"], [None, "c", "C"]]
    for row in rows:
        book.active.append([None, *row])
    book.active.merge_cells("B3:B4")
    book.save(tmp_path / "items.xlsx")
    shelves = [item["shelf"] for item in items_in(tmp_path / "items.xlsx").values()]
    assert shelves == ["Lamps", "Lamps", None]


def test_a_decimal_comma_before_a_unit_makes_no_list():
    assert column_of("Bewertung", "4,5/5", "5/5", "3,5/5") == ["4,5/5", "5/5", "3,5/5"]


def test_a_price_with_three_decimals_gets_a_warning():
    table = {"id": [*"ab"], "price": ["1.299", "15"], "kg": ["0.5", "1.25"]}
    assert "1.299 is read as 1.299" in catalog_of(table).warnings[0]


def test_each_table_finds_its_sheet(tmp_path):
    book = Workbook()
    book.remove(book.active)
    for name, rows in {
        "Orders": [["customer_id", "product_id"], ["c1", "p1"]],
        "Products": [["product_id", "name"], ["p1", "Lamp"]],
        "Customers": [["customer_id", "name"], ["c1", "Ann"]],
    }.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "shop.xlsx")
    log = reading_of(tmp_path / "shop.xlsx")
    assert items_in(tmp_path / "shop.xlsx") == {"p1": {"title": "Lamp"}}
    users = load_users(tmp_path / "shop.xlsx", ReadOptions(), REGISTRY, log)
    assert users.attributes.to_pylist() == [{"name": "Ann"}]


@pytest.mark.parametrize(
    "header",
    [
        "Bestellnummer,Kundennummer,Artikelnummer,Menge",
        "Ordernummer,Klantnummer,Artikelnummer,Aantal",
        "ID commande,ID client,Référence produit,Quantité",
        "Pedido,Cliente,Produto,Quantidade",
        "注文番号,会員ID,商品コード,数量",
        "Order ID,Buyer,Listing ID,Quantity",
    ],
)
def test_a_logs_columns_are_known_in_other_languages(saved, header):
    columns = reading_of(saved(f"{header}\n1,c1,p1,2\n1,c1,p2,1\n")).columns
    assert [columns[role] for role in ("basket", "user", "item", "weight")] == header.split(",")


def test_a_mostly_blank_column_of_skus_is_not_the_item(saved):
    assert rows_in(saved("Buyer,Listing ID,SKU\nann,17,\nbob,18,\ncy,19,s\n"))[0][1] == "17"


def test_two_columns_of_orders_do_not_hide_that_the_user_is_missing(saved):
    refusal = refusal_of(saved("Order ID,Transaction ID,Who,SKU\n1,2,ann,a\n"))
    assert "no user column" in refusal


def test_a_stop_after_a_type_makes_no_other_type():
    log = {"user": [*"aaa"], "item": [*"xyz"], "event": ["view", "View.", "v1."]}
    assert reading_of(log).interactions.type.to_pylist() == ["view", "view", "v1."]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_the_advice_for_a_wide_encoding_works(saved, encoding):
    path = saved("user,item\nann,mug\n".encode(encoding))
    assert f"Give --encoding {encoding}." in refusal_of(path)
    assert rows_in(path, encoding=encoding) == [("ann", "mug", 1)]


def test_the_advice_for_other_encodings_has_japanese(saved):
    assert "cp932" in refusal_of(saved("user,item\nann,抹茶\n".encode("cp932")))


@pytest.mark.parametrize("above", [1, 5000])
def test_a_nul_byte_is_named_with_its_line(saved, above):
    refusal = refusal_of(saved("user,item\n" + "ann,mug\n" * above + "bob,m\0ug\n"))
    assert f"Line {above + 2:,}" in refusal
    assert "NUL" in refusal
    assert "encoding" not in refusal
