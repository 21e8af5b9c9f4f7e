"""Tables of items as shops export them."""

import csv
import io
import json

import numpy as np
import pyarrow as pa
import pytest
from openpyxl import Workbook

from exports import REGISTRY, items_in, reading_of
from nearkin import InputError, ReadOptions
from nearkin.data.updates import ItemChange
from nearkin.reading.coverage import check_coverage
from nearkin.reading.load import load_items


def catalog_of(data, ids=None, column="item", **options):
    """Beside a log with these ids."""
    log = reading_of({"user": ["u"] * len(ids), column: list(ids)}, item=column) if ids else None
    return load_items(data, ReadOptions(**options), REGISTRY, log)


def described(catalog):
    return dict(zip(catalog.items, catalog.attributes.to_pylist(), strict=True))


def one_column(name, cells, **options):
    data = {"id": [f"i{n}" for n in range(len(cells))], name: cells}
    return catalog_of(data, items_title="none", **options)


def column_of(name, *cells):
    return one_column(name, cells).attributes[name].to_pylist()


def as_csv(*rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize(
    "cell",
    [
        "oak, dark ash",
        "oak,dark ash",
        "oak; dark ash;",
        "oak | dark ash",
        "oak\r\ndark ash",
        '["oak", "dark ash"]',
        "['oak' 'dark ash']",
        "[oak, dark ash]",
        '{oak,"dark ash"}',
        "('oak', 'dark ash')",
        'c("oak", "dark ash")',
    ],
)
def test_a_list_is_read_in_its_usual_spellings(cell):
    lone = cell.replace("oak", "elm").replace("dark ash", "oak")
    assert column_of("wood", cell, lone, "") == [["oak", "dark ash"], ["elm", "oak"], None]


def test_one_list_among_single_values_is_enough():
    cells = [f"aisle {n}" for n in range(9)]
    assert column_of("place", *cells, "door|till")[-2:] == [["aisle 8"], ["door", "till"]]


@pytest.mark.parametrize(
    ("name", "cells"), [("diet", ["raw, vegan", "halal"]), ("Actors", ["Ann Lee, Bo Yu", "Cy Orr"])]
)
def test_keywords_and_plural_names_show_a_list_whose_entries_never_recur(name, cells):
    assert column_of(name, *cells) == [cell.split(", ") for cell in cells]


def test_entries_keep_their_escaped_signs():
    assert column_of("Categories", r"Pots\, pans, Sale") == [["Pots, pans", "Sale"]]
    assert column_of("x", json.dumps(['7" é', "a, b"])) == [['7" é', "a, b"]]
    assert column_of("sizes", "38,40", "42") == [["38", "40"], ["42"]]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("author", ["Woolf, Virginia", "Achebe, Chinua", "Homer"]),
        ("maker", ["Brill, Inc.", "Brill", "Tarn, Inc."]),
        ("origin", ["Lyon, France", "Nice, France", "Turin, Italy"]),
        ("blurb", ["Soft, warm and light. Wash it cold.", "Warm, but not for the rain."]),
        ("SEO Title", ["Teapot | Brill", "Cup | Brill"]),
        ("details", ["<p>Tea &amp; cake</p>\n<p>Hot</p>", "<p>Jam &amp; bread</p>"]),
        ("size", ["1,5 l", "0,75 l"]),
        ("extra", ['{"a": 1, "b": 2}', '{"b": 2, "a": 1}']),
        ("version", ["1.2.10", "2.10.11"]),
        ("zip", ["01067", "80331"]),
        ("phone", ["+4930123456", "+4989123456"]),
    ],
)
def test_other_text_stays_as_it_is(name, cells):
    assert column_of(name, *cells) == cells


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["3.499", "19,95", "7"], [3499, 19.95, 7]),
        (["3,499", "19.95"], [3499, 19.95]),
        (["3.499,10", "3 499,20", "3\u202f499"], [3499.1, 3499.2, 3499]),
        (["3'499.10", "1,23,499.00"], [3499.1, 123499]),
        (["3.499 kr.", "49,- kr", "Rs. 1,299", "-$5"], [3499, 49, 1299, -5]),
        (["900:-", "1 025:-"], [900, 1025]),
        (["Rs. 500/-", "Rs. 1,11,500/-", "₹ 75 /-", "KSh 1,200/="], [500, 111500, 75, 1200]),
        (["1.299,-", "900,-"], [1299, 900]),
        (["1.125", "0.5", "-"], [1.125, 0.5, np.nan]),
        (["2.500", "1,5", "2", "3", "4", "on request"], [2500, 1.5, 2, 3, 4, np.nan]),
        (["Y", "N"], [1, 0]),
        (["WAHR", "FALSCH"], [1, 0]),
    ],
)
def test_numbers_and_truths_are_read_as_their_column_writes_them(cells, numbers):
    np.testing.assert_array_equal(one_column("value", cells).quantities["value"], numbers)


