"""Approximate search on a graph of near neighbours."""

from dataclasses import dataclass
from pathlib import Path

import faiss

from nearkin import Floats, Index, Rows, Run, Searcher, hookimpl, option
from nearkin_plugins.indexes.files import read_faiss, write_faiss

_BLOCK = 50_000


@dataclass(frozen=True)
class Hnsw(Index):
    """Walks a layered graph towards the best items (Malkov and Yashunin, 2018). Slow to build."""

    name = "hnsw"
    links: int = option(16, "Neighbours kept for each item.", minimum=2, maximum=512)
    build_beam: int = option(64, "Candidates weighed when an item is added.", minimum=1)
    beam: int = option(64, "The fewest candidates that a search follows.", minimum=1)

    def build(self, vectors: Floats, run: Run) -> Searcher:
        graph = faiss.IndexHNSWFlat(vectors.shape[1], self.links, faiss.METRIC_INNER_PRODUCT)
        graph.hnsw.efConstruction = self.build_beam
        for start in range(0, len(vectors), _BLOCK):
            run.progress("building the hnsw index", start, len(vectors))
            graph.add(vectors[start : start + _BLOCK])
        return _Walk(graph, self.beam)

    def load(self, folder: Path) -> Searcher:
        return _Walk(read_faiss(folder), self.beam)


@dataclass(frozen=True)
class _Walk(Searcher):
    graph: faiss.Index
    beam: int

    def search(self, queries: Floats, k: int) -> tuple[Floats, Rows]:
        effort = faiss.SearchParametersHNSW()
        effort.efSearch = max(self.beam, k)
        return self.graph.search(queries, k, params=effort)

    def save(self, folder: Path) -> None:
        write_faiss(self.graph, folder)


@hookimpl
def indexes() -> list[type[Index]]:
    return [Hnsw]
