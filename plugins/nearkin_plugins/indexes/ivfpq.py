"""Approximate search in the most promising clusters, over coarsely rounded vectors."""

import math
from dataclasses import dataclass
from pathlib import Path

import faiss

from nearkin import Floats, Index, Rows, Run, Searcher, hookimpl, option
from nearkin_plugins.indexes.clusters import fill, trained_clusters
from nearkin_plugins.indexes.files import read_faiss, write_faiss

_USUAL_K = 40  # the options give the effort for this many results; it grows as their root


@dataclass(frozen=True)
class IvfPq(Index):
    """Scans quantised vectors in a few clusters (Jégou et al., 2011), then rescores the best."""

    name = "ivfpq"
    clusters: int | None = option(None, "By default, the square root of the items.", minimum=1)
    probe: float = option(0.08, "The share of the clusters to scan.", minimum=0, maximum=1)
    rescore: int = option(640, "How many of the best to score exactly.", minimum=1)

    def build(self, vectors: Floats, run: Run) -> Searcher:
        size, dim = vectors.shape
        clusters = min(self.clusters or math.isqrt(size), size)
        rotation = faiss.RandomRotationMatrix(dim, dim)  # spreads the variance over the codes
        rotation.init(int(run.rng.integers(2**31)))
        coded = trained_clusters(vectors, rotation, clusters, dim, run)
        index = faiss.IndexPreTransform(rotation, faiss.IndexRefineFlat(coded))
        fill(index, vectors, self.name, run)
        return _Probe(index, self)

    def load(self, folder: Path) -> Searcher:
        return _Probe(read_faiss(folder), self)


class _Probe(Searcher):
    def __init__(self, index: faiss.Index, options: IvfPq) -> None:
        self._index, self._options = index, options
        self._clusters = faiss.extract_index_ivf(index).nlist

    def search(self, queries: Floats, k: int) -> tuple[Floats, Rows]:
        more = math.sqrt(max(k / _USUAL_K, 1))
        rescored = max(more * self._options.rescore, 2 * k)
        share = min(max(more * self._options.probe, rescored / self._index.ntotal), 1)
        scan, effort = faiss.SearchParametersIVF(), faiss.IndexRefineSearchParameters()
        scan.nprobe = math.ceil(share * self._clusters)
        effort.k_factor, effort.base_index_params = rescored / k, scan
        return self._index.search(queries, k, params=effort)

    def save(self, folder: Path) -> None:
        write_faiss(self._index, folder)


@hookimpl
def indexes() -> list[type[Index]]:
    return [IvfPq]