def test_a_letter_among_others_is_no_truth():
    assert one_column("fit", [*"FFFFFFFFFM"]).quantities == {}


def test_a_doubtful_mark_is_settled_by_another_column_or_named_in_a_warning(saved):
    settled = catalog_of(saved("id\tgrams\tlength\na\t1.250\t2,5\nb\t800\t3\n"))
    assert (described(settled)["a"]["grams"], settled.warnings) == (1250, ())
    path = saved("id;grams\na;1.250\nb;800\n")
    assert "1.250 is read as 1250. If that is wrong, give --items-decimal ." in str(
        catalog_of(path).warnings
    )
    assert items_in(path, items_decimal=".")["a"] == {"grams": 1.25}


@pytest.mark.parametrize(
    "cell",
    [
        *("2023/11/28", "28.11.2023", "11/28/2023", "28/11/23", "28-Nov-2023", "Nov 28, 2023"),
        *("28. November 2023", "28 de noviembre de 2023", "2023年11月28日", "45258", "20231128"),
    ],
)
def test_dates_are_read_as_the_log_reads_them(cell):
    assert column_of("Release date", cell, "") == ["2023-11-28", None]


def test_dates_that_could_have_the_month_first_are_not_guessed_at():
    catalog = one_column("since", ["01/02/2024", "03/04/2024"])
    assert catalog.quantities == {}
    assert "day or the month first" in catalog.warnings[0]


def test_values_that_differ_only_in_case_are_named():
    assert "Vegan and vegan" in one_column("tags", ["Vegan, raw", "vegan"]).warnings[0]


@pytest.mark.parametrize(
    ("header", "column", "key"),
    [
        ("album_id,id,title", "song", "id"),
        ("product_id,sku,title", "item", "sku"),
        ("Marke,Kennung,Bezeichnung", "item", "Kennung"),
        ("book_id,work_id,title", "work_id", "work_id"),
    ],
)
def test_the_key_is_the_column_that_meets_the_log(saved, header, column, key):
    path = saved(f"{header}\n1,3,Dawn\n1,2,Noon\n2,1,Dusk\n3,4,Night\n")
    catalog = catalog_of(path, "123", column)
    assert (catalog.columns["id"], catalog.title("1")) == (key, "Dusk")


def test_a_log_of_names_meets_the_titles():
    catalog = catalog_of({"id": [1, 2], "name": ["Jam", "Tea"]}, ["Tea", "Jam"])
    assert described(catalog)["Tea"] == {"title": "Tea", "id": 2}


@pytest.mark.parametrize("in_table", ["731", "#00731", "00731.0"])
def test_ids_that_differ_only_in_form_are_named(in_table):
    log = reading_of({"user": [*"uuu"], "item": ["00731", "a", "b"]}).interactions
    assert f"{in_table} for 00731" in check_coverage(log, catalog_of({"id": [in_table, "a", "b"]}))


def test_rows_that_repeat_an_id_are_merged():
    catalog = catalog_of(
        {
            "id": [*"aaab"],
            "title": ["", "Jam", "Confiture", "Tea"],
            "aisle": ["sweet", "breakfast", "sweet", "drinks"],
            "price": ["3", "", "4", "5"],
            "since": ["2024-01-01", "2024-02-02", "", ""],
        }
    )
    assert described(catalog) == {
        "a": {"title": "Jam", "aisle": ["sweet", "breakfast"], "price": 3, "since": "2024-01-01"},
        "b": {"title": "Tea", "aisle": ["drinks"], "price": 5, "since": None},
    }
    assert "2 rows of the items table repeat an id" in catalog.warnings[0]
    assert "title (1), price (1), since (1)" in catalog.warnings[1]


SHOPIFY = as_csv(
    [
        "Handle",
        "Title",
        "Tags",
        "Option1 Value",
        "Variant SKU",
        "Variant Compare At Price",
        "Image",
    ],
    ["tee", "Plain tee", "basics, men", "S", "T-S", "30.00", "front.jpg"],
    ["tee", "", "", "M", "T-M", "", ""],
    ["tee", "", "", "", "", "", "back.jpg"],
    ["hat", "Sun hat", "", "One size", "H-1", "", ""],
)


