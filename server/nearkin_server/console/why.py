"""The console's page Why, which explains one list of recommendations.

It tells what each stage of the pipeline, such as retrieval, ranking and the rules, did to the list.
It can also tell which stage left out an item that one asks about.
"""

from typing import Any

from starlette.responses import Response

from nearkin.errors import InputError, NotFoundError
from nearkin.pipeline.recommender import Recommender
from nearkin.pipeline.trace import SEARCH_DEPTH, trace_of
from nearkin_server.console import cards, search
from nearkin_server.console.page_request import PageRequest
from nearkin_server.console.request_form import request_of, with_filter

_MATCHES = 5  # items that are offered for the words under "Why not this item?"


async def show(page_request: PageRequest) -> Response:
    """The address describes a request. Its `absent` is the id or title of an item to ask about."""
    placements = list(page_request.model.placements.by_name)
    try:
        found = await _traced(page_request)
    except (InputError, NotFoundError) as error:
        return await page_request.show("why", 400, placements=placements, mistake=str(error))
    return await page_request.show(
        "why", placements=placements, mistake="", depth=SEARCH_DEPTH, **found
    )


async def _traced(page_request: PageRequest) -> dict[str, Any]:
    request = request_of(
        page_request.request.query_params, page_request.model.placements, page_request["placement"]
    )
    answerer = page_request.answerer(request)
    words = page_request["absent"].strip()

    def read(recommender: Recommender) -> dict[str, Any]:
        matches = []
        if words:
            rows = search.items_with(recommender, words)[:_MATCHES]
            matches = cards.cards_of_rows(recommender, rows)
        filtered = with_filter(request, page_request["filter"], recommender)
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

    return await page_request.view(read, answerer.version)
