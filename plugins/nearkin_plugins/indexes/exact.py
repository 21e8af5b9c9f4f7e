"""Exact search that stops early."""

from dataclasses import dataclass
from pathlib import Path
from typing import cast

import faiss
import numpy as np

from nearkin import Floats, Index, Rows, Run, Searcher, hookimpl
from nearkin_plugins.indexes.files import read_faiss, write_faiss

_FIRST_BLOCK = 4096
_FEWEST_FOR_BLAS = 6  # queries


@dataclass(frozen=True)
class Exact(Index):
    """Scans items from the longest vector down, until none that is left can reach the top k."""

    name = "exact"
    exact = True

    def build(self, vectors: Floats, run: Run) -> Searcher:
        lengths = np.linalg.norm(vectors, axis=1)
        rows = np.argsort(-lengths, kind="stable")
        flat = faiss.IndexFlatIP(vectors.shape[1])
        flat.add(vectors[rows])
        return _Scan(flat, rows, lengths[rows])

    def load(self, folder: Path) -> Searcher:
        rows, lengths = (np.load(folder / name, mmap_mode="r") for name in _Scan.ARRAYS)
        return _Scan(
            cast(faiss.IndexFlat, read_faiss(folder)), np.asarray(rows), np.asarray(lengths)
        )


class _Scan(Searcher):
    ARRAYS = "rows.npy", "lengths.npy"

    def __init__(self, flat: faiss.IndexFlat, rows: Rows, lengths: Floats) -> None:
        self._flat, self._rows, self._lengths = flat, rows, lengths
        # A view of the index's own memory, which `flat.get_xb` would copy if it is mapped.
        codes = faiss.rev_swig_ptr(flat.codes.data(), flat.codes.size())
        self._vectors = codes.view(np.float32).reshape(flat.ntotal, flat.d)

    def search(self, queries: Floats, k: int) -> tuple[Floats, Rows]:
        # FAISS compares this with queries times width. Its default keeps BLAS from most batches.
        faiss.cvar.distance_compute_blas_threshold = _FEWEST_FOR_BLAS * self._flat.d
        end = max(_FIRST_BLOCK, 4 * k)
        scores, places = self._scan(queries, 0, end, k)
        reach = np.linalg.norm(queries, axis=1) * 1.0001  # a score is at most reach × length
        while end < len(self._rows):
            open_ = np.flatnonzero(scores[:, -1] < reach * self._lengths[end])
            if not len(open_):
                break
            more_scores, more_places = self._scan(queries[open_], end, 2 * end, k)
            both = np.hstack([scores[open_], more_scores])
            best = np.argsort(-both, axis=1, kind="stable")[:, :k]
            scores[open_] = np.take_along_axis(both, best, 1)
            places[open_] = np.take_along_axis(np.hstack([places[open_], more_places]), best, 1)
            end *= 2
        return scores, np.where(places < 0, -1, self._rows[places])

    def save(self, folder: Path) -> None:
        write_faiss(self._flat, folder)
        for name, array in zip(self.ARRAYS, (self._rows, self._lengths), strict=True):
            np.save(folder / name, array)

    def _scan(self, queries: Floats, start: int, end: int, k: int) -> tuple[Floats, Rows]:
        scores, places = faiss.knn(queries, self._vectors[start:end], k, faiss.METRIC_INNER_PRODUCT)
        return scores, np.where(places < 0, -1, places + start)


@hookimpl
def indexes() -> list[type[Index]]:
    return [Exact]
