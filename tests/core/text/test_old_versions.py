"""Versions that were stored without a search index answer a query all the same."""

import shutil
from pathlib import Path

import pytest

import nearkin

STORES = Path(__file__).parents[2] / "release" / "stores"


@pytest.mark.parametrize(("archive", "name"), [("format-1", "dot"), ("format-2", "ranked")])
def test_an_old_version_finds_a_title_and_an_id(tmp_path, archive, name):
    shutil.unpack_archive(STORES / f"{archive}.zip", tmp_path)
    model = nearkin.load(tmp_path, name)
    items = model.recommender.items
    [item] = model.recommend(k=1).items
    assert model.recommend(query=item).items[0] == item
    title = items.title(item)
    assert items.title(model.recommend(query=title).items[0]) == title != ""
