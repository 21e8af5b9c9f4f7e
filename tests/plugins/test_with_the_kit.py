"""Every built-in plugin, and every example, under the kit that others' plugins get."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from nearkin.plugin.registry import Registry
from nearkin.testing import EmbedderTests, IndexTests, SourceTests, TransformTests
from nearkin.training.recipe import PluginChoice, Recipe

EXAMPLES = Path(__file__).parents[2] / "examples"
FILES = "nearkin-svd/nearkin_svd.py", "baskets_source.py", "bots_transform.py"
REGISTRY = Registry(EXAMPLES / name for name in FILES)
WALKS = {"dim": 16, "walks": 5, "length": 30, "window": 3}
QUICK = {
    "auto": {"dim": 8},
    "bigi": {"dim": 8, "epochs": 3, "temperature": 0.3},
    "deepwalk": WALKS,
    "grarep": {"dim": 16, "steps": 2},
    "lightgcn": {"dim": 8, "epochs": 3, "temperature": 0.3},
    "node2vec": WALKS | {"q": 2},
    "sasrec": {"dim": 16, "layers": 1, "epochs": 6},
    "sdne": {"dim": 16, "hidden": 32, "epochs": 20, "rate": 0.02},
    "struc2vec": WALKS,
}


class TestMethods(EmbedderTests):
    @pytest.fixture(autouse=True, params=sorted(REGISTRY.embedders.offers))
    def _each(self, request):
        self.method = Recipe(PluginChoice(request.param, QUICK.get(request.param, {}))).embedder(
            REGISTRY
        )


class TestTransforms(TransformTests):
    @pytest.fixture(autouse=True, params=sorted(REGISTRY.transforms.offers))
    def _each(self, request):
        self.transform = REGISTRY.transforms[request.param]()


class TestIndexes(IndexTests):
    @pytest.fixture(autouse=True, params=[*sorted(REGISTRY.indexes.offers), "halves"])
    def _each(self, request, monkeypatch):
        monkeypatch.syspath_prepend(EXAMPLES)
        from halves_index import Halves

        self.index = REGISTRY.indexes.offers.get(request.param, Halves)()


class TestFiles(SourceTests):
    source = REGISTRY.sources["files"]()

    def write(self, pairs, folder):
        (folder / "log.csv").write_text("\n".join(map(",".join, [("user", "item"), *pairs])))
        return folder / "log.csv"


class TestDatabases(SourceTests):
    source = REGISTRY.sources["sql"]()

    def write(self, pairs, folder):
        with closing(sqlite3.connect(folder / "shop.db")) as database, database:
            database.execute("CREATE TABLE orders (user TEXT, item TEXT)")
            database.executemany("INSERT INTO orders VALUES (?, ?)", pairs)
        return f"sqlite:///{folder}/shop.db"


class TestFrames(SourceTests):
    source = REGISTRY.sources["frames"]()

    def write(self, pairs, folder):
        return {"user": [user for user, _ in pairs], "item": [item for _, item in pairs]}


class TestGraphs(SourceTests):
    source = REGISTRY.sources["networkx"]()

    def write(self, pairs, folder):
        import networkx

        return networkx.MultiDiGraph(pairs)


class TestBaskets(SourceTests):
    source = REGISTRY.sources["baskets"]()

    def write(self, pairs, folder):
        (folder / "baskets").write_text("\n".join(map(": ".join, pairs)))
        return f"baskets:{folder}/baskets"
