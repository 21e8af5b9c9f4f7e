"""Items that the table itself says are not on offer."""

from pathlib import Path

import pyarrow as pa
import pytest

import nearkin
from nearkin import Catalog, Vocabulary
from nearkin.reading.statuses import with_statuses

TRAIN = "train", "shop.csv", "--items", "items.csv", "--method", "popular", "--store", "store"
ITEMS = """Handle,Title,Variant SKU,Status
lamp,Lamp,lamp-s,archived
lamp,,lamp-l,
vase,Vase,vase,active
bowl,Bowl,bowl,draft
tray,Tray,tray,active
"""


@pytest.fixture
def shop(run):
    """Most sales were of the archived lamp."""
    Path("shop.csv").write_text("user,item\na,lamp-s\nb,lamp-l\nc,lamp-s\nc,vase\n")
    Path("items.csv").write_text(ITEMS)


def offered():
    return set(nearkin.load("store").recommend(k=10).items)


def test_drafts_and_archived_products_are_not_offered(run, shop):
    run(*TRAIN)
    assert offered() == {"vase", "tray"}
    warnings = nearkin.load("store").manifest.warnings
    assert any("3 of the table's 5 items are not offered" in warning for warning in warnings)


def test_a_flag_offers_them(run, shop):
    run(*TRAIN, "--items-status", "none")
    assert len(offered()) == 5


def test_an_upsert_of_the_status_counts_at_once_and_after_training(run, shop):
    run(*TRAIN)
    run("upsert", "bowl", "lamp-s", "--set", "Status=active", "--store", "store")
    run("upsert", "vase", "--set", "Status=draft", "--store", "store")
    run("upsert", "lamp-l", "--set", "title=Large lamp", "--store", "store")
    assert offered() == {"bowl", "lamp-s", "tray"}
    run(*TRAIN, "--force")
    assert offered() == {"bowl", "lamp-s", "tray"}


@pytest.mark.parametrize(
    ("name", "values", "withdrawn"),
    [
        ("Published", [1.0, 0.0, -1.0], [False, True, True]),
        ("Is Visible", ["TRUE", "FALSE", None], [False, True, False]),
        ("Actif (0/1)", [1.0, 0.0, 1.0], [False, True, False]),
        ("product_online", [1.0, 2.0, 1.0], [False, True, False]),
        ("is_deleted", ["false", "true", "false"], [False, True, False]),
        ("Situação", ["Ativo", "Inativo", "Ativo"], [False, True, False]),
        ("status", [["draft", "publish"], ["draft"], []], [False, True, False]),
        ("status", [1.0, 0.0, 1.0], [False] * 3),
        ("status", ["draft"] * 3, [False] * 3),
        ("published", [1999.0, 0.0, 2005.0], [False] * 3),
        ("in_stock", ["true", "false", "true"], [False] * 3),
        ("tags", ["draft", "lager", "stout"], [False] * 3),
    ],
)
def test_statuses_are_found_by_their_names_and_values(name, values, withdrawn):
    catalog = Catalog(Vocabulary(pa.array([*"abc"])), pa.table({name: values}))
    assert with_statuses(catalog, None).withdrawn.tolist() == withdrawn


def test_any_column_can_be_named():
    catalog = Catalog(Vocabulary(pa.array([*"ab"])), pa.table({"in_stock": ["yes", "no"]}))
    assert with_statuses(catalog, "in_stock").withdrawn.tolist() == [False, True]
    with pytest.raises(nearkin.InputError, match="Did you mean in_stock"):
        with_statuses(catalog, "stock")
