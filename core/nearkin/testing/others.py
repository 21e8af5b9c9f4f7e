"""The contract tests for source, transform and index plugins. A plugin's tests inherit them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from nearkin.arrays import Floats
from nearkin.data.graph import Graph
from nearkin.data.interactions import Interactions
from nearkin.data.read_options import ReadOptions
from nearkin.plugin.roles import Index, Transform
from nearkin.plugin.run import Run
from nearkin.plugin.source import Source
from nearkin.testing.logs import planted


class SourceTests:
    """Set `source` to an instance, and define `write`."""

    source: Source

    def write(self, pairs: list[tuple[str, str]], folder: Path) -> object:
        """Put these pairs of user and item where the source reads them, and say where that is."""
        raise NotImplementedError("Define write(self, pairs, folder) in your test class.")

    def test_it_reads_back_each_event_with_its_ids_as_text(self, tmp_path: Path) -> None:
        pairs = [("007", "NA"), ("7", "7"), ("7", "7"), ("é", "12345678901234567890")]
        location = self.write(pairs, tmp_path)
        assert self.source.accepts(location), f"{self.source.name} does not accept {location!r}."
        log = self.source.read(location, ReadOptions()).interactions
        found = sorted(
            (log.users[user], log.items[item])
            for user, item in zip(log.user, log.item, strict=True)
        )
        assert found == pairs, f"{self.source.name} read {found}, where {pairs} was written."

    def test_it_leaves_other_locations_alone(self) -> None:
        assert not self.source.accepts(object()), (
            f"{self.source.name} accepts any object, so it would clash with every other source."
        )


class TransformTests:
    """Set `transform` to an instance."""

    transform: Transform

    def test_it_returns_a_sound_log_and_leaves_its_input_alone(self) -> None:
        log = _weighted_log()
        name = self.transform.name
        result = self.transform.apply(log)
        assert isinstance(result, Interactions), f"{name} must return Interactions."
        assert np.all(np.isfinite(result.weight) & (result.weight > 0)), (
            f"{name} gave a weight that is not a number above zero. Leave such events out."
        )
        untouched = Graph.of(_weighted_log()).matrix
        assert not (Graph.of(log).matrix != untouched).nnz, f"{name} changed the log that it got."

    def test_serving_can_weigh_a_new_event_as_it_did(self) -> None:
        result = self.transform.apply(_weighted_log())
        assert result.time is not None, f"{self.transform.name} lost the times."
        weights = [result.weighting.weigh(3.0, None, time) for time in result.time[:50]]
        assert np.allclose(weights, result.weight[:50], rtol=1e-4), (
            f"{self.transform.name} changed weights in a way that serving cannot repeat. "
            "Use Interactions.rescaled."
        )


def _weighted_log() -> Interactions:
    log = planted(timed=True)
    return replace(log, weight=3 * log.weight)


class IndexTests:
    """Set `index` to an instance. An approximate one must find `recall` of the top 10."""

    index: Index
    recall: float = 0.9

    def test_it_finds_the_largest_inner_products_before_and_after_saving(
        self, tmp_path: Path
    ) -> None:
        rng = np.random.default_rng(0)
        name = self.index.name
        vectors, queries = (rng.standard_normal((n, 16), np.float32) for n in (2000, 50))
        exact = queries @ vectors.T
        built = self.index.build(vectors, Run(threads=1))
        built.save(tmp_path)
        for searcher in built, self.index.load(tmp_path):
            scores, rows = searcher.search(queries, 10 if self.index.exact else 80)
            assert (np.diff(scores, axis=1) <= 0).all(), f"{name} must give the best scores first."
            true_scores = np.where(rows < 0, -np.inf, np.take_along_axis(exact, rows, axis=1))
            found = _recall_at_10(true_scores, exact)
            wanted = 1 if self.index.exact else self.recall
            assert found >= wanted, f"{name} found {found:.1%} of the top 10 by inner product."
            assert not self.index.exact or np.allclose(scores, true_scores, atol=1e-4), (
                f"{name} declares that it is exact, but its scores are not the inner products."
            )

    def test_it_pads_with_minus_one_where_there_are_too_few_items(self) -> None:
        vectors = np.random.default_rng(0).standard_normal((3, 16), np.float32)
        _, rows = self.index.build(vectors, Run(threads=1)).search(vectors[:1], 5)
        assert sorted(rows[0]) == [-1, -1, 0, 1, 2], (
            f"Asked for 5 of 3 items, {self.index.name} gave the rows {rows[0]}. Pad with -1."
        )


def _recall_at_10(found_scores: Floats, all_scores: Floats) -> float:
    """The mean share of each query's ten best that was found. A tie with the tenth counts too."""
    tenth_best = np.sort(all_scores)[:, -10, None]
    is_in_top_10 = found_scores >= tenth_best - 1e-4
    found_per_query = np.minimum(is_in_top_10.sum(axis=1), 10)
    return float(found_per_query.mean() / 10)
