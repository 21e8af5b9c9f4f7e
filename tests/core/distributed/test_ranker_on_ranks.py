"""On a log without times, the ranks split it, and fit a ranker, in step with each other."""

from dataclasses import replace

import pyarrow as pa
import pytest

from logs import routes
from nearkin import Catalog
from nearkin.data.sharding import share_of
from nearkin.plugin.registry import Registry
from nearkin.training.recipe import PluginChoice, Recipe
from nearkin.training.train import train_model
from ranks import on_ranks

METHOD = PluginChoice("spectral", {"dim": 8, "sparse_weight": 0.5})


@pytest.mark.parametrize("split", ["last", "random"])
def test_all_ranks_end_with_the_same_plan_and_figures(split):
    log = routes(500, 360, 8)
    log = replace(log, time=None, order=log.time if split == "last" else None)
    titles = [f"line{int(item[1:]) // 6} goods" for item in log.items]
    catalog = Catalog(log.items, pa.table({"title": titles}))

    def work(ranks):
        recipe = Recipe(method=METHOD, ranker=True, ranks=ranks, threads=1)
        return train_model(share_of(log, ranks), recipe, Registry(), catalog=catalog)

    first, second = on_ranks(2, work)
    assert first.manifest.metrics.split == split
    assert first.manifest.metrics.lead == second.manifest.metrics.lead > 0
    assert first.manifest.figures == second.manifest.figures
    if split == "last":
        assert first.manifest.figures["ranker_gain"] > 0
        assert first.trained.plan.ranker.features == second.trained.plan.ranker.features
