"""The kit fails a wrong plugin, and says what is wrong."""

import inspect
from dataclasses import dataclass, replace
from unittest import SkipTest

import numpy as np
import pytest
from sklearn.feature_extraction.text import HashingVectorizer

from nearkin import Embedder, Embedding, InputError, Transform, option, train
from nearkin.testing import EmbedderTests, IndexTests, TransformTests, planted
from nearkin_plugins.indexes.exact import Exact


@dataclass(frozen=True)
class Flawed(Embedder):
    name = "flawed"
    dim: int = option(8, "Length of each vector.")
    flaw: str = option("none", "What it does wrong.")

    def fit(self, graph, run):
        dim = 8 if self.flaw == "ignores dim" else self.dim
        if self.flaw == "changes the graph":
            graph.matrix.data *= 2
        dense = graph.matrix.toarray()
        if self.flaw == "divides by a degree":
            with np.errstate(invalid="ignore"):
                queries = dense / dense.sum(axis=1, keepdims=True)
        else:
            queries = dense
        found = np.linalg.svd(dense, full_matrices=False)[2][:dim].T
        keys = np.pad(found, ((0, 0), (0, dim - found.shape[1])))
        if self.flaw == "crashes on one user":
            keys[0] += 0 * dense[1, 0]
        noise = np.random.default_rng(None if self.flaw == "unseeded" else run.rng).random(
            keys.shape
        )
        wrong_keys = {"NaN": keys * np.nan, "transposed": keys.T, "backwards": -keys}
        return Embedding(queries @ keys, wrong_keys.get(self.flaw, keys + noise / 100))


def failures(kit, folder, **plugin):
    tests, found = type("Tests", (kit,), plugin)(), []
    for name, test in inspect.getmembers(tests, inspect.ismethod):
        (folder / name).mkdir()
        try:
            if name.startswith("test_"):
                test(*[folder / name] * len(inspect.signature(test).parameters))
        except AssertionError as failure:
            found.append(str(failure))
        except SkipTest:
            pass
    return found


def test_a_sound_method_passes(tmp_path):
    assert failures(EmbedderTests, tmp_path, method=Flawed()) == []


@pytest.mark.parametrize(
    ("flaw", "words"),
    [
        ("NaN", "keys with NaN"),
        ("transposed", "keys of shape (8, 40), where (40, 8)"),
        ("unseeded", "from run.rng"),
        ("ignores dim", "With dim=4, flawed gave vectors of length 8"),
        ("changes the graph", "changed graph.matrix"),
        ("divides by a degree", "a user and an item without a pair"),
        ("crashes on one user", "On a graph with one pair: IndexError"),
        ("backwards", "does not beat popularity"),
    ],
)
def test_a_wrong_method_fails_with_what_is_wrong(tmp_path, flaw, words):
    assert words in " ".join(failures(EmbedderTests, tmp_path, method=Flawed(flaw=flaw)))


def test_a_transform_that_serving_could_not_repeat_fails(tmp_path):
    class Doubling(Transform):
        name = "doubling"

        def apply(self, log):
            return replace(log, weight=2 * log.weight)

    [failure] = failures(TransformTests, tmp_path, transform=Doubling())
    assert "Interactions.rescaled" in failure


def test_an_index_by_cosine_fails(tmp_path):
    class Cosine(Exact):
        def build(self, vectors, run):
            return super().build(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), run)

    [failure] = failures(IndexTests, tmp_path, index=Cosine())
    assert "of the top 10 by inner product" in failure


@pytest.mark.parametrize("trait", ["uses_order", "uses_text"])
def test_a_method_is_held_to_what_it_says_it_uses(tmp_path, trait):
    [failure] = failures(EmbedderTests, tmp_path, method=type("Vain", (Flawed,), {trait: True})())
    assert f"declares `{trait}`" in failure


def test_a_method_that_reads_the_titles_passes_and_asks_for_them(tmp_path):
    class Titled(Embedder):
        name = "titled"
        uses_text = True

        def fit(self, graph, run):
            titles = map(graph.catalog.title, graph.items)
            keys = HashingVectorizer(n_features=64).transform(titles).toarray()
            return Embedding(graph.matrix @ keys, keys)

    assert failures(EmbedderTests, tmp_path, method=Titled()) == []
    with pytest.raises(InputError, match="--items"):
        train(planted(), Titled())
