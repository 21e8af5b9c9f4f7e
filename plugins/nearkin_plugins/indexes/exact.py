"""Exact search that stops early."""

from dataclasses import dataclass
from pathlib import Path
from typing import cast

import faiss
import numpy as np

from nearkin import Floats, Index, Rows, Run, Searcher, hookimpl
from nearkin_plugins.indexes.files import read_faiss, write_faiss

_FIRST_BLOCK = 4096
_QUERIES_AT_ONCE, _CELLS_AT_ONCE = 64, 1 << 19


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
        scores, rows = np.empty((len(queries), k), np.float32), np.empty((len(queries), k), int)
        for top in range(0, len(queries), _QUERIES_AT_ONCE):
            some = slice(top, top + _QUERIES_AT_ONCE)
            scores[some], rows[some] = self._search(queries[some], k)
        return scores, rows

    def save(self, folder: Path) -> None:
        write_faiss(self._flat, folder)
        for name, array in zip(self.ARRAYS, (self._rows, self._lengths), strict=True):
            np.save(folder / name, array)

    def _search(self, queries: Floats, k: int) -> tuple[Floats, Rows]:
        """With numpy's products, which for several queries take a third of FAISS's time."""
        everyone, reach = np.arange(len(queries)), 1.0001 * np.sqrt(np.vecdot(queries, queries))
        scores = np.full((len(queries), k), -np.inf, np.float32)
        places, open_, start = np.full(scores.shape, -1), everyone, 0
        while len(open_) and start < len(self._rows):
            end = start + max(min(start, _CELLS_AT_ONCE // len(open_)), _FIRST_BLOCK, 4 * k)
            block = self._vectors[start:end] @ queries[open_].T
            both, own = (
                np.concatenate([scores[open_], block.T], axis=1),
                everyone[: len(open_), None],
            )
            best = both.argpartition(-k, axis=1)[:, -k:]
            kept = places[open_[:, None], np.minimum(best, k - 1)]
            scores[open_], places[open_] = (
                both[own, best],
                np.where(best < k, kept, best - k + start),
            )
            if (start := end) < len(self._rows):  # a score is at most reach × length
                open_ = (scores.min(axis=1) < reach * self._lengths[start]).nonzero()[0]
        order = everyone[:, None], np.lexsort((places, -scores))
        return scores[order], np.where(places < 0, -1, self._rows[places])[order]


@hookimpl
def indexes() -> list[type[Index]]:
    return [Exact]
