"""Joins the shards of a distributed training into one model, on rank 0.

Each process (rank) holds the rows of its own users. They are sent to rank 0 in blocks and written
to memory-mapped temporary files, so that they need not fit in its memory.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import pairwise
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from nearkin.arrays import Rows
from nearkin.data.histories import COLUMNS, Histories
from nearkin.data.vocabulary import Vocabulary
from nearkin.files import using_temporary_files
from nearkin.ranks import ALONE, Ranks
from nearkin.scoring.quantized import Int8Matrix, Vectors
from nearkin.trained.feedback import NegativeFeedback
from nearkin.trained.model import TrainedModel

_USERS_AT_ONCE = 1 << 15


@using_temporary_files()
def assembled(share: TrainedModel) -> TrainedModel:
    """On rank 0, the model with the users of all ranks. Other ranks get their `share` back.

    Every rank must call this, since all take part in the transfers.
    """
    ranks = share.graph.ranks
    if ranks.size == 1:
        return share
    merge = _UserInterleaver(share.graph.users, ranks)
    pairs = merge.histories(share.graph.pairs)
    events = share.events and merge.histories(share.events)
    queries = _merged_queries(share.score.match.queries, merge, ranks)
    feedback = None if share.feedback is None else _merged_feedback(share.feedback, ranks)
    if ranks.rank:
        return share

    matrix = pairs.matrix(pairs.weights, len(share.graph.items))
    graph = replace(share.graph, users=merge.users, matrix=matrix, times=pairs.times, ranks=ALONE)
    score = replace(share.score, match=replace(share.score.match, queries=queries))
    return replace(share, graph=graph, events=events, feedback=feedback, score=score)


def _merged_queries(queries: Vectors, merge: "_UserInterleaver", ranks: Ranks) -> Vectors:
    """The vectors (queries) of all users, quantized if rank 0's are."""
    columns = ranks.agreed(queries.columns if isinstance(queries, Int8Matrix) else None)
    first = queries.shape[1] - ranks.agreed(queries.shape[1])  # skip the columns that rank 0 lacks
    if columns is None:
        return merge.rows(queries[:])
    if not isinstance(queries, Int8Matrix):
        queries = Int8Matrix.of(queries[:, first:], columns)
    return Int8Matrix(merge.rows(queries.codes), merge.rows(queries.rows), columns)


def _merged_feedback(feedback: NegativeFeedback, ranks: Ranks) -> NegativeFeedback:
    merge = _UserInterleaver(feedback.users, ranks)
    return replace(feedback, users=merge.users, events=merge.histories(feedback.events))


class _UserInterleaver:
    """Puts what the ranks have for each of their users into the order of all the users' ids."""

    def __init__(self, users: Vocabulary, ranks: Ranks) -> None:
        ids = users.ids
        step = -(-_USERS_AT_ONCE // ranks.size)
        bounds = ranks.agreed([ids[row].as_py() for row in range(step, len(ids), step)])
        cuts = (bisect_left(ids, bound, key=lambda name: name.as_py()) for bound in bounds)
        self._ranks = ranks
        self._blocks = list(pairwise([0, *cuts, len(ids)]))
        self._orders: list[Rows] = []
        merged = [ids[:0]]
        for parts in self._received(ids[start:end] for start, end in self._blocks):
            block, rows = Vocabulary.encode(pa.concat_arrays(parts))
            self._orders.append(np.argsort(rows).astype(np.int32))
            merged.append(block.ids)
        self.users = Vocabulary(pa.concat_arrays(merged))

    def rows(self, array: NDArray[Any]) -> NDArray[Any]:
        """Merge an array that has a row for each of a rank's users."""
        blocks = enumerate(self._received(array[start:end] for start, end in self._blocks))
        ordered = ({"rows": np.concatenate(parts)[self._orders[n]]} for n, parts in blocks)
        return np.asarray(_memory_mapped(ordered).get("rows", array))  # only rank 0 gets any

    def histories(self, own: Histories) -> Histories:
        """Merge the ranks' histories, numbering their steps anew."""
        index = sparse.get_index_dtype(maxval=self._ranks.total(len(own.items)) + 1)

        def blocks() -> Iterator[dict[str, NDArray[Any]]]:
            steps = 0
            sent = (own.take(np.arange(*block)) for block in self._blocks)
            for n, parts in enumerate(self._received(sent)):
                block = Histories.stacked(parts).take(self._orders[n]).counted_from(steps)
                steps = int(block.step.max(initial=steps))
                columns = {name: getattr(block, name) for name in COLUMNS}
                for name in "items", "steps":
                    columns[name] = None if columns[name] is None else columns[name].astype(index)
                yield {name: c for name, c in columns.items() if c is not None}

        starts = np.append(0, self.rows(own.lengths).cumsum())
        return replace(own, starts=starts, **_memory_mapped(blocks()))

    def _received(self, blocks: Iterator[Any]) -> Iterator[list[Any]]:
        """On rank 0, every rank's part of each block."""
        return filter(None, map(self._ranks.collect, blocks))


def _memory_mapped(blocks: Iterator[dict[str, NDArray[Any]]]) -> dict[str, Any]:
    """Each name's blocks as one array, which lies in a temporary file."""
    files: dict[str, IO[bytes]] = {}
    last_parts: dict[str, NDArray[Any]] = {}  # for each array's dtype and the shape of its rows
    lengths = Counter[str]()
    arrays = {}
    with ExitStack() as stack:
        for block in blocks:
            for name, part in block.items():
                if name not in files:
                    files[name] = stack.enter_context(TemporaryFile())
                files[name].write(part.ravel().data)
                last_parts[name] = part
                lengths[name] += len(part)
        for name, part in last_parts.items():
            files[name].write(b"\0")  # an empty file cannot be mapped
            files[name].flush()
            shape = lengths[name], *part.shape[1:]
            arrays[name] = np.asarray(np.memmap(files[name], part.dtype, "r", shape=shape))
    return arrays
