"""The page that tells, for one request, what each stage did."""

from typing import Any

from starlette.responses import Response

from nearkin.errors import InputError, NotFoundError
from nearkin.pipeline.recommender import Recommender
from nearkin.pipeline.trace import SEARCH_DEPTH, trace_of
from nearkin_server.console import cards, finding
from nearkin_server.console.asking import request_of, with_filter
from nearkin_server.console.visit import Visit

_MATCHES = 5


async def show(visit: Visit) -> Response:
    """`absent` is the id of an item to look for in the list, or words of its title."""
    placements = list(visit.model.placements.by_name)
    try:
        found = await _traced(visit)
    except (InputError, NotFoundError) as error:
        return await visit.show("why", 400, placements=placements, mistake=str(error))
    return await visit.show("why", placements=placements, mistake="", depth=SEARCH_DEPTH, **found)


async def _traced(visit: Visit) -> dict[str, Any]:
    request = request_of(visit.request.query_params, visit.model.placements, visit["placement"])
    answerer = visit.answerer(request)
    words = visit["absent"].strip()

    def look(recommender: Recommender) -> dict[str, Any]:
        matches = []
        if words:
            rows = finding.items_with(recommender, words)[:_MATCHES]
            matches = cards.cards(recommender, recommender.items.ids(rows))
        filtered = with_filter(request, visit["filter"], recommender)
        absent = matches[0].id if matches else None
        trace = trace_of(recommender, filtered, absent, personal=not answerer.is_popular)
        return {
            "answerer": answerer,
            "clicked": cards.cards(recommender, request.history),
            "size": len(recommender.items),
            "offer": cards.offer(recommender, filtered, popular=answerer.is_popular),
            "trace": trace,
            "matches": matches,
        }

    return await visit.view(look, answerer.version)
