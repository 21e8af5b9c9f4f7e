"""What a method is given when several ranks fit it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from nearkin.data.graph import Graph
from nearkin.plugin.roles import Embedder
from nearkin.plugin.run import Checkpoint, Run
from nearkin.ranks import ALONE, Spread


@dataclass(frozen=True)
class _CheckpointCopy(Checkpoint):
    """What rank 0's held when the fit began. Only rank 0's is written."""

    arrays: dict[str, NDArray[Any]] | None

    def save(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        pass

    def load(self) -> dict[str, NDArray[Any]] | None:
        return self.arrays


def shared(embedder: Embedder, graph: Graph, run: Run) -> tuple[Graph, Run]:
    """A graph whose popularity is that among its own users, and what only rank 0 finds stored."""
    ranks = run.ranks
    checkpoint = run.checkpoint
    graph = replace(graph, ranks=ALONE, overall=None)
    counts = ", ".join(f"{count:,}" for count in ranks.gather(int(graph.matrix.nnz)))
    run.progress(f"sharing {embedder.name} among {ranks.size} ranks, with {counts} pairs")
    warm = ranks.agreed(run.warm if embedder.spread is Spread.COPIES else None)
    has_one, saved = ranks.agreed(
        (checkpoint is not None, checkpoint.load() if checkpoint else None)
    )
    if ranks.rank and has_one:
        checkpoint = _CheckpointCopy(Path(), saved)
    validation = run.validation and replace(run.validation, graph=graph)
    return graph, replace(run, validation=validation, warm=warm, checkpoint=checkpoint)
