"""Node vectors by id, and their files: word2vec text and Parquet."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nearkin.arrays import Floats
from nearkin.data.vocabulary import Vocabulary
from nearkin.errors import InputError, NotFoundError
from nearkin.locations import replacing

_BLOCK_ROWS = 4096


@dataclass(frozen=True, eq=False)
class NodeVectors:
    """`vectors[id]` is one node's vector. `matrix` has them all, in the order of `nodes`."""

    nodes: Vocabulary
    matrix: Floats  # (nodes, dim) float32

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, node: object) -> Floats:
        row = self.nodes.row(str(node))
        if row is None:
            raise NotFoundError(f"There is no node {node}. Ids are kept as the data wrote them.")
        return np.asarray(self.matrix[row])

    def __repr__(self) -> str:
        return f"NodeVectors({len(self)} nodes, {self.matrix.shape[1]} dimensions)"

    def save(self, path: str | PathLike[str]) -> None:
        """Write Parquet if the name ends in `.parquet`, and otherwise word2vec text."""
        path = Path(path)
        check_writable(path, self.nodes)
        with replacing(path) as partial:
            if _is_parquet(path):
                table = pa.table({"node": self.nodes.ids, "vector": _lists(self.matrix)})
                pq.write_table(table, partial, use_dictionary=False)
            else:
                self._write_text(partial)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read either kind of file."""
        path = Path(path)
        try:
            ids, matrix = _read_parquet(path) if _is_parquet(path) else _read_text(path)
            nodes, rows = Vocabulary.encode(ids)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
        except (ValueError, KeyError, pa.ArrowException) as error:
            raise InputError(
                f"{path} does not hold node vectors ({error}). Give word2vec text, or Parquet with "
                "the columns node and vector, as `nearkin embed` writes."
            ) from error
        has_repeats = len(rows) > len(nodes)
        if not len(nodes) or has_repeats or not np.isfinite(matrix).all():
            raise InputError(f"{path} must hold one vector of finite numbers for each node.")
        return cls(nodes, matrix[np.argsort(rows)])

    def _write_text(self, path: Path) -> None:
        with path.open("w", encoding="utf-8", newline="\n") as file:
            print(*self.matrix.shape, file=file)
            for start in range(0, len(self), _BLOCK_ROWS):
                block = slice(start, start + _BLOCK_ROWS)
                as_texts = _lists(self.matrix[block]).cast(pa.list_(pa.string()))
                numbers = pc.binary_join(as_texts, " ")
                lines = zip(self.nodes.ids[block].to_pylist(), numbers.to_pylist(), strict=True)
                file.writelines(f"{node} {vector}\n" for node, vector in lines)


def check_writable(path: Path, nodes: Vocabulary) -> None:
    """Refuse a file that cannot take these nodes' vectors, before the work of learning them."""
    if path.suffix.lower() in (".csv", ".tsv", ".json", ".npy", ".bin", ".gz"):
        raise InputError(
            f"Vectors are not written as {path.suffix}. "
            "End the name in .txt for word2vec text, or in .parquet."
        )
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}. Name a file in a folder that exists.")
    spaced = nodes.ids.filter(pc.match_substring_regex(nodes.ids, r"\s|^$"))
    if len(spaced) and not _is_parquet(path):
        raise InputError(
            f"word2vec text cannot hold the id {spaced[0].as_py()!r}, since spaces part its "
            "columns. End the file's name in .parquet."
        )


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def _lists(matrix: Floats) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])


def _read_parquet(path: Path) -> tuple[list[str], Floats]:
    table = pq.read_table(path)
    ids = table["node"].cast(pa.string())
    vectors = table["vector"].to_numpy()
    return ids.to_pylist(), np.stack(vectors).astype(np.float32)


def _read_text(path: Path) -> tuple[list[str], Floats]:
    ids = []
    vectors = []
    with path.open(encoding="utf-8") as file:
        shape = file.readline().split()
        if len(shape) != 2 or not all(map(str.isdecimal, shape)):
            raise ValueError("its first line is not the number of nodes and of dimensions")
        for line in filter(str.strip, file):
            node, _, numbers = line.partition(" ")
            ids.append(node)
            vectors.append(np.array(numbers.split(), np.float32))
    count, dim = map(int, shape)
    if len(ids) != count or not dim or any(len(vector) != dim for vector in vectors):
        raise ValueError(f"its first line promises {count} vectors of {dim} numbers")
    return ids, np.array(vectors)
