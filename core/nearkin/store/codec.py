"""Serializes a model's dataclasses as JSON, with each array in a `.npy` file of its own.

Arrays are memory-mapped when read, so workers share them. A `Part` is a stored piece of a model,
such as a term of its score. It is written with its `kind`, which selects its class when it is read
back.
"""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_origin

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

T = TypeVar("T")


def encode(value: object, folder: Path) -> tuple[str, set[str]]:
    """Write the value's arrays into `folder`. Returns its JSON, and the kinds of its parts."""
    with _in_folder(folder) as files:
        return _converter().dumps(value, indent=1), files.kinds


def decode(stored: Any, kind: type[T], folder: Path) -> T:
    """The value of this parsed JSON, with its arrays mapped from `folder`."""
    with _in_folder(folder):
        return _converter().structure(stored, kind)


class _ArrayFiles:
    """The `.npy` files of one folder. An array that several parts share is one file."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file_names: dict[int, str] = {}  # by the array's id()
        self._arrays: dict[str, NDArray[Any]] = {}  # kept alive, so that no id() is used again
        self.kinds: set[str] = set()  # of the parts written

    def write(self, array: NDArray[Any]) -> str:
        if id(array) not in self._file_names:
            name = f"{len(self._arrays)}.npy"
            self._file_names[id(array)] = name
            self._arrays[name] = array
            np.save(self._folder / name, array, allow_pickle=False)
            _release_pages(array)
        return self._file_names[id(array)]

    def read(self, name: str) -> NDArray[Any]:
        if name not in self._arrays:
            self._arrays[name] = map_array(self._folder / name)
        return self._arrays[name]


# cattrs generates code for each class, which takes longer than reading a version. So all versions
# share one converter, whose hooks find the folder here.
_FILES: ContextVar[_ArrayFiles] = ContextVar("files")


@contextmanager
def _in_folder(folder: Path) -> Iterator[_ArrayFiles]:
    files = _ArrayFiles(folder)
    token = _FILES.set(files)
    try:
        yield files
    finally:
        _FILES.reset(token)


@cache
def _converter() -> JsonConverter:
    converter = make_converter(detailed_validation=False)
    for applies, write, read in (
        (_is_array, _write_array, _read_array),
        (_is_vectors, _write_vectors, _read_vectors),
        (_is_matrix, _write_matrix, _read_matrix),
        (_is_csr, _write_matrix, _read_csr),
        (_is_vocabulary, _write_vocabulary, _read_vocabulary),
        (_is_part, _write_part, _read_part),
    ):
        converter.register_unstructure_hook_func(applies, write)
        converter.register_structure_hook_func(applies, read)
    return converter


def _write_array(array: Any) -> Any:
    return {"$array": _FILES.get().write(array)}


def _read_array(stored: Any, kind: object = None) -> Any:
    return _FILES.get().read(stored["$array"])


def _write_vectors(given: Any) -> Any:
    """Vectors are a plain array, or a `Part` if they are quantized."""
    return _write_part(given) if isinstance(given, Int8Matrix) else _write_array(given)


def _read_vectors(stored: Any, kind: object = None) -> Any:
    return _read_part(stored) if "kind" in stored else _read_array(stored)


def _write_matrix(matrix: Any) -> Any:
    arrays = map(_write_array, (matrix.data, matrix.indices, matrix.indptr))
    return {"$csr": list(arrays), "shape": [int(size) for size in matrix.shape]}


def _read_matrix(stored: Any, kind: object = None) -> Any:
    return sparse.csr_array(tuple(map(_read_array, stored["$csr"])), stored["shape"])


def _read_csr(stored: Any, kind: object = None) -> Any:
    return Csr(*map(_read_array, stored["$csr"]))


def _write_vocabulary(vocabulary: Any) -> Any:
    table = pa.record_batch({"id": vocabulary.ids})
    return _write_array(np.frombuffer(table.serialize(), np.uint8))


def _read_vocabulary(stored: Any, kind: object = None) -> Any:
    schema = pa.schema({"id": pa.large_string()})
    serialized = pa.py_buffer(_read_array(stored))
    return Vocabulary(pa.ipc.read_record_batch(serialized, schema)["id"])


def _write_part(part: Any) -> Any:
    _FILES.get().kinds.add(part.kind)
    return {"kind": part.kind, **_converter().unstructure_attrs_asdict(part)}


def _read_part(stored: Any, kind: object = None) -> Any:
    return _converter().structure_attrs_fromdict(stored, kinds()[stored["kind"]])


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
