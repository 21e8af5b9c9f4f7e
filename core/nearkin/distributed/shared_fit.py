"""Prepares the graph and the `Run` of a method that several ranks fit together.

A rank is one process of a distributed training. `training/fitting.py` calls `shared` just before a
method's `fit`. The method then gets a graph that describes only this rank's data, and combines
results with the other ranks itself, through `run.ranks`.
"""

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
    """A read-only copy of rank 0's checkpoint as the fit began. Only rank 0 saves checkpoints."""

    arrays: dict[str, NDArray[Any]] | None

    def save(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        pass

    def load(self) -> dict[str, NDArray[Any]] | None:
        return self.arrays


def shared(embedder: Embedder, graph: Graph, run: Run) -> tuple[Graph, Run]:
    """This rank's graph, with local popularity, and a run with rank 0's stored state.

    Only rank 0 finds the warm start and the checkpoint, so they are broadcast from there.
    """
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
