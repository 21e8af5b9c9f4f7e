"""Approximate search that holds nothing but codes: half a byte for every few dimensions."""

import math
from dataclasses import dataclass
from pathlib import Path

import faiss
import numpy as np

from nearkin import Floats, Index, Rows, Run, Searcher, hookimpl, option
from nearkin_plugins.indexes.clusters import fill, trained_clusters
from nearkin_plugins.indexes.files import read_faiss, write_faiss

_FEWEST_CODES, _WIDEST_CODE = 64, 4  # for a vector; dimensions


@dataclass(frozen=True)
class Pq(Index):
    """Estimates scores from quantised vectors in the best clusters (Jégou et al., 2011)."""

    name = "pq"
    default_candidate = True
    scan: int = option(100, "Items to estimate for each candidate that is asked for.", minimum=1)

    def build(self, vectors: Floats, run: Run) -> Searcher:
        size, dim = vectors.shape
        width = int(np.clip(dim // _FEWEST_CODES, 1, _WIDEST_CODE))
        codes = -(-dim // width)
        padding = faiss.RemapDimensionsTransform(dim, codes * width)
        coded = trained_clusters(vectors, padding, math.isqrt(size), codes, run)
        index = faiss.IndexPreTransform(padding, coded)
        fill(index, vectors, self.name, run)
        return _Estimate(index, self.scan)

    def load(self, folder: Path) -> Searcher:
        return _Estimate(read_faiss(folder), self.scan)


class _Estimate(Searcher):
    def __init__(self, index: faiss.Index, scan: int) -> None:
        self._index, self._clusters = index, faiss.extract_index_ivf(index).nlist
        self._clusters_a_result = scan * self._clusters / index.ntotal

    def search(self, queries: Floats, k: int) -> tuple[Floats, Rows]:
        effort = faiss.SearchParametersIVF()
        effort.nprobe = min(math.ceil(k * self._clusters_a_result), self._clusters)
        return self._index.search(queries, k, params=effort)

    def save(self, folder: Path) -> None:
        write_faiss(self._index, folder)


@hookimpl
def indexes() -> list[type[Index]]:
    return [Pq]
