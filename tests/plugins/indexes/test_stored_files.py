"""Every built-in index is a FAISS index, in a version's folder too."""

from functools import cache

import faiss
import numpy as np
import pandas as pd
import pytest

import nearkin
from logs import planted
from methods import Svd
from nearkin import Range
from nearkin.plugin.registry import Registry

LOG = planted(items=1500, events=60)
NAMES = ["exact", "hnsw", "ivfpq", "pq"]


@cache
def trained(index):
    items = pd.DataFrame({"item": list(LOG.items), "price": [int(i[1:]) % 100 for i in LOG.items]})
    return nearkin.train(LOG, Svd(), items=items, index=index, threads=1)


def test_these_are_all_the_built_in_indexes():
    assert sorted(index.name for index in Registry().indexes) == NAMES


@pytest.mark.parametrize("index", [None, *NAMES])
def test_faiss_opens_the_stored_file(index, tmp_path):
    nearkin.save(trained(index), tmp_path)
    sizes = [faiss.read_index(str(file)).ntotal for file in tmp_path.rglob("*.faiss")]
    assert set(sizes) == {len(LOG.items), len(LOG.users)}  # the users' index is for lookalikes


@pytest.mark.parametrize("index", NAMES)
@pytest.mark.parametrize("lowest", [1, 10, 60, 98])
def test_a_stored_index_honours_a_broad_or_a_narrow_filter(index, lowest, tmp_path):
    nearkin.save(trained(index), tmp_path)
    model = nearkin.load(tmp_path)
    recalls = []
    for user in "u0", "u1", "u2", "u3":
        found = model.recommend(user, filter=Range("price", lowest)).items
        assert len(found) == 10
        assert all(int(item[1:]) % 100 >= lowest for item in found)
        best = trained("exact").recommend(user, filter=Range("price", lowest)).items
        recalls.append(np.isin(found, best).mean())
    assert np.mean(recalls) >= 0.9


@pytest.mark.parametrize("index", NAMES)
@pytest.mark.parametrize("share", [0.99, 0.3])
def test_the_search_itself_gives_only_allowed_rows(index, share):
    model = trained(index).trained
    allowed = np.random.default_rng(0).random(len(LOG.items)) < share
    query = model.index.index_queries(model.score.match, model.queries(np.array([0])))
    rows = model.index.searcher.search_among(query, 50, allowed)
    assert len(set(rows.tolist())) == 50
    assert allowed[rows].all()
