"""Makes a user's query vector with a sequence model such as SASRec, stored as an ONNX graph."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Rows
from nearkin.data.histories import Histories
from nearkin.scoring.encoder import Encoder
from nearkin.scoring.onnx_graph import runnable
from nearkin.scoring.part import Sizes, checked_array

_EVENTS_PER_BATCH = 2048  # about how many events, over all users, go through the graph in one run


@dataclass(frozen=True, eq=False)
class SequenceEncoder(Encoder):
    """An ONNX graph from the vectors of the latest events, oldest first, to a query.

    Histories of one length run together, so the graph meets no padding. An empty one gives zeros.
    """

    kind = "onnx"
    reads_order = True
    graph: NDArray[np.uint8]  # from (users, events, width) to (users, dim)
    vectors: Floats  # (items, width)
    events: int  # how many of a history's latest events it reads

    def __post_init__(self) -> None:
        _ = self.dim  # runs the graph once: a bad one fails at load, and a good one is warmed up

    def checked(self, sizes: Sizes) -> Self:
        vectors = checked_array("an encoder's vectors", self.vectors, sizes.items, None)
        return self if vectors is self.vectors else replace(self, vectors=vectors)

    @cached_property
    def dim(self) -> int:
        one_event = np.zeros((1, 1, self.vectors.shape[1]), np.float32)
        [query] = self._run(one_event)
        return len(query)

    def __call__(self, histories: Histories) -> Floats:
        return self._encoded(self._latest(histories))

    def shares(self, history: Histories, events: Rows) -> Floats:
        """Each item's contribution: how the query changes when that item is left out.

        An item that is too far back for the encoder to read contributes nothing.
        """
        latest = self._latest(history)
        items = history.summed.items[events]
        read = np.flatnonzero(np.isin(items, latest.items))
        copies = latest.take(np.zeros(len(read), int))  # one for each item that is read
        left_out = items[read][copies.people]
        without = copies.where(copies.items != left_out)
        shares = np.zeros((len(events), self.dim), np.float32)
        shares[read] = self._encoded(latest) - self._encoded(without)
        return shares

    @cached_property
    def _run(self) -> Callable[[Floats], Floats]:
        return runnable(self.graph.tobytes())

    def _latest(self, histories: Histories) -> Histories:
        """The events that the graph reads. A step has no order, so its items are sorted."""
        ordered = histories.in_order()
        items = ordered.items[np.lexsort((ordered.items, ordered.step))]
        resorted = Histories(ordered.starts, items, ordered.weights, steps=ordered.steps)
        return resorted.latest(self.events)

    def _encoded(self, latest: Histories) -> Floats:
        queries = np.zeros((len(latest), self.dim), np.float32)
        for length in set(latest.lengths.tolist()) - {0}:
            same_length = np.flatnonzero(latest.lengths == length)
            batch_size = _EVENTS_PER_BATCH // length + 1
            for start in range(0, len(same_length), batch_size):
                users = same_length[start : start + batch_size]
                events = latest.starts[users, None] + np.arange(length)  # (users, length)
                queries[users] = self._run(self.vectors[latest.items[events]])
        return queries
