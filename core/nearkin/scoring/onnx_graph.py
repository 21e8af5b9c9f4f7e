"""Runs an ONNX graph, which may use only standard operators and may read no external file.

Sequence models and sentence encoders are stored as such graphs, so serving them needs no torch.
"""

import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nearkin.arrays import Floats
from nearkin.scoring.part import ContractError


def runnable(graph: bytes) -> Callable[[Floats], Floats]:
    """The graph as a function of its one input. It runs on the caller's thread."""
    session = checked_session(graph)
    name = session.get_inputs()[0].name
    return lambda x: np.asarray(session.run(None, {name: x})[0])


def checked_session(graph: bytes) -> Any:
    """An onnxruntime session that starts no thread. `ContractError` if the graph is not allowed."""
    without_telemetry()
    import onnxruntime

    _check_self_contained(graph)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = 4  # log only fatal errors, since the others are raised as well
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _check_self_contained(graph: bytes) -> None:
    """A trained model is data: it may bring no code of its own, and may read no file."""
    import onnx

    for part in messages_in(onnx.ModelProto.FromString(graph)):
        if isinstance(part, onnx.NodeProto) and part.domain not in ("", "ai.onnx"):
            raise ContractError(f"a graph with {part.domain}.{part.op_type}, no standard operator")
        if isinstance(part, onnx.TensorProto) and part.data_location == part.EXTERNAL:
            raise ContractError(f"a graph that reads {part.name} from another file")


def without_telemetry() -> None:
    """Turn off onnxruntime's usage reports. This must be called before it is imported."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def messages_in(message: Any) -> Iterator[Any]:
    """A protocol buffer and all that it holds, which includes the graphs of loops and branches."""
    yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            for inner in value if field.is_repeated else [value]:
                yield from messages_in(inner)
