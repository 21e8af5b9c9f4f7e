"""Serializes values for sending between training processes, as JSON plus their arrays' raw bytes.

`cluster.py` sends both parts. Only types that this module does not know are pickled.
"""

import dataclasses
import pickle
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from nearkin.data.vocabulary import Vocabulary
from nearkin.ranks import Ranks

Buffers = list[NDArray[np.uint8]]


def packed(value: Any, buffers: Buffers) -> Any:
    """The JSON form of a value. Its arrays are appended to `buffers`, without being copied."""

    def each(*values: Any) -> list[Any]:
        return [packed(part, buffers) for part in values]

    def kept(content: Any) -> int:
        buffers.append(np.frombuffer(content, np.uint8))
        return len(buffers) - 1

    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind in (list, tuple, dict):
        return [kind.__name__, *each(*(value.items() if kind is dict else value))]
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biuf":
        name = "array" if kind is np.ndarray else "number"
        return [name, *each(value.dtype.str, value.shape), kept(value.ravel())]
    if kind is sparse.csr_array:
        arrays = (value.data, value.indices, value.indptr)
        shape = tuple(map(int, value.shape))
        return ["csr", *each(arrays, shape)]
    if kind is Vocabulary:
        return ["ids", *each(value.ids)]
    if isinstance(value, pa.Array | pa.RecordBatch | pa.Table):
        table = value if kind in (pa.RecordBatch, pa.Table) else pa.record_batch({"": value})
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as stream:
            stream.write(table)
        return [kind.__name__ if table is value else "column", kept(sink.getvalue())]
    if dataclasses.is_dataclass(kind) and kind.__module__.startswith("nearkin."):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
        fields = {name: part for name, part in fields.items() if not isinstance(part, Ranks)}
        return ["record", *each(kind.__module__.removeprefix("nearkin"), kind.__name__, fields)]
    return ["pickle", kept(pickle.dumps(value))]


def unpacked(message: Any, buffers: Buffers) -> Any:
    """The value that `packed` turned into this message and these buffers."""
    if not isinstance(message, list):
        return message
    match [message[0], *(unpacked(part, buffers) for part in message[1:])]:
        case ["list" | "tuple" | "dict" as kind, *parts]:
            return {"list": list, "tuple": tuple, "dict": dict}[kind](parts)
        case ["array", dtype, shape, place]:
            return buffers[place].view(dtype).reshape(shape)
        case ["number", dtype, _, place]:
            return buffers[place].view(dtype)[0]
        case ["csr", arrays, shape]:
            return sparse.csr_array(arrays, shape)
        case ["ids", ids]:
            return Vocabulary(ids)
        case ["Table", place]:
            return pa.ipc.open_stream(buffers[place].data).read_all()
        case ["RecordBatch" | "column" as kind, place]:
            batch = pa.ipc.open_stream(buffers[place].data).read_next_batch()
            return batch[0] if kind == "column" else batch
        case ["record", module, name, fields]:
            return getattr(import_module(module, "nearkin"), name)(**fields)
    return pickle.loads(buffers[message[1]].data)
