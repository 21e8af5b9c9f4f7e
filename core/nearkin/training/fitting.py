"""Runs an embedder, and holds it to its contract."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from nearkin.arrays import Floats
from nearkin.data.graph import Graph
from nearkin.distributed import shared_fit
from nearkin.errors import InputError, NearkinError, PluginError
from nearkin.machine import available_memory, require_memory
from nearkin.plugin.roles import Embedder
from nearkin.plugin.run import Run
from nearkin.scoring.embedding import Embedding
from nearkin.scoring.history import FoldIn, Neighbours
from nearkin.scoring.mlp import Mlp

_REFIT_GROWTH = 1.25  # a validated fit leaves room for the refit, which has more data


def fit(embedder: Embedder, graph: Graph, run: Run) -> Embedding:
    """The embedder's result, checked, with every array as contiguous float32."""
    if run.ranks.size > 1 and embedder.spread:
        return shared_fit.lead(embedder, graph, run, fit_here)
    return fit_here(embedder, graph, run)


def room_to_fit(run: Run) -> float:
    """The bytes that a method's `cost` may name."""
    return available_memory() / _growth(run)


def fit_here(embedder: Embedder, graph: Graph, run: Run) -> Embedding:
    """This rank's part of a fit."""
    _refuse_unsuitable(embedder, graph, run)
    with _blamed_on(embedder), threadpool_limits(run.threads):
        embedding = embedder.fit(graph, run)
        if not isinstance(embedding, Embedding):
            raise _BreachError(f"a {type(embedding).__name__}, not an Embedding")
        for name in embedding.options.keys() - {field.name for field in fields(embedder)}:
            raise _BreachError(f"a value for {name}, which is not one of its options")
        return _checked(embedding, graph)


class _BreachError(Exception):
    """What an embedder returned and should not have."""


@contextmanager
def _blamed_on(embedder: Embedder) -> Iterator[None]:
    try:
        yield
    except _BreachError as breach:
        raise PluginError(
            f"The method {embedder.name} returned {breach}. Nothing was stored. "
            "Choose another method, or report this to its author."
        ) from None
    except NearkinError:
        raise
    except Exception as error:
        error.add_note(f"Raised by the method {embedder.name}.")
        raise


def _refuse_unsuitable(embedder: Embedder, graph: Graph, run: Run) -> None:
    if embedder.bipartite_only and not graph.bipartite:
        raise InputError(
            f"{embedder.name} needs users and items, and this is a plain graph. "
            "Use it with `nearkin train`, or choose another method."
        )
    if (cost := embedder.cost(graph)) is not None:
        require_memory(cost.memory * _growth(run), f"Fitting {embedder.name}", cost.remedy)


def _growth(run: Run) -> float:
    return 1.0 if run.validation is None else _REFIT_GROWTH


def _array(name: str, given: Floats, *shape: int | None) -> Floats:
    array = np.ascontiguousarray(given, np.float32)
    fits = array.ndim == len(shape) and all(
        wanted in (size, None) for size, wanted in zip(array.shape, shape, strict=True)
    )
    if not fits:
        wanted = ", ".join("any" if size is None else str(size) for size in shape)
        raise _BreachError(f"{name} of shape {array.shape}, where ({wanted}) is needed")
    if not np.isfinite(array).all():
        raise _BreachError(f"{name} with NaN or infinite values")
    return array


def _checked(embedding: Embedding, graph: Graph) -> Embedding:
    items = len(graph.items)
    queries = _array("queries", embedding.queries, len(graph.users), None)
    dim = queries.shape[1]
    if dim == 0:
        raise _BreachError("vectors of no width")
    fold_in = tuple(_checked_fold_in(part, items) for part in embedding.fold_in)
    if fold_in and sum(part.vectors.shape[1] for part in fold_in) != dim:
        raise _BreachError(f"fold-in vectors whose widths do not add up to {dim}")
    bias, nodes, warm = embedding.bias, embedding.nodes, embedding.warm
    return replace(
        embedding,
        queries=queries,
        keys=_array("keys", embedding.keys, items, dim),
        bias=None if bias is None else _array("a bias", bias, items),
        nodes=None if nodes is None else _array("node vectors", nodes, graph.n_nodes, None),
        neighbours=embedding.neighbours and _checked_neighbours(embedding.neighbours, items),
        mlp=embedding.mlp and _checked_mlp(embedding.mlp, dim),
        fold_in=fold_in,
        warm=warm and replace(warm, nodes=_array("a warm start", warm.nodes, graph.n_nodes, None)),
    )


def _checked_fold_in(part: FoldIn, items: int) -> FoldIn:
    vectors, offset = _array("fold-in vectors", part.vectors, items, None), part.offset
    if offset is not None:
        offset = _array("a fold-in offset", offset, vectors.shape[1])
    return replace(part, vectors=vectors, offset=offset)


def _checked_neighbours(neighbours: Neighbours, items: int) -> Neighbours:
    matrix = sparse.csr_array(neighbours.matrix, dtype=np.float32)
    if matrix.shape != (items, items):
        raise _BreachError(f"neighbours of shape {matrix.shape}, where {items, items} is needed")
    if (_array("neighbours", matrix.data, None) < 0).any():
        raise _BreachError("neighbours with negative values")
    matrix.sum_duplicates()
    return replace(neighbours, matrix=matrix)


def _checked_mlp(mlp: Mlp, dim: int) -> Mlp:
    output = _array("an MLP output", mlp.output, None)
    return Mlp(
        _array("MLP query weights", mlp.query_weights, dim, len(output)),
        _array("MLP key weights", mlp.key_weights, dim, len(output)),
        _array("an MLP bias", mlp.hidden_bias, len(output)),
        output,
        float(mlp.slope),
    )
