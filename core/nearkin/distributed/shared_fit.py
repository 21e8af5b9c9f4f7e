"""Shares a fit among ranks.

Rank 0 runs the job as it would alone. For each fit it hands the others their parts, so only rank 0
needs the data, the store and the event log.
"""

import mmap
import pickle
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NoReturn, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from nearkin.data.graph import Graph
from nearkin.distributed.cluster import Cluster
from nearkin.errors import InputError
from nearkin.files import using_temporary_files
from nearkin.plugin.ranks import ALONE, Ranks, Spread
from nearkin.plugin.roles import Embedder
from nearkin.plugin.run import Checkpoint, Run
from nearkin.plugin.validation import Validation
from nearkin.scoring.embedding import Embedding, WarmStart

T = TypeVar("T")
Fit: TypeAlias = Callable[[Embedder, Graph, Run], Embedding]


@dataclass(frozen=True)
class _Part:
    embedder: Embedder
    graph: Graph
    validation: Validation | None
    rng: np.random.Generator
    warm: WarmStart | None
    checkpoint: Checkpoint | None

    def fitted(self, fit: Fit, run: Run) -> Embedding:
        validation = self.validation and replace(self.validation, ranks=run.ranks)
        shared = {"rng": self.rng, "warm": self.warm, "checkpoint": self.checkpoint}
        return fit(self.embedder, self.graph, replace(run, validation=validation, **shared))  # type: ignore[arg-type]


@dataclass(frozen=True)
class _CheckpointCopy(Checkpoint):
    """What rank 0's held when the fit began. Only rank 0's is written."""

    arrays: dict[str, NDArray[Any]] | None

    def save(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        pass

    def load(self) -> dict[str, NDArray[Any]] | None:
        return self.arrays


def lead(embedder: Embedder, graph: Graph, run: Run, fit: Fit) -> Embedding:
    """As rank 0: the embedding of the whole graph."""
    cluster, by_users = cast(Cluster, run.ranks), embedder.spread is Spread.USERS
    copy = run.checkpoint and _CheckpointCopy(Path(), run.checkpoint.load())
    graph = replace(graph, events=None, anonymous=None)  # ranks share only the pairs
    validation = run.validation and replace(run.validation, graph=graph, replay=None)
    shares = (_by_users if by_users else _copies)(graph, validation, cluster.size)
    warm = None if by_users else run.warm
    parts = (_Part(embedder, *share, run.rng, warm, copy) for share in shares)
    own, pairs = replace(next(parts), checkpoint=run.checkpoint), []
    for rank, part in enumerate(parts, 1):
        cluster.send(part, rank)
        pairs.append(part.graph.matrix.nnz)
        del part
    counts = ", ".join(f"{count:,}" for count in (own.graph.matrix.nnz, *pairs))
    run.progress(f"sharing {embedder.name} among {cluster.size} ranks, with {counts} pairs")
    embedding = own.fitted(fit, run)
    if not by_users:
        return embedding
    queries = [embedding.queries, *map(cluster.receive, range(1, cluster.size))]
    return replace(embedding, queries=np.vstack(queries), nodes=None, warm=None)


def follow(run: Run, fit: Fit) -> NoReturn:
    """As any other rank: fit what rank 0 sends. The process ends when rank 0's job does."""
    cluster = cast(Cluster, run.ranks)
    while True:
        part: _Part = cluster.receive(0)
        queries = part.fitted(fit, run).queries
        if part.embedder.spread is Spread.USERS:
            cluster.send(queries, 0)
        del part, queries


def parked(value: T, ranks: Ranks) -> T:
    """Among several ranks, a copy whose arrays lie in temporary files until they are read.

    So rank 0, which has to keep all the data, holds no more of it in memory than the others.
    """
    if ranks is ALONE:
        return value
    arrays: list[pickle.PickleBuffer] = []
    rest = pickle.dumps(value, protocol=5, buffer_callback=arrays.append)
    return cast(T, pickle.loads(rest, buffers=map(_mapped, arrays)))


def _mapped(array: pickle.PickleBuffer) -> mmap.mmap | bytearray:
    with using_temporary_files(), TemporaryFile() as file:
        size = file.write(array.raw())
        file.flush()
        return mmap.mmap(file.fileno(), size, access=mmap.ACCESS_COPY) if size else bytearray()


def _by_users(
    graph: Graph, validation: Validation | None, size: int
) -> Iterator[tuple[Graph, Validation | None]]:
    """Runs of users with about as many pairs each."""
    cuts = np.searchsorted(graph.matrix.indptr, np.arange(1, size) * graph.matrix.nnz // size)
    for users in np.split(np.arange(len(graph.users)), cuts):
        if validation is None:
            _require_some(users, size)
            yield graph.among(users), None
        else:
            own = validation.among(users)
            _require_some(own.users, size)
            yield own.graph, own


def _copies(
    graph: Graph, validation: Validation | None, size: int
) -> Iterator[tuple[Graph, Validation | None]]:
    for rank in range(size):
        if validation is not None:
            _require_some(validation.users[rank::size], size)
        yield graph, validation and replace(validation, users=validation.users[rank::size])


def _require_some(users: NDArray[Any], size: int) -> None:
    if not len(users):
        raise InputError(f"The data has too few users to share among {size} ranks. Use fewer.")