def test_a_shopify_variant_has_its_products_fields_and_not_its_siblings(saved):
    catalog = catalog_of(saved(SHOPIFY), ["T-M", "H-1"])
    variant = described(catalog)["T-M"]
    assert (variant["title"], variant["Tags"]) == ("Plain tee", ["basics", "men"])
    assert variant["Variant Compare At Price"] is described(catalog)["H-1"]["Tags"] is None
    assert "Row 3, for one, has nothing in the column Variant SKU" in catalog.warnings[0]


def test_a_shopify_product_has_the_values_of_all_its_rows(saved):
    assert described(catalog_of(saved(SHOPIFY), ["tee"]))["tee"]["Option1 Value"] == ["S", "M"]


@pytest.mark.parametrize("parent", ["id:10", "W-1", "10"])
def test_a_woocommerce_variation_is_filled_from_the_row_that_it_names(saved, parent):
    path = saved(
        f"ID,SKU,Name,Categories,Parent\n11,W-1-R,Red sock,,{parent}\n10,W-1,Sock,Feet,\n"
        "12,W-2,Glove,,\n"
    )
    items = described(catalog_of(path, ["11", "12"]))
    assert [items[n]["Categories"] for n in ("10", "11", "12")] == ["Feet", "Feet", None]
    assert items["11"]["title"] == "Red sock"


def test_any_column_can_tie_variants():
    data = {"id": [1, 2, 3], "family": [3, 3, 1], "title": ["Cot", None, "Bed"]}
    assert items_in(data)["2"]["title"] is None
    assert items_in(data, items_group="family")["2"]["title"] == "Cot"


@pytest.mark.parametrize("footer", ["Grand Total,,9", "Summe:,,9", ",Total,9", "TOTAL,2 items,9"])
def test_a_row_of_totals_is_no_item(saved, footer):
    catalog = catalog_of(saved(f"sku,name,stock\nx,Total,4\nsum,Abacus,5\n{footer}\n"))
    assert list(catalog.items) == ["sum", "x"]
    assert "Row 3" in catalog.warnings[0]


def test_a_last_row_that_adds_up_the_others_is_no_item(saved):
    assert list(items_in(saved("id,title,stock\n1,A,4\n2,B,5\n3,C,6\nYhteensä,,15\n"))) == [*"123"]


def test_json_may_have_each_item_under_its_id(saved):
    path = saved('{"k1": {"name": "Jam", "groups": [{"id": 1}, {"id": 2}]}, "k2": {"name": "Tea"}}')
    assert items_in(path)["k1"] == {"title": "Jam", "groups.id": ["1", "2"]}


def test_an_accent_is_read_as_it_is_typed():
    assert column_of("brand", "Cre\u0300me", "Crème") == ["Crème", "Crème"]


FEED = """<?xml version="1.0" encoding="{encoding}"?>{doctype}
<feed xmlns="http://www.w3.org/2005/Atom" xmlns:g="http://base.google.com/ns/1.0"><title>Shop</title>
<entry><id>tag:1</id><g:id>k1</g:id><title><![CDATA[Thé & cake]]></title>
<g:product_type>Food</g:product_type><g:product_type>Gifts</g:product_type>
<g:shipping><g:price>4.95 EUR</g:price></g:shipping></entry>
<entry><g:id>k2</g:id><title>{title}</title></entry></feed>"""


@pytest.mark.parametrize(("encoding", "named"), [("ISO-8859-1", None), ("UTF-16", "utf-16")])
def test_a_merchant_feed_is_read(saved, encoding, named):
    path = saved(FEED.format(encoding=encoding, doctype="", title="Jam").encode(encoding))
    assert items_in(path, items_encoding=named) == {
        "k1": {
            "title": "Thé & cake",
            "product_type": ["Food", "Gifts"],
            "shipping.price": "4.95 EUR",
        },
        "k2": {"title": "Jam", "product_type": None, "shipping.price": None},
    }


