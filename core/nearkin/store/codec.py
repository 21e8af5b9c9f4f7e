"""Serializes a model's dataclasses as JSON, with each array in a `.npy` file of its own.

Arrays are memory-mapped when read, so workers share them. A `Part` is a stored piece of a model,
such as a term of its score. It is written with its `kind`, which selects its class when it is read
back.
"""

import mmap
from pathlib import Path
from typing import Any, get_origin
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa
from cattrs.preconf.json import JsonConverter, make_converter
from numpy.typing import NDArray
from scipy import sparse

from nearkin.data.csr import Csr
from nearkin.data.vocabulary import Vocabulary
from nearkin.scoring.part import Part, kinds
from nearkin.scoring.quantized import Int8Matrix, Vectors
from nearkin.store.mapping import map_array


class Codec:
    """Converts a version's dataclasses to and from JSON, through its cattrs converter `json`.

    Converting an array writes or maps a file in `folder`, and the JSON holds only the file's name.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # An array that several parts share is written once, and is read back as one array.
        self._file_names: dict[int, str] = {}  # by the array's id()
        self._written: list[NDArray[Any]] = []  # kept alive, so that no id() is used again
        # Weak references: a codec lies in a cycle with its converter, and must not keep an old
        # version's files mapped until the next garbage collection.
        self._read: WeakValueDictionary[str, NDArray[Any]] = WeakValueDictionary()
        self.kinds: set[str] = set()  # of the parts written
        self.json: JsonConverter = make_converter(detailed_validation=False)
        for applies, write, read in (
            (_is_array, self._write_array, self._read_array),
            (_is_vectors, self._write_vectors, self._read_vectors),
            (_is_matrix, self._write_matrix, self._read_matrix),
            (_is_csr, self._write_matrix, self._read_csr),
            (_is_vocabulary, self._write_vocabulary, self._read_vocabulary),
            (_is_part, self._write_part, self._read_part),
        ):
            self.json.register_unstructure_hook_func(applies, write)
            self.json.register_structure_hook_func(applies, read)

    def _write_array(self, array: Any) -> Any:
        if id(array) not in self._file_names:
            name = f"{len(self._written)}.npy"
            self._file_names[id(array)] = name
            self._written.append(array)
            np.save(self._folder / name, array, allow_pickle=False)
            _release_pages(array)
        return {"$array": self._file_names[id(array)]}

    def _read_array(self, stored: Any, kind: object = None) -> Any:
        name = stored["$array"]
        array = self._read.get(name)
        if array is None:
            array = map_array(self._folder / name)
            self._read[name] = array
        return array

    def _write_vectors(self, given: Any) -> Any:
        """Vectors are a plain array, or a `Part` if they are quantized."""
        if isinstance(given, Int8Matrix):
            return self._write_part(given)
        return self._write_array(given)

    def _read_vectors(self, stored: Any, kind: object = None) -> Any:
        return self._read_part(stored) if "kind" in stored else self._read_array(stored)

    def _write_matrix(self, matrix: Any) -> Any:
        arrays = map(self._write_array, (matrix.data, matrix.indices, matrix.indptr))
        return {"$csr": list(arrays), "shape": [int(size) for size in matrix.shape]}

    def _read_matrix(self, stored: Any, kind: object = None) -> Any:
        return sparse.csr_array(tuple(map(self._read_array, stored["$csr"])), stored["shape"])

    def _read_csr(self, stored: Any, kind: object = None) -> Any:
        return Csr(*map(self._read_array, stored["$csr"]))

    def _write_vocabulary(self, vocabulary: Any) -> Any:
        table = pa.record_batch({"id": vocabulary.ids})
        return self._write_array(np.frombuffer(table.serialize(), np.uint8))

    def _read_vocabulary(self, stored: Any, kind: object = None) -> Any:
        schema = pa.schema({"id": pa.large_string()})
        serialized = pa.py_buffer(self._read_array(stored))
        return Vocabulary(pa.ipc.read_record_batch(serialized, schema)["id"])

    def _write_part(self, part: Any) -> Any:
        self.kinds.add(part.kind)
        return {"kind": part.kind, **self.json.unstructure_attrs_asdict(part)}

    def _read_part(self, stored: Any, kind: object = None) -> Any:
        return self.json.structure_attrs_fromdict(stored, kinds()[stored["kind"]])


def _release_pages(array: Any) -> None:
    """Drop a memory-mapped array's pages, so that storing many does not make them all resident."""
    while isinstance(array, np.ndarray):
        array = array.base
    if isinstance(array, mmap.mmap) and memoryview(array).readonly:
        array.madvise(mmap.MADV_DONTNEED)


def _is_array(kind: Any) -> bool:
    return get_origin(kind) in (np.ndarray, NDArray)


def _is_vectors(kind: Any) -> bool:
    return bool(kind == Vectors)


def _is_matrix(kind: Any) -> bool:
    return kind is sparse.csr_array


def _is_csr(kind: Any) -> bool:
    return kind is Csr


def _is_vocabulary(kind: Any) -> bool:
    return kind is Vocabulary


def _is_part(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Part)
