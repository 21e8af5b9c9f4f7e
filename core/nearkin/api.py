"""The top-level functions of the Python API: `read`, `train`, `embed`, `save` and `load`."""

from collections.abc import Mapping
from os import PathLike, environ
from typing import Any

from nearkin.data.interactions import Interactions
from nearkin.data.read_options import ReadOptions
from nearkin.errors import InputError
from nearkin.jobs.gate import Gate
from nearkin.jobs.job import store_successor
from nearkin.model import Model
from nearkin.nodes import embed as embedding
from nearkin.nodes.edges import read_edges
from nearkin.nodes.vectors import NodeVectors
from nearkin.plugin.registry import Registry
from nearkin.plugin.roles import Embedder
from nearkin.plugin.run import quiet
from nearkin.reading import load as reading
from nearkin.store.store import Store
from nearkin.store.with_log import load_current
from nearkin.training.recipe import DEFAULT_METHOD, PluginChoice, Recipe
from nearkin.training.train import train_model


def read(data: object, **options: Any) -> Interactions:
    """Read a log. The options are the CLI's reading flags, as in `user="borrower"`."""
    return reading.load(data, ReadOptions.configure(options), Registry()).interactions


def train(
    data: object,
    method: str | Embedder = DEFAULT_METHOD,
    *,
    items: object | None = None,
    items_encoding: str | None = None,
    items_partial: bool = False,
    items_id: str | None = None,
    items_title: str | None = None,
    items_group: str | None = None,
    items_table: str | None = None,
    items_decimal: str | None = None,
    items_status: str | None = None,
    users: object | None = None,
    users_id: str | None = None,
    users_table: str | None = None,
    users_encoding: str | None = None,
    users_decimal: str | None = None,
    transforms: Mapping[str, Mapping[str, Any]] | None = None,
    index: str | None = None,
    text_encoder: str | PathLike[str] | None = None,
    include_seen: bool = False,
    split: str | None = None,
    ranker: bool | None = None,
    tune: int = 0,
    seed: int = 0,
    threads: int | None = None,
    device: str = "cpu",
    **options: Any,
) -> Model:
    """Train a model in memory, on `Interactions` or anything that `read` takes.

    `items` and `users` are tables of attributes, which the keywords with those prefixes describe.
    Other keywords are the method's options, as in `dim=64`.
    """
    registry = Registry()
    recipe = Recipe(
        method=_method(method, options),
        transforms=tuple(PluginChoice(*step) for step in (transforms or {}).items()),
        index=None if index is None else PluginChoice(index),
        text_encoder=None if text_encoder is None else str(text_encoder),
        include_seen=bool(include_seen),
        split=split,
        ranker=ranker,
        seed=seed,
        threads=threads,
        device=str(device),
        tune=tune,
    )
    recipe.check(registry)
    log = reading.load(data, ReadOptions(), registry)
    table_options = ReadOptions(
        items_encoding=items_encoding,
        items_partial=items_partial,
        items_id=items_id,
        items_title=items_title,
        items_group=items_group,
        items_table=items_table,
        items_decimal=items_decimal,
        items_status=items_status,
        users_id=users_id,
        users_table=users_table,
        users_encoding=users_encoding,
        users_decimal=users_decimal,
    )
    catalog = None if items is None else reading.load_items(items, table_options, registry, log)
    events = reading.with_users(log, users, table_options, registry)
    return train_model(events, recipe, registry, origin=log.origin, catalog=catalog)


def embed(
    edges: object,
    method: str | Embedder = embedding.DEFAULT_METHOD,
    *,
    directed: bool = False,
    bipartite: bool = False,
    seed: int = 0,
    threads: int | None = None,
    device: str = "cpu",
    **options: Any,
) -> NodeVectors:
    """Learn a vector for each node of a graph: `Interactions`, or anything that `read` takes.

    With `bipartite`, users and items stay apart, and their ids start with `user:` and `item:`.
    Other keywords are the method's options, as in `dim=64`.
    """
    registry = Registry()
    recipe = Recipe(_method(method, options), seed=seed, threads=threads, device=str(device))
    embedder = recipe.embedder(registry)
    log = read_edges(edges, ReadOptions(), registry)
    graph = embedding.graph_of(log.interactions, directed=directed, bipartite=bipartite)
    return embedding.embed_graph(graph, embedder, recipe.run(quiet))


def save(
    trained: Model, store: str | PathLike[str], model: str = "default", *, force: bool = False
) -> int:
    """Store a model as the next version and make it live, and give its number.

    If the gate refuses it, it is stored but not live, and `InputError` gives the reasons.
    """
    stored = Store(store).model(model)
    with stored.turn_to_train(quiet):
        version, stored_model = store_successor(trained, stored, Registry(), Gate())
        reasons = stored_model.manifest.objections
        if reasons and not force:
            raise InputError(
                f"Version {version} is stored, but not live. {' '.join(reasons)} If all is as it "
                f"should be, run `nearkin promote {version}`, or pass force=True."
            )
        stored.promote(version)
    return version


def load(
    store: str | PathLike[str],
    model: str = "default",
    version: int | None = None,
    *,
    events: str | None = None,
) -> Model:
    """Open a stored model, by default its live version, with what its event log holds by now.

    `events` is the log's URL. By default that is NEARKIN_EVENTS, or else the log in the store.
    """
    url = events or environ.get("NEARKIN_EVENTS")
    return load_current(Store(store).model(model), Registry(), url, version)


def _method(method: str | Embedder, options: dict[str, Any]) -> PluginChoice | Embedder:
    if isinstance(method, str):
        return PluginChoice(method, options)
    if not isinstance(method, Embedder):
        raise InputError(
            f"A method is a name, or an instance of an Embedder such as Mine(); got {method!r}."
        )
    return method.configure(method.settings() | options) if options else method
