"""Runs an embedder's `fit`, and checks that its result meets the plugin contract.

An embedder is a plugin's embedding method. Unsuitable data and a lack of memory are refused before
the fit. Arrays of a wrong shape, and scores that are not finite, are refused after it, with an
error that names the plugin.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import fields
from importlib import import_module

import numpy as np

from nearkin.data.graph import Graph
from nearkin.distributed.shared_fit import shared
from nearkin.errors import InputError, NearkinError, PluginError, refusing_exit
from nearkin.machine import available_memory, require_memory
from nearkin.plugin.roles import Embedder
from nearkin.plugin.run import Run
from nearkin.scoring.embedding import Embedding
from nearkin.scoring.part import ContractError
from nearkin.scoring.query_batch import QueryBatch
from nearkin.threads import limit_threads

_REFIT_GROWTH = 1.25  # a validated fit leaves room for the refit, which has more data
_USERS_ENCODED = 256  # sampled to check that the vectors made from histories are finite
_USERS_SCORED = 8  # sampled to check that the scores are finite


def room_to_fit(run: Run) -> float:
    """The most bytes of memory that a method's `cost` may ask for."""
    return available_memory() / _growth(run)


def limited(threads: int | None) -> AbstractContextManager[object]:
    """`limit_threads`, for SciPy's own BLAS too, which a fit would load only later."""
    import_module("scipy.linalg")
    return limit_threads(threads)


def fit(embedder: Embedder, graph: Graph, run: Run) -> Embedding:
    """The embedder's result, checked, with every array as contiguous float32."""
    if run.ranks.size > 1 and embedder.spread:
        graph, run = shared(embedder, graph, run)
    _refuse_unsuitable(embedder, graph, run)
    with blamed_on(f"method {embedder.name}"), limited(run.threads):
        embedding = embedder.fit(graph, run)
        if not isinstance(embedding, Embedding):
            raise ContractError(f"a {type(embedding).__name__}, not an Embedding")
        for name in embedding.options.keys() - {field.name for field in fields(embedder)}:
            raise ContractError(f"a value for {name}, which is not one of its options")
        embedding = embedding.checked(graph)
        _require_finite_scores(embedding, graph)
        return embedding


def _require_finite_scores(embedding: Embedding, graph: Graph) -> None:
    """Refuse NaN or infinite scores, which make empty lists. Finite arrays can still give them."""
    score = embedding.score

    def some_users(count: int) -> QueryBatch:
        rows = np.unique(np.linspace(0, len(graph.users) - 1, count).astype(np.int64))
        return QueryBatch.of(graph, rows, in_order=score.reads_order)

    with np.errstate(all="ignore"):
        vectors = {"queries": embedding.queries, "keys": embedding.keys}
        if embedding.fold_in:
            histories = some_users(_USERS_ENCODED).histories
            vectors["an encoder with queries"] = score.match.encode(histories)
        for name, rows in vectors.items():
            # No dot product exceeds the larger of its two vectors' squared lengths.
            squared_lengths = np.einsum("ij,ij->i", rows, rows)
            if np.isnan(squared_lengths).any():
                raise ContractError(f"{name} that are NaN")
            if np.isinf(squared_lengths).any():
                raise ContractError(f"{name} so large that their scores overflow")
        if not np.isfinite(score.scores(some_users(_USERS_SCORED))).all():
            raise ContractError("a model whose scores are NaN or infinite")


@contextmanager
def blamed_on(plugin: str) -> Iterator[None]:
    """Name this plugin in the block's errors, except in those that nearkin raises for the user."""
    try:
        with refusing_exit(f"The {plugin}"):
            yield
    except ContractError as breach:
        raise PluginError(
            f"The {plugin} returned {breach}. Nothing was stored. "
            "Choose another method, or report this to its author."
        ) from None
    except NearkinError:
        raise
    except Exception as error:
        error.add_note(f"Raised by the {plugin}.")
        raise


def lacking(embedder: Embedder, graph: Graph) -> str | None:
    """What the embedder needs and the data lacks, with the remedy, as part of an error message."""
    if embedder.uses_order and not graph.has_order:
        return (
            "learns from the order of a user's events, and this log gives none. Name a column of "
            "times with --time, or of positions with --order"
        )
    if embedder.uses_text and not graph.catalog.attributes.num_columns:
        return "reads titles and attributes, and there are none. Give a table of them with --items"
    return None


def _refuse_unsuitable(embedder: Embedder, graph: Graph, run: Run) -> None:
    if embedder.bipartite_only and not graph.bipartite:
        raise InputError(
            f"{embedder.name} needs users and items, and this is a plain graph. "
            "Use it with `nearkin train`, or choose another method."
        )
    lack = lacking(embedder, graph)
    if lack:
        raise InputError(f"{embedder.name} {lack}, or choose another method.")
    cost = embedder.cost(graph)
    if cost is not None:
        require_memory(cost.memory * _growth(run), f"Fitting {embedder.name}", cost.remedy)


def _growth(run: Run) -> float:
    return 1.0 if run.validation is None else _REFIT_GROWTH
