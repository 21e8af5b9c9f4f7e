"""The page on which one clicks items as a new visitor."""

from dataclasses import replace
from typing import Any

from starlette.responses import Response

from nearkin.arrays import Rows
from nearkin.pipeline.recommender import Recommender
from nearkin.query.request import LONGEST_QUERY, Request
from nearkin.query.shelf import Shelf
from nearkin.query.user_state import NO_ROWS
from nearkin_server.console import cards
from nearkin_server.console.asking import clicks_of
from nearkin_server.console.visit import Visit

_FOUND_A_PAGE = 6
_MOST_FOUND = 60


async def show(visit: Visit) -> Response:
    """The clicks are the request's `history`, so nothing is recorded."""
    words = visit["q"].strip()[:LONGEST_QUERY]
    clicks = clicks_of(visit.request.query_params)

    def look(recommender: Recommender) -> dict[str, Any]:
        clicked = cards.cards(recommender, clicks)
        history = [card.id for card in clicked]
        request = Request(history=history, include_seen=False)
        shelves = [shelf for shelf in cards.shelves(recommender, request) if shelf != Shelf.AGAIN]
        request = replace(request, shelf=visit.shelf(shelves))
        [before] = recommender.recommend([replace(request, history=history[:-1] or history)])

        found: Rows = NO_ROWS
        corrected = ""
        if words:
            [answer] = recommender.recommend([Request(k=_MOST_FOUND, query=words, prefix=True)])
            found = recommender.items.rows(answer.items)
            corrected = answer.corrected_query
        return {
            "clicked": clicked,
            "found": cards.page(recommender, found, visit.page_number, _FOUND_A_PAGE),
            "corrected": corrected,
            "offer": cards.offer(recommender, request),
            "shelves": shelves,
            "shelf": request.shelf,
            "before": before.items,
        }

    return await visit.show("try", words=words, **await visit.view(look))
