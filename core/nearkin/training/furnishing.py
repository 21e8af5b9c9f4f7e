"""What a version takes from the log besides its score, whatever the method."""

from dataclasses import replace

from nearkin.data.graph import Graph
from nearkin.data.interactions import Interactions
from nearkin.ranking.marks import Marks
from nearkin.ranking.servable import Servable
from nearkin.shelves.stock import Stock


def furnished(servable: Servable, log: Interactions, graph: Graph) -> Servable:
    events, has_repeats = servable.events, len(log) > graph.matrix.nnz
    if events is None and (has_repeats or log.weighting.goal):  # an undo takes back one event
        events = replace(graph.histories, baskets=None)
    marks = Marks.of(log.marks) if log.marks else None
    stock = Stock.of(log, has_repeats=has_repeats)
    return replace(servable, events=events, marks=marks, stock=stock)
