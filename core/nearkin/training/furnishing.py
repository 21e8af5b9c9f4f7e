"""What a version takes from the log besides its score, whatever the method."""

from dataclasses import replace

import numpy as np

from nearkin.data.graph import Graph
from nearkin.data.interactions import Interactions
from nearkin.ranking.marks import Marks
from nearkin.ranking.servable import Servable
from nearkin.shelves.stock import Stock


def furnished(servable: Servable, log: Interactions, graph: Graph) -> Servable:
    events, ranks = servable.events, log.ranks
    has_repeats = bool(ranks.max(len(log) > graph.matrix.nnz))
    has_types = len(log.weighting.types) > 1 or log.weighting.goal
    if events is None and (has_repeats or has_types):  # an undo takes back one event
        events = replace(graph.histories, baskets=None)
    marks = None
    if ranks.total(len(log.marks or ())):
        own = log.marks or log.select(np.zeros(len(log), bool))
        marks = Marks.of(replace(own, ranks=ranks).aligned())
    stock = Stock.of(log, has_repeats=has_repeats)
    return replace(servable, events=events, marks=marks, stock=stock)
