"""Exact search that stops early."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin import Floats, Index, Rows, Run, Searcher, hookimpl
from nearkin_plugins.indexes.files import read_faiss

_VECTORS, _ROWS, _LENGTHS = "vectors.npy", "rows.npy", "lengths.npy"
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
        return _Scan(vectors[rows], rows, lengths[rows])

    def load(self, folder: Path) -> Searcher:
        if (folder / _VECTORS).exists():
            vectors = _mapped(folder / _VECTORS)
        else:  # format 1, in whose file they are not aligned as BLAS needs
            vectors = (flat := read_faiss(folder)).reconstruct_n(0, flat.ntotal)
        return _Scan(vectors, _mapped(folder / _ROWS), _mapped(folder / _LENGTHS))


def _mapped(path: Path) -> NDArray[Any]:
    return np.asarray(np.load(path, mmap_mode="r"))


class _Scan(Searcher):
    def __init__(self, vectors: Floats, rows: Rows, lengths: Floats) -> None:
        self._vectors, self._rows, self._lengths = vectors, rows, lengths

    def search(self, queries: Floats, k: int) -> tuple[Floats, Rows]:
        scores, rows = np.empty((len(queries), k), np.float32), np.empty((len(queries), k), int)
        for top in range(0, len(queries), _QUERIES_AT_ONCE):
            some = slice(top, top + _QUERIES_AT_ONCE)
            scores[some], rows[some] = self._search(queries[some], k)
        return scores, rows

    def save(self, folder: Path) -> None:
        np.save(folder / _VECTORS, self._vectors)
        np.save(folder / _ROWS, self._rows)
        np.save(folder / _LENGTHS, self._lengths)

    def _search(self, queries: Floats, k: int) -> tuple[Floats, Rows]:
        """With numpy's products, which for several queries take a third of FAISS's time."""
        everyone, reach = np.arange(len(queries)), 1.0001 * np.sqrt(np.vecdot(queries, queries))
        scores = np.full((len(queries), k), -np.inf, np.float32)
        places, open_, start = np.full(scores.shape, -1), everyone, 0
        while len(open_) and start < len(self._rows):
            end = start + max(min(start, _CELLS_AT_ONCE // len(open_)), _FIRST_BLOCK, 4 * k)
            block = self._vectors[start:end] @ queries[open_].T
            both = np.concatenate([scores[open_], block.T], axis=1)
            best, own = both.argpartition(-k, axis=1)[:, -k:], everyone[: len(open_), None]
            kept = places[open_[:, None], np.minimum(best, k - 1)]
            scores[open_] = both[own, best]
            places[open_] = np.where(best < k, kept, best + (start - k))
            if (start := end) < len(self._rows):  # a score is at most reach × length
                open_ = (scores.min(axis=1) < reach * self._lengths[start]).nonzero()[0]
        order = everyone[:, None], np.lexsort((places, -scores))
        return scores[order], np.where(places < 0, -1, self._rows[places])[order]


@hookimpl
def indexes() -> list[type[Index]]:
    return [Exact]
