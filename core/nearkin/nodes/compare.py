"""Embeds a plain graph with several methods, and measures each on the same task.

A plain graph has one kind of node. The tasks are node classification, graph reconstruction and link
prediction, and the baseline knows only the nodes' degrees.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.data.graph import Graph
from nearkin.evaluation.link_prediction import link_figures
from nearkin.evaluation.top_k import Figures
from nearkin.nodes import edge_tasks, label_tasks
from nearkin.nodes.labels import Labels
from nearkin.plugin.registry import Registry
from nearkin.plugin.run import Progress
from nearkin.scoring.embedding import Embedding
from nearkin.threads import limit_threads
from nearkin.training.compare import MethodComparison, Row, metered
from nearkin.training.fitting import fit
from nearkin.training.recipe import Recipe

BASELINE = "degree"


@dataclass(frozen=True)
class NodeComparison:
    """The methods to compare. Each `on_` method evaluates them all on one task."""

    recipes: Mapping[str, Recipe]
    seed: int
    registry: Registry
    progress: Progress

    def on_labels(
        self, graph: Graph, labels: Labels, shares: Sequence[float], repeats: int
    ) -> MethodComparison:
        for share in shares:
            label_tasks.training_size(labels, share)  # refuses a bad share before any fit

        def measure(embedding: Embedding) -> Figures:
            vectors = embedding.node_vectors(graph)
            metrics: dict[str, float] = {}
            for done, share in enumerate(shares):
                self.progress("classifying", done, len(shares))
                figures = label_tasks.classification(vectors, labels, share, repeats, self.seed)
                metrics |= {f"{name}@{share:g}": value for name, value in figures.items()}
            return Figures(metrics | label_tasks.clustering(vectors, labels, self.seed), {}, {})

        counts = {"nodes": len(labels.rows), "labels": len(labels.names)}
        return MethodComparison("node classification", "random", counts, self._rows(graph, measure))

    def on_reconstruction(self, graph: Graph, ks: Sequence[int]) -> MethodComparison:
        def measure(embedding: Embedding) -> Figures:
            return Figures(edge_tasks.reconstruction(embedding, graph, ks, self.seed), {}, {})

        counts = {"nodes": graph.n_nodes}
        return MethodComparison("reconstruction", "no", counts, self._rows(graph, measure))

    def on_links(self, hidden: edge_tasks.HiddenLinks, split: str) -> MethodComparison:
        def measure(embedding: Embedding) -> Figures:
            scores = edge_tasks.pair_scores(embedding, hidden.graph, hidden.source, hidden.target)
            return link_figures(scores, hidden.is_edge, self.seed)

        counts = {"edges": int(np.sum(hidden.is_edge)), "non_edges": int(np.sum(~hidden.is_edge))}
        return MethodComparison("link prediction", split, counts, self._rows(hidden.graph, measure))

    def _rows(self, graph: Graph, measure: Callable[[Embedding], Figures]) -> dict[str, Row]:
        """Fit and measure each method, after the degree baseline. One result row per label."""

        def figures_of(embedding: Embedding) -> Figures:
            with limit_threads():  # the tasks are many small products, which threads slow down
                return measure(embedding)

        rows = {BASELINE: Row(figures_of(edge_tasks.by_degree(graph)))}
        for label, recipe in self.recipes.items():
            embedder = recipe.embedder(self.registry)
            with metered() as usage:
                embedding = fit(embedder, graph, recipe.run(self.progress))
            options = {**embedder.settings(), **embedding.options}
            rows[label] = Row(figures_of(embedding), usage, options)
        return rows
