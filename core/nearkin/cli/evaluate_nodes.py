"""`nearkin evaluate` on a plain graph: node classification, link prediction and reconstruction.

A plain graph has one kind of node, where a log has users and items. This module holds the flags for
such a test, and `nearkin.nodes` does the measuring.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from nearkin.cli import output
from nearkin.data.read_options import ReadOptions
from nearkin.errors import InputError
from nearkin.plugin.registry import Registry

if TYPE_CHECKING:
    from nearkin.training.compare import MethodComparison
    from nearkin.training.recipe import Recipe

Task = Annotated[
    Literal["links", "reconstruction"] | None,
    typer.Option("--task", help="Read DATA as a plain graph, and test on its edges."),
]
TrainShares = Annotated[
    list[float] | None,
    typer.Option("--train-share", help="With --labels: the share to learn from. Repeatable; 0.5."),
]
Repeats = Annotated[int, typer.Option("--repeats", min=1, help="With --labels: random splits.")]


@dataclass(frozen=True)
class NodeTest:
    """The flags of `nearkin evaluate` that describe a test on a plain graph."""

    task: str | None
    labels: str | None
    directed: bool
    train_shares: Sequence[float] | None
    repeats: int
    ks: Sequence[int] | None
    test: str | None
    test_share: float

    @property
    def wanted(self) -> bool:
        return bool(self.task or self.labels)

    def check(self, flags_for_logs: Mapping[str, object]) -> None:
        """Refuse a flag that would have no effect."""
        if self.labels and self.task:
            raise InputError("--labels and --task both say what to test. Give one of them.")
        if self.train_shares and not self.labels:
            raise InputError("--train-share is a share of the labelled nodes. Give --labels too.")
        if self.directed and not self.wanted:
            raise InputError("--directed is for a plain graph. Give --labels or --task too.")
        meaningless = {
            **flags_for_logs,
            "--test": self.test and self.task != "links",
            "-k": self.ks and self.task != "reconstruction",
        }
        if self.wanted and (given := [flag for flag, value in meaningless.items() if value]):
            asked = "--labels" if self.labels else f"--task {self.task}"
            raise InputError(f"{given[0]} has no meaning with {asked}. Leave it out.")

    def run(
        self, data: str, reading: ReadOptions, recipes: Mapping[str, "Recipe"], registry: Registry
    ) -> "MethodComparison":
        from nearkin.data.graph import Graph
        from nearkin.nodes.compare import NodeComparison
        from nearkin.nodes.edge_tasks import HiddenLinks
        from nearkin.nodes.edges import read_edges, warnings_about, warnings_about_directed_links
        from nearkin.nodes.labels import read_labels

        edge_list = read_edges(data, reading, registry)
        seed = next(iter(recipes.values())).seed
        output.warn(warnings_about(edge_list, bipartite=False))
        graph = Graph.plain(edge_list.interactions, directed=self.directed)
        if self.directed and self.task == "links":
            output.warn(warnings_about_directed_links(graph))
        labels = read_labels(self.labels, graph.users, registry) if self.labels else None
        if labels:
            labels.require_classes()
        output.warn(labels.warnings if labels else ())
        with output.shown_progress() as progress:
            comparison = NodeComparison(recipes, seed, registry, progress)
            if labels:
                return comparison.on_labels(graph, labels, self.train_shares or [0.5], self.repeats)
            if self.task == "reconstruction":
                return comparison.on_reconstruction(graph, sorted(set(self.ks or (10, 100, 1000))))
            if self.test is None:
                hidden = HiddenLinks.at_random(
                    edge_list.interactions, self.directed, self.test_share, seed
                )
                return comparison.on_links(hidden, "random")
            test = read_edges(self.test, reading, registry)
            hidden = HiddenLinks.given(graph, test.interactions, test.non_edges, seed)
            return comparison.on_links(hidden, "given")
