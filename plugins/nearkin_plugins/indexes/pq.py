"""The `pq` index: approximate search by product quantization, in clusters (IVF-PQ).

It stores no full vectors, only a 4-bit code for every one to four dimensions.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import faiss
import numpy as np

from nearkin import Floats, Index, Run, Searcher, hookimpl, option
from nearkin_plugins.indexes.clusters import fill, trained_clusters
from nearkin_plugins.indexes.faiss_searcher import FaissSearcher, read_faiss

_FEWEST_CODES = 64  # a code covers several dimensions only if a vector still gets so many codes
_WIDEST_CODE = 4  # the most dimensions that one code covers


@dataclass(frozen=True)
class Pq(Index):
    """Estimates scores from quantised vectors in the best clusters (Jégou et al., 2011)."""

    name = "pq"
    default_candidate = True
    scan: int = option(50, "Items to estimate for each candidate that is asked for.", minimum=1)

    def build(self, vectors: Floats, run: Run) -> Searcher:
        size, dim = vectors.shape
        width = int(np.clip(dim // _FEWEST_CODES, 1, _WIDEST_CODE))
        codes = math.ceil(dim / width)
        padding = faiss.RemapDimensionsTransform(dim, codes * width)
        coded = trained_clusters(vectors, padding, math.isqrt(size), codes, run)
        index = faiss.IndexPreTransform(padding, coded)
        fill(index, vectors, self.name, run)
        return _PqSearcher(index, self.scan)

    def load(self, folder: Path) -> Searcher:
        return _PqSearcher(read_faiss(folder), self.scan)


class _PqSearcher(FaissSearcher):
    """Probes enough clusters to score about `scan` admitted items for each result asked for."""

    def __init__(self, index: faiss.Index, scan: int) -> None:
        super().__init__(index)
        self._clusters = faiss.extract_index_ivf(index).nlist
        self._clusters_per_result = scan * self._clusters / index.ntotal

    def parameters(
        self, k: int, selector: faiss.IDSelector | None, share: float
    ) -> faiss.SearchParameters:
        parameters = faiss.SearchParametersIVF()
        parameters.sel = selector
        parameters.nprobe = min(math.ceil(k * self._clusters_per_result / share), self._clusters)
        return parameters


@hookimpl
def indexes() -> list[type[Index]]:
    return [Pq]
