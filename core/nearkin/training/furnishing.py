"""What a version takes from the log besides its score, whatever the method."""

from dataclasses import replace

from nearkin.data.graph import Graph
from nearkin.data.interactions import Interactions
from nearkin.ranking.marks import Marks
from nearkin.ranking.servable import Servable


def furnished(servable: Servable, log: Interactions, graph: Graph) -> Servable:
    events = servable.events
    if events is None and len(log) > graph.matrix.nnz:  # an undo takes back one event of a pair
        events = replace(graph.histories, baskets=None, types=None)
    return replace(servable, events=events, marks=Marks.of(log.marks) if log.marks else None)
