"""The `hnsw` index: approximate search on a layered graph of near neighbours."""

import math
from dataclasses import dataclass
from pathlib import Path

import faiss

from nearkin import Floats, Index, Run, Searcher, hookimpl, option
from nearkin_plugins.indexes.faiss_searcher import FaissSearcher, read_faiss

_BLOCK = 50_000  # vectors added between two reports of progress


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
        return _HnswSearcher(graph, self.beam)

    def load(self, folder: Path) -> Searcher:
        return _HnswSearcher(read_faiss(folder), self.beam)


class _HnswSearcher(FaissSearcher):
    def __init__(self, graph: faiss.Index, beam: int) -> None:
        super().__init__(graph)
        self._beam = beam

    def parameters(
        self, k: int, selector: faiss.IDSelector | None, share: float
    ) -> faiss.SearchParameters:
        parameters = faiss.SearchParametersHNSW()
        parameters.sel = selector
        parameters.efSearch = math.ceil(max(self._beam, k) / share)
        return parameters


@hookimpl
def indexes() -> list[type[Index]]:
    return [Hnsw]
