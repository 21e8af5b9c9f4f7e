"""Approximate search in the most promising clusters, over coarsely rounded vectors."""

import math
from dataclasses import dataclass
from pathlib import Path

import faiss
import numpy as np

from nearkin import Floats, Index, Rows, Run, Searcher, hookimpl, option
from nearkin_plugins.indexes.files import read_faiss, write_faiss

_BITS = 4  # for each dimension; tables this small are looked up in SIMD registers
_SAMPLE_PER_CLUSTER = 48
_BLOCK = 100_000
_USUAL_K = 40  # the options give the effort for this many results; it grows as their root


@dataclass(frozen=True)
class IvfPq(Index):
    """Scans quantised vectors in a few clusters (Jégou et al., 2011), then rescores the best."""

    name = "ivfpq"
    default_candidate = True
    clusters: int | None = option(None, "By default, the square root of the items.", minimum=1)
    probe: float = option(0.08, "The share of the clusters to scan.", minimum=0, maximum=1)
    rescore: int = option(640, "How many of the best to score exactly.", minimum=1)

    def build(self, vectors: Floats, run: Run) -> Searcher:
        size, dim = vectors.shape
        clusters = min(self.clusters or math.isqrt(size), size)
        rotation = faiss.RandomRotationMatrix(dim, dim)  # spreads the variance over the codes
        rotation.init(int(run.rng.integers(2**31)))
        drawn = run.rng.permutation(size)[: _SAMPLE_PER_CLUSTER * max(clusters, 2**_BITS)]
        sample = vectors[np.resize(drawn, max(len(drawn), 2**_BITS))]
        coded = _trained_lists(rotation.apply(sample), clusters)
        index = faiss.IndexPreTransform(rotation, faiss.IndexRefineFlat(coded))
        for start in range(0, size, _BLOCK):
            run.progress("building the ivfpq index", start, size)
            index.add(vectors[start : start + _BLOCK])
        # Items were clustered by distance, which gives the long vectors clusters of their own.
        # A query picks clusters by inner product, and so finds those first.
        coded.quantizer.metric_type = faiss.METRIC_INNER_PRODUCT
        return _Probe(index, self)

    def load(self, folder: Path) -> Searcher:
        return _Probe(read_faiss(folder), self)


def _trained_lists(sample: Floats, clusters: int) -> faiss.IndexIVFPQFastScan:
    dim = sample.shape[1]
    coded = faiss.IndexIVFPQFastScan(
        faiss.IndexFlat(dim), dim, clusters, dim, _BITS, faiss.METRIC_INNER_PRODUCT
    )
    coded.by_residual, coded.cp.spherical = True, False
    coded.cp.min_points_per_centroid = coded.pq.cp.min_points_per_centroid = 1  # or FAISS warns
    coded.train(sample)
    return coded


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
