"""The console's page Try, on which one clicks items as a new visitor, and sees the list follow."""

from dataclasses import replace
from typing import Any

from starlette.responses import Response

from nearkin.arrays import Rows
from nearkin.pipeline.recommender import Recommender
from nearkin.query.request import LONGEST_QUERY, Request
from nearkin.query.shelf import Shelf
from nearkin.query.user_state import NO_ROWS
from nearkin_server.console import cards
from nearkin_server.console.page_request import PageRequest
from nearkin_server.console.request_form import clicks_of

_FOUND_A_PAGE = 6  # search results shown at a time
_MOST_FOUND = 60  # search results in all


async def show(page_request: PageRequest) -> Response:
    """The clicks are the request's `history`, so nothing is recorded."""
    words = page_request["q"].strip()[:LONGEST_QUERY]
    clicks = clicks_of(page_request.request.query_params)

    def read(recommender: Recommender) -> dict[str, Any]:
        clicked = cards.cards(recommender, clicks)
        history = [card.id for card in clicked]
        request = Request(history=history, include_seen=False)
        shelves = [shelf for shelf in cards.shelves(recommender, request) if shelf != Shelf.AGAIN]
        request = replace(request, shelf=page_request.shelf(shelves))
        # The list before the last click, so that the page can mark what is new.
        [before] = recommender.recommend([replace(request, history=history[:-1] or history)])

        found, corrected = _search(recommender, words)
        return {
            "clicked": clicked,
            "found": cards.page(recommender, found, page_request.page_number, _FOUND_A_PAGE),
            "corrected": corrected,
            "offer": cards.offer(recommender, request),
            "shelves": shelves,
            "shelf": request.shelf,
            "before": before.items,
        }

    return await page_request.show("try", words=words, **await page_request.view(read))


def _search(recommender: Recommender, words: str) -> tuple[Rows, str]:
    """The rows of the items that a visitor's search would find, and the corrected query."""
    if not words:
        return NO_ROWS, ""
    [answer] = recommender.recommend([Request(k=_MOST_FOUND, query=words, prefix=True)])
    return recommender.items.rows(answer.items), answer.corrected_query
