"""The index `ivfpq`: approximate search with FAISS's inverted file and product quantization.

The vectors are clustered. A search scans compressed vectors in the clusters nearest to the query,
and then scores the best of those exactly.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import faiss

from nearkin import Floats, Index, Run, Searcher, hookimpl, option
from nearkin_plugins.indexes.clusters import fill, trained_clusters
from nearkin_plugins.indexes.faiss_searcher import FaissSearcher, read_faiss

# `probe` and `rescore` hold for up to this many results. Beyond, both grow as the square root of k.
_USUAL_K = 40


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
        return _IvfPqSearcher(index, self)

    def load(self, folder: Path) -> Searcher:
        return _IvfPqSearcher(read_faiss(folder), self)


class _IvfPqSearcher(FaissSearcher):
    def __init__(self, index: faiss.Index, options: IvfPq) -> None:
        super().__init__(index)
        self._options = options
        self._clusters = faiss.extract_index_ivf(index).nlist

    def parameters(
        self, k: int, selector: faiss.IDSelector | None, share: float
    ) -> faiss.SearchParameters:
        effort = math.sqrt(max(k / _USUAL_K, 1))
        rescored = max(effort * self._options.rescore, 2 * k)
        # A filter admits only `share` of the items, so more clusters must be scanned.
        scanned = max(effort * self._options.probe, rescored / self.index.ntotal) / share
        scan = faiss.SearchParametersIVF()
        scan.sel = selector
        scan.nprobe = math.ceil(min(scanned, 1) * self._clusters)
        parameters = faiss.IndexRefineSearchParameters()
        parameters.k_factor = rescored / k
        parameters.base_index_params = scan
        parameters.referenced_objects = [scan]  # type: ignore[attr-defined]  # keeps it alive
        return parameters


@hookimpl
def indexes() -> list[type[Index]]:
    return [IvfPq]
