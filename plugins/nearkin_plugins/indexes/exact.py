"""The `exact` index: brute-force inner-product search over all the item vectors."""

from dataclasses import dataclass
from pathlib import Path

import faiss
import numpy as np

from nearkin import Floats, Index, Run, Searcher, hookimpl
from nearkin_plugins.indexes.faiss_searcher import FILE, FaissSearcher, read_faiss


@dataclass(frozen=True)
class Exact(Index):
    """Scans every item's vector, in a flat FAISS index."""

    name = "exact"
    exact = True

    def build(self, vectors: Floats, run: Run) -> Searcher:
        return _flat(vectors)

    def load(self, folder: Path) -> Searcher:
        if (folder / "rows.npy").exists():
            return _flat(_vectors_of_formats_1_and_2(folder))
        return _ExactSearcher(read_faiss(folder))


class _ExactSearcher(FaissSearcher):
    def parameters(
        self, k: int, selector: faiss.IDSelector | None, share: float
    ) -> faiss.SearchParameters:
        parameters = faiss.SearchParameters()
        parameters.sel = selector
        return parameters


def _flat(vectors: Floats) -> _ExactSearcher:
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    return _ExactSearcher(index)


def _vectors_of_formats_1_and_2(folder: Path) -> Floats:
    """Read the vectors of an index saved in the old formats 1 or 2, in item order.

    These formats stored the vectors longest first, with each vector's item row in `rows.npy`.
    """
    if (folder / FILE).exists():
        stored = read_faiss(folder)
        vectors = stored.reconstruct_n(0, stored.ntotal)
    else:
        vectors = np.load(folder / "vectors.npy")
    return np.asarray(vectors[np.argsort(np.load(folder / "rows.npy"))])


@hookimpl
def indexes() -> list[type[Index]]:
    return [Exact]
