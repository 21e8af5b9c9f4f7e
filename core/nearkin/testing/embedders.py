"""The contract tests that every embedding method must pass. A plugin's tests inherit them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from unittest import SkipTest

import numpy as np

from nearkin import api
from nearkin.arrays import Floats
from nearkin.data.graph import Graph
from nearkin.data.interactions import Interactions
from nearkin.errors import InputError
from nearkin.model import Model
from nearkin.plugin.roles import Embedder
from nearkin.plugin.run import Run
from nearkin.scoring.embedding import Embedding
from nearkin.testing.logs import awkward_graphs, in_order, planted, titles, walks
from nearkin.training.auto import with_dim
from nearkin.training.fitting import fit


class EmbedderTests:
    """Set `method` to an instance. The logs have 300 users and 120 items, or fewer."""

    method: Embedder

    def test_it_returns_finite_arrays_of_the_right_shapes(self) -> None:
        with _failing("On an ordinary graph"):
            _fit(self.method, _graph(self.method))

    def test_it_leaves_the_graph_as_it_was(self) -> None:
        graph = _graph(self.method)
        before = deepcopy(graph.matrix)
        with _failing("On an ordinary graph"):
            _fit(self.method, graph)
        assert not (graph.matrix != before).nnz, (
            f"{self.method.name} changed graph.matrix, which is stored as the users' histories. "
            "Work on a copy."
        )

    def test_one_seed_and_one_thread_give_one_result(self) -> None:
        graph = _graph(self.method)
        with _failing("On an ordinary graph"):
            first, second = (_scores_and_keys(_fit(self.method, graph), graph) for _ in range(2))
        assert np.allclose(first, second, rtol=1e-4, atol=1e-5 * np.abs(first).max()), (
            f"{self.method.name} gave two results for one seed. Draw every random number, and "
            "every library's seed, from run.rng."
        )

    def test_dim_is_the_length_of_its_vectors(self) -> None:
        if "dim" not in self.method.settings():
            raise SkipTest("It has no option dim.")
        graph = _graph(self.method)
        for dim in 4, 7:
            with _failing(f"With dim={dim}"):
                embedding = _fit(with_dim(self.method, dim), graph)
            length = embedding.node_vectors(graph).shape[1]
            assert length == dim, (
                f"With dim={dim}, {self.method.name} gave vectors of length {length}."
            )

    def test_an_awkward_graph_is_embedded_or_refused_with_a_reason(self) -> None:
        short = with_dim(self.method, 2)
        for description, graph in awkward_graphs(
            plain_too=not short.bipartite_only, ordered=short.uses_order
        ):
            with _failing(f"On a graph with {description}", may_refuse=True):
                _fit(short, graph)

    def test_a_stored_model_answers_as_it_did_in_memory(self, tmp_path: Path) -> None:
        with _failing("In training, storing and loading"):
            trained = _trained(self.method, planted(60, 40, events=8))
            api.save(trained, tmp_path)
            loaded = api.load(tmp_path)
        for user, history in ("u0", []), (None, ["i0", "i6"]):
            lists = [model.recommend(user, history=history) for model in (trained, loaded)]
            assert lists[0] == lists[1], (
                f"The stored model of {self.method.name} answers otherwise."
            )

    def test_it_beats_popularity_on_planted_tastes(self) -> None:
        if not self.method.recommends:
            raise SkipTest("It declares that it is not meant to recommend.")
        with _failing("In training"):
            quality = _trained(self.method, planted()).manifest.metrics
        assert quality is not None
        assert quality.lead > 3 * quality.lead_error, (
            f"{self.method.name} does not beat popularity on six plain tastes: its NDCG@20 is "
            f"{quality.model['ndcg@20']:.3f}, against {quality.popularity['ndcg@20']:.3f}. Check "
            "that query · key is high for the pairs of the graph. If it is not meant to "
            "recommend, declare `recommends = False`."
        )

    def test_similar_items_share_a_taste(self) -> None:
        if not self.method.recommends:
            raise SkipTest("It declares that it is not meant to recommend.")
        with _failing("In training"):
            model = _trained(self.method, planted())
        alike = _share_of_own_taste([model.similar(f"i{n}", k=5).items for n in range(120)])
        assert alike > 0.5, (
            f"Only {alike:.0%} of the similar items of {self.method.name} share one of six plain "
            "tastes. They are found by the cosine of the keys, so items with the same users need "
            "keys that point the same way."
        )

    def test_it_learns_what_comes_next(self) -> None:
        if not self.method.uses_order:
            raise SkipTest("It does not declare `uses_order`.")
        with _failing("In training"):
            model = _trained(self.method, walks())
        right = 0
        for first in range(60):
            last = (first + 30) % 60  # so each pair of items comes in both orders
            answer = model.recommend(history=[f"i{first}", f"i{last}"], k=1)
            right += answer.items == [f"i{(last + 1) % 60}"]
        assert right > 40, (
            f"{self.method.name} declares `uses_order`, but after only {right} of 60 histories is "
            "its first item the one that mostly follows the last. Check that its result has an "
            "encoder from nearkin.export_encoder in fold_in, and that it trains long enough."
        )

    def test_it_finds_tastes_that_only_the_titles_show(self) -> None:
        if not self.method.uses_text:
            raise SkipTest("It does not declare `uses_text`.")
        names = [f"u{number % 30}" for number in range(120)], [f"i{n}" for n in range(120)]
        with _failing("In training"):  # no two users share an item
            model = _trained(self.method, Interactions.from_columns(*names))
        lists = [model.recommend(f"u{user}", k=5).items for user in range(30)]
        share = _share_of_own_taste(lists)
        assert share > 0.5, (
            f"{self.method.name} declares `uses_text`, but only {share:.0%} of its items have a "
            "title like those of the user's own. Check that it reads graph.catalog, whose rows are "
            "not those of graph.items."
        )


def _share_of_own_taste(lists: Sequence[Sequence[str]]) -> float:
    """The share of all listed items `iN` whose planted taste, N % 6, is that of their list."""
    matches = [
        int(item[1:]) % 6 == number % 6 for number, items in enumerate(lists) for item in items
    ]
    return float(np.mean(matches))


def _graph(method: Embedder) -> Graph:
    log = planted(60, 40, events=8)
    return Graph.of(in_order(log) if method.uses_order else log)


def _fit(method: Embedder, graph: Graph) -> Embedding:
    graph = replace(graph, catalog=titles(graph.items)) if method.uses_text else graph
    return fit(method, graph, Run(threads=1))


def _trained(method: Embedder, log: Interactions) -> Model:
    items = titles(log.items) if method.uses_text else None
    return api.train(in_order(log) if method.uses_order else log, method, items=items, threads=1)


def _scores_and_keys(embedding: Embedding, graph: Graph) -> Floats:
    """All scores and the keys, flattened. Scores alone would hide a rotation of the vectors."""
    return np.append(embedding.scores(graph, np.arange(len(graph.users))), embedding.keys)


@contextmanager
def _failing(situation: str, *, may_refuse: bool = False) -> Iterator[None]:
    """Turn an error in the block into a test failure that names the situation."""
    try:
        yield
    except Exception as error:
        if not (may_refuse and isinstance(error, InputError)):
            remedy = (
                " Handle it, or raise nearkin.InputError with the reason." if may_refuse else ""
            )
            raise AssertionError(f"{situation}: {type(error).__name__}: {error}{remedy}") from error
