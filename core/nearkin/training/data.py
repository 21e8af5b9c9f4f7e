"""`TrainingData`: the graph and the summaries of a log that a model is built from."""

from dataclasses import dataclass
from typing import Self

from nearkin.activity.of_log import latest_stream
from nearkin.activity.stream import EventStream
from nearkin.data.graph import Graph
from nearkin.data.interactions import Interactions
from nearkin.data.weighting import Weighting
from nearkin.shelves.shelf_models import ShelfModels


@dataclass(frozen=True, eq=False)
class TrainingData:
    """What building a model needs of a log, so that the log itself need not stay in memory."""

    graph: Graph
    weighting: Weighting
    has_repeats: bool  # whether any user has several events on one item
    charts: ShelfModels  # the popular items, overall and by context: what an anonymous user gets
    latest: EventStream | None  # the log's last events, if the ranker reads recent activity

    @classmethod
    def of(cls, log: Interactions, graph: Graph, *, is_live: bool) -> Self:
        log = log.with_items(graph.items)
        charts = ShelfModels.fit_charts(log)
        return cls(
            graph,
            log.weighting,
            has_repeats=bool(log.ranks.max(len(log) > graph.matrix.nnz)),
            charts=charts,
            latest=latest_stream(log).coded(charts.contexts) if is_live else None,
        )
