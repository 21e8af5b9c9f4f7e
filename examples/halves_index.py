"""An index. A server loads it, so install it under the entry-point group `nearkin.indexes`."""

from dataclasses import dataclass
from pathlib import Path

import faiss

from nearkin import Floats, Index, Rows, Run, Searcher, hookimpl


@dataclass(frozen=True)
class Halves(Index):
    """Scans every item, in floats of 16 bits."""

    name = "halves"

    def build(self, vectors: Floats, run: Run) -> Searcher:
        index = faiss.index_factory(vectors.shape[1], "SQfp16", faiss.METRIC_INNER_PRODUCT)
        index.add(vectors)
        return Scan(index)

    def load(self, folder: Path) -> Searcher:
        return Scan(faiss.read_index(str(folder / "halves.faiss"), faiss.IO_FLAG_MMAP_IFC))


@dataclass(frozen=True)
class Scan(Searcher):
    index: faiss.Index

    def search(self, queries: Floats, k: int) -> tuple[Floats, Rows]:
        return self.index.search(queries, k)

    def save(self, folder: Path) -> None:
        faiss.write_index(self.index, str(folder / "halves.faiss"))


@hookimpl
def indexes() -> list[type[Index]]:
    return [Halves]