def test_a_feeds_entities_are_neither_expanded_nor_fetched(saved):
    for entity in '"Jam"', f'SYSTEM "{saved("Jam", "note.txt").as_uri()}"':
        doctype = f"<!DOCTYPE feed [<!ENTITY name {entity}>]>"
        with pytest.raises(InputError, match="declares XML entities"):
            items_in(saved(FEED.format(encoding="UTF-8", doctype=doctype, title="&name;")))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<rss><item><id>a & b</id></item></rss>", "not valid XML"),
        ("id,title\n", "has no items"),
        ("<?xml version='1.0'?><notes/>", "no feed"),
        ("Kennung,Sorte\nabc,Tee\ndef,Saft\n", "name the column of ids with --items-id"),
    ],
)
def test_a_refusal_gives_advice_for_a_table_of_items(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        items_in(saved(text))


def test_shopifys_json_gives_products_or_variants_as_the_log_has_them(saved):
    variants = [{"id": 70 + n, "sku": f"P-{n}", "price": f"{n}.50"} for n in (1, 2)]
    products = [
        {"id": 7, "title": "Pan", "tags": "iron, sale", "variants": variants},
        {"id": 8, "title": "Lid", "tags": "", "variants": [{"id": 81, "sku": "L", "price": "3"}]},
    ]
    products[0]["options"] = [{"values": ["S", "M"]}, {"values": ["red"]}]
    path = saved(json.dumps({"products": products}, indent=1))
    pan = described(catalog_of(path, "78"))["7"]
    assert (pan["variants.sku"], pan["variants.price"]) == (["P-1", "P-2"], 1.5)
    assert pan["options.values"] == ["S", "M", "red"]
    for variant in "72", "P-2":
        own = described(catalog_of(path, [variant]))[variant]
        assert (own["title"], own["tags"], own["variants.price"]) == ("Pan", ["iron", "sale"], 2.5)
    assert list(items_in(path, items_id="products.id")) == ["7", "8"]


def test_a_workbooks_sheet_of_orders_is_not_its_table_of_items(tmp_path):
    book = Workbook()
    for name, rows in {"Sold": ["user item", "u a"], "Range": ["item title", "a Jam"]}.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row.split())
    book.save(tmp_path / "shop.xlsx")
    assert items_in(tmp_path / "shop.xlsx") == {"a": {"title": "Jam"}}


def test_a_long_whole_number_keeps_its_digits():
    assert items_in(pa.table({"id": ["a"], "ref": [2**60 + 1]}))["a"] == {"ref": str(2**60 + 1)}


def test_an_upsert_is_read_as_the_table_is():
    catalog = catalog_of({"id": ["a"], "tags": ["x, y"], "aisles": ["Pots, pans|Sale"], "cm": [3]})
    change = ItemChange("a", {"tags": "adult, x", "aisles": "Cups, mugs", "cm": "1.200,5"})
    read = {"tags": ("adult", "x"), "aisles": ("Cups, mugs",), "cm": 1200.5}
    assert catalog.as_read(change).attributes == read


@pytest.mark.parametrize("years", [1, 9])
@pytest.mark.parametrize("day", ["2001-03-14", "14.03.2001"])
def test_a_year_or_a_month_among_dates_is_its_first_day(day, years):
    days = column_of("out", day, "1999-07", *["1987"] * years)
    assert days == ["2001-03-14", "1999-07-01", *["1987-01-01"] * years]


def test_years_alone_are_numbers():
    assert column_of("released", "1987", "2001") == [1987, 2001]


@pytest.mark.parametrize(
    "name", ["title.rendered", "item_data.name", "translations.DEFAULT.name", "Nombre del artículo"]
)
def test_the_title_is_the_items_own_name_and_not_its_brands(name):
    assert catalog_of({"id": ["a"], "brand.name": ["Acme"], name: ["Mug"]}).title("a") == "Mug"


def test_without_titles_a_warning_names_the_likeliest_column():
    data = {
        "id": [*"abcde"],
        "page": [f"https://shop.example/{letter}" for letter in "abcde"],
        "shelf": ["tea"] * 5,
        "the ware": ["Red mug", "Blue mug", "Kettle", "Tea pot", "Tray"],
    }
    [warning] = catalog_of(data).warnings
    assert "--items-title 'the ware'" in warning
    assert not catalog_of(data, items_title="none").warnings


def test_a_warning_says_when_most_of_the_logs_items_have_no_title():
    data = {"id": ["mug", "mug-s", "mug-l"], "title": ["Mug", "", ""]}
    [warning] = catalog_of(data, ["mug", "mug-s", "mug-l"]).warnings
    assert "2 of the log's 3 items" in warning
    assert not catalog_of(data, ["mug"]).warnings
    assert not catalog_of(data | {"parent": ["", "mug", "mug"]}, ["mug-s", "mug-l"]).warnings


@pytest.mark.parametrize("name", ["タグ", "特徴"])
def test_the_ideographic_comma_parts_a_list(name):
    assert column_of(name, "赤、青", "青、白", "白") == [["赤", "青"], ["青", "白"], ["白"]]


def test_the_ideographic_comma_does_not_part_a_sentence():
    sentences = ["軽くて、丈夫です", "毎日使える、白い皿です"]
    assert column_of("紹介", *sentences) == sentences
