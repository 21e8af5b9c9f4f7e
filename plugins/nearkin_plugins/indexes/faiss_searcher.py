"""What every built-in index shares: a FAISS index in a file, searched with or without a filter."""

from abc import abstractmethod
from pathlib import Path

import faiss
import numpy as np

from nearkin import Floats, Mask, Rows, Searcher

FILE = "index.faiss"
_FEW_EXCLUDED = 64  # for so few, a deeper search is quicker than one that checks each row
_MOST_REMEMBERED = 512  # values of k whose search parameters are cached


class FaissSearcher(Searcher):
    """Searches and saves a FAISS index. A subclass supplies the search parameters."""

    def __init__(self, index: faiss.Index) -> None:
        self.index = index
        self._unfiltered: dict[int, faiss.SearchParameters] = {}  # by k

    @abstractmethod
    def parameters(
        self, k: int, selector: faiss.IDSelector | None, share: float
    ) -> faiss.SearchParameters:
        """FAISS's parameters for a top-k search among the rows that `selector` admits.

        `share` is the fraction of all rows that are admitted. An approximate index must search more
        widely when it is small.
        """

    def search(self, queries: Floats, k: int) -> tuple[Floats, Rows]:
        parameters = self._unfiltered.get(k)
        if parameters is None:
            parameters = self.parameters(k, None, 1.0)
            if len(self._unfiltered) < _MOST_REMEMBERED:
                self._unfiltered[k] = parameters
        return self.index.search(queries, k, params=parameters)

    def search_among(self, query: Floats, k: int, allowed: Mask) -> Rows:
        count = int(np.count_nonzero(allowed))
        excluded = len(allowed) - count
        if excluded <= _FEW_EXCLUDED:
            _, found = self.search(query, k + excluded)
            rows = found[0]
            if rows[-1] < 0:
                rows = rows[rows >= 0]
            return np.asarray(rows[allowed[rows]][:k])
        bitmap = np.packbits(allowed, bitorder="little")
        selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))
        parameters = self.parameters(k, selector, max(count, 1) / len(allowed))
        _, [rows] = self.index.search(query, k, params=parameters)
        return np.asarray(rows[rows >= 0])

    def save(self, folder: Path) -> None:
        # Through a Python file, a full disk is an OSError like any other.
        with (folder / FILE).open("wb") as file:
            writer = faiss.PyCallbackIOWriter(file.write)  # type: ignore[attr-defined]
            faiss.write_index(self.index, writer)


def read_faiss(folder: Path) -> faiss.Index:
    """Open a saved index memory-mapped, so that a server's workers share one copy."""
    return faiss.read_index(str(folder / FILE), faiss.IO_FLAG_MMAP_IFC)
