"""Exports a torch module to ONNX, as a history encoder that can be served without torch.

A sequential method, such as SASRec, calls this at the end of its fit. The encoder turns a user's
latest items into the vector that is matched with the items' vectors.
"""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np

from nearkin.arrays import Floats
from nearkin.scoring.onnx_graph import messages_in, runnable, without_telemetry
from nearkin.scoring.part import ContractError, checked_array
from nearkin.scoring.sequence import SequenceEncoder

# How far the export's output may differ from the module's, as a share of the largest value.
_TOLERANCE = 1e-3


def export_encoder(module: Any, vectors: Floats, *, events: int = 50) -> SequenceEncoder:
    """A torch module as an encoder for `Embedding.fold_in`, checked against the module.

    The module maps (people, 1 to `events`, width) to (people, dim). It is given the rows of
    `vectors` for each one's latest items, oldest first, and never any padding.
    """
    import torch

    if events < 1:
        raise ContractError(f"an encoder of {events} events, where at least 1 is needed")
    vectors = checked_array("an encoder's vectors", vectors, None, None)
    module = deepcopy(module).cpu().eval()
    rng = np.random.default_rng(0)
    # Batches of (people, events). The first is traced, and all check that the export generalizes.
    shapes = (3, min(events, 5)), (1, 1), (2, min(events, 2)), (7, events // 2 + 1), (1, events)
    samples = [vectors[rng.integers(len(vectors), size=shape)] for shape in shapes]
    with _as_contract_error("a module that fails on a history"), torch.no_grad():
        queries = [module(torch.from_numpy(sample)).numpy() for sample in samples]
    for sample, query in zip(samples, queries, strict=True):
        checked_array("an encoder's queries", query, len(sample), queries[0].shape[-1])
    with _as_contract_error("a module that does not export to ONNX"):
        graph = _exported(module, samples[0])
        run = runnable(graph)
    for sample, query in zip(samples, queries, strict=True):
        with _as_contract_error(
            f"a module whose export fails on {len(sample)} histories of length {sample.shape[1]}"
        ):
            gap = np.abs(run(sample) - query).max()
        if not gap <= _TOLERANCE * np.abs(query).max():
            raise ContractError(
                f"a module whose export disagrees with it by {gap:.2g} on histories of length "
                f"{sample.shape[1]} (does it draw random numbers, or keep a state?)"
            )
    return SequenceEncoder(np.frombuffer(graph, np.uint8), vectors, events)


def _exported(module: Any, sample: Floats) -> bytes:
    without_telemetry()
    import torch

    dynamic_axes = dict.fromkeys([0, 1], torch.export.Dim.AUTO)
    with _quietly():
        program = torch.onnx.export(
            module, (torch.from_numpy(sample),), dynamic_shapes=(dynamic_axes,), verbose=False
        )
    assert program is not None
    model = program.model_proto
    for part in list(messages_in(model)):
        if hasattr(part, "metadata_props"):  # they quote the plugin's source, and its paths
            part.ClearField("metadata_props")
    return bytes(model.SerializeToString())


@contextmanager
def _as_contract_error(problem: str) -> Iterator[None]:
    """Turn any error into a `ContractError` that names the `problem` and the root cause."""
    try:
        yield
    except ContractError:
        raise
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        words = str(cause).strip().partition("\n")[0][:300].rstrip(".")
        raise ContractError(f"{problem} ({type(cause).__name__}: {words})") from error


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence the exporter's warnings about its internals. Its result is checked afterwards."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
