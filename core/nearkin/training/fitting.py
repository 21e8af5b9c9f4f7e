"""Runs an embedder, and holds it to its contract."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import fields

from threadpoolctl import threadpool_limits

from nearkin.data.graph import Graph
from nearkin.distributed.shared_fit import shared
from nearkin.errors import InputError, NearkinError, PluginError
from nearkin.machine import available_memory, require_memory
from nearkin.plugin.roles import Embedder
from nearkin.plugin.run import Run
from nearkin.scoring.embedding import Embedding
from nearkin.scoring.part import BreachError

_REFIT_GROWTH = 1.25  # a validated fit leaves room for the refit, which has more data
_PAIRS_WORTH_THREADS = 500_000


def room_to_fit(run: Run) -> float:
    """The bytes that a method's `cost` may name."""
    return available_memory() / _growth(run)


def limited(threads: int | None, blas: int = 1) -> AbstractContextManager[object]:
    """BLAS's threads spin while they wait, so beside other work they pay only in long products."""
    return threadpool_limits({"blas": blas, "openmp": threads})  # type: ignore[no-any-return]


def fit(embedder: Embedder, graph: Graph, run: Run) -> Embedding:
    """The embedder's result, checked, with every array as contiguous float32."""
    if run.ranks.size > 1 and embedder.spread:
        graph, run = shared(embedder, graph, run)
    _refuse_unsuitable(embedder, graph, run)
    blas = run.threads if graph.matrix.nnz > _PAIRS_WORTH_THREADS else 1
    with blamed_on(f"method {embedder.name}"), limited(run.threads, blas):
        embedding = embedder.fit(graph, run)
        if not isinstance(embedding, Embedding):
            raise BreachError(f"a {type(embedding).__name__}, not an Embedding")
        for name in embedding.options.keys() - {field.name for field in fields(embedder)}:
            raise BreachError(f"a value for {name}, which is not one of its options")
        return embedding.checked(graph)


@contextmanager
def blamed_on(plugin: str) -> Iterator[None]:
    try:
        yield
    except BreachError as breach:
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
    """What it needs and the data has not, with the remedy."""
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
    if lack := lacking(embedder, graph):
        raise InputError(f"{embedder.name} {lack}, or choose another method.")
    if (cost := embedder.cost(graph)) is not None:
        require_memory(cost.memory * _growth(run), f"Fitting {embedder.name}", cost.remedy)


def _growth(run: Run) -> float:
    return 1.0 if run.validation is None else _REFIT_GROWTH
