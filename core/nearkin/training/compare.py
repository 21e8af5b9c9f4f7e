"""Trains several methods as `train` would, and measures each on the same test.

This is the work of `nearkin evaluate`. The task is top-k recommendation or link prediction, and the
result is a table with a row for each baseline and each method: its metrics, and what its training
cost.
"""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import psutil

from nearkin.activity.of_log import latest_stream
from nearkin.data.catalog import Catalog
from nearkin.data.graph import Graph
from nearkin.data.interactions import Interactions
from nearkin.evaluation.baselines import POPULARITY
from nearkin.evaluation.cases import Test
from nearkin.evaluation.link_prediction import LabelledPairs, link_figures
from nearkin.evaluation.lists import MODEL, Lists, compared_lists, model_lists
from nearkin.evaluation.protocol import Split, new_pairs_to_test, pairs_to_test, steps_to_test
from nearkin.evaluation.top_k import Figures, top_k_figures
from nearkin.model import Model
from nearkin.plugin.registry import Registry
from nearkin.plugin.run import Progress
from nearkin.plugin.validation import Validation
from nearkin.training.fitting import limited
from nearkin.training.recipe import Recipe
from nearkin.training.train import train_model


@dataclass
class Usage:
    cpu_seconds: float = 0.0
    memory_mib: float = 0.0  # the process's peak


@dataclass(frozen=True)
class Row:
    figures: Figures
    usage: Usage = field(default_factory=Usage)  # of training
    options: Mapping[str, Any] = field(default_factory=dict)
    # On the items without training events, ranked among themselves.
    new_items: Figures | None = None


@dataclass(frozen=True)
class MethodComparison:
    task: str
    split: str
    counts: Mapping[str, int]  # of what was tested
    rows: Mapping[str, Row]  # by method, the baseline first


def compare_top_k(
    split: Split,
    recipes: Mapping[str, Recipe],
    ks: Sequence[int],
    registry: Registry,
    progress: Progress,
    *,
    replay: bool = False,
    catalog: Catalog | None = None,
) -> MethodComparison:
    """The recipes differ only in their method. Their transforms never see the test."""
    shared = next(iter(recipes.values()))
    train = shared.transformed(split.train, registry)
    graph = replace(Graph.of(train), catalog=catalog or Catalog())
    k = max(ks)
    new = new_pairs_to_test(graph, split.test)
    test = _test_of(graph, split, new, include_seen=shared.include_seen, replay=replay)
    earlier = latest_stream(train).events if replay and train.time is not None else None
    are_new = np.arange(len(graph.items) + len(graph.unsold)) >= len(graph.items)
    baselines: dict[str, Lists] = {}  # the same for every model

    def figures(lists: Lists) -> Figures:
        return top_k_figures(lists, graph.popularity, ks, shared.seed)

    def measure(model: Model) -> Row:
        lists = compared_lists(model.trained, test, k, earlier, progress)
        ours = lists.pop(MODEL)
        baselines.update(lists)
        apart = None if new is None else figures(model_lists(model.trained, new, k, are_new))
        return Row(figures(ours), new_items=apart)

    measured = _rows(train, recipes, measure, registry, progress, catalog)
    rows = {name: Row(figures(lists)) for name, lists in baselines.items()} | measured
    popular = baselines[POPULARITY]
    counts = {"users": int(popular.whose.max()) + 1, "pairs": int(popular.relevant.sum())}
    counts |= {"steps": len(popular.whose)} if replay else {}
    counts |= {"new_items": len(graph.unsold)} if new else {}
    return MethodComparison("top k, replayed" if replay else "top k", split.name, counts, rows)


def _test_of(
    graph: Graph, split: Split, new: Validation | None, *, include_seen: bool, replay: bool
) -> Test:
    """`new` has the test's pairs of new items, if any."""
    if new is not None and (graph.items.rows(split.test.items) < 0).all():
        return new  # every test item is new
    if replay:
        return steps_to_test(graph, split, include_seen)
    return pairs_to_test(graph, split.test, include_seen)


def compare_links(
    split: Split,
    non_edges: Interactions,
    recipes: Mapping[str, Recipe],
    registry: Registry,
    progress: Progress,
) -> MethodComparison:
    shared = next(iter(recipes.values()))
    train = shared.transformed(split.train, registry)
    graph = Graph.of(train)
    links = LabelledPairs.of(graph, split.test, non_edges)

    def measure(model: Model) -> Row:
        # The model's rows are its own: it lacks the items that only a capped heavy user had.
        own = LabelledPairs.of(model.trained.graph, split.test, non_edges)
        return Row(link_figures(own.scores(model.recommender), own.is_edge, shared.seed))

    baseline = link_figures(links.degrees(graph), links.is_edge, shared.seed)
    rows = {POPULARITY: Row(baseline), **_rows(train, recipes, measure, registry, progress)}
    counts = {"edges": len(split.test), "non_edges": len(non_edges)}
    return MethodComparison("link prediction", split.name, counts, rows)


def _rows(
    train: Interactions,
    recipes: Mapping[str, Recipe],
    measure: Callable[[Model], Row],
    registry: Registry,
    progress: Progress,
    catalog: Catalog | None = None,
) -> dict[str, Row]:
    rows = {}
    for label, recipe in recipes.items():
        with metered() as usage:
            recipe = replace(recipe, transforms=())
            model = train_model(train, recipe, registry, progress, catalog=catalog)
        with limited(1):  # a request's work is too small to share among threads
            rows[label] = replace(measure(model), usage=usage, options=model.manifest.options)
        del model
    return rows


@contextmanager
def metered() -> Iterator[Usage]:
    """Measure a block's CPU time and peak memory, sampled since the OS has one lifetime peak."""
    usage = Usage()
    process = psutil.Process()
    done = threading.Event()

    def watch() -> None:
        while True:
            usage.memory_mib = max(usage.memory_mib, process.memory_info().rss / 2**20)
            if done.wait(0.02):
                return

    watcher = threading.Thread(target=watch)
    start = time.process_time()
    watcher.start()
    try:
        yield usage
    finally:
        done.set()
        watcher.join()
        usage.cpu_seconds = time.process_time() - start
