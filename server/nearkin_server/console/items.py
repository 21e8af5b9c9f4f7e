"""The console's pages about items: the list of them, one of them, and the map.

Each page defines a function `read`, which runs in a thread on the model's chosen version, and
returns the template's values. An item's "audience" is the users most likely to take it.
"""

from typing import Any

import numpy as np
from starlette.responses import Response

from nearkin.pipeline.recommender import Recommender
from nearkin.query.request import Request
from nearkin.query.shelf import Shelf
from nearkin_server.console import cards, item_map, search
from nearkin_server.console.page_request import PageRequest

_FEW = 6  # users of an item's audience, or matches of a search on the map


async def show_all(page_request: PageRequest) -> Response:
    """The items that match the search `q`, or else all by popularity. `kind` narrows them."""
    words = page_request["q"].strip()

    def read(recommender: Recommender) -> dict[str, Any]:
        popularity = recommender.state.popularity
        if words:
            rows = search.items_with(recommender, words)
        else:
            rows = np.argsort(-popularity, kind="stable")
        are_hidden = cards.hidden(recommender, rows)
        kinds = {
            "all": rows,
            "new": rows[rows >= len(recommender.items.trained)],
            "hidden": rows[are_hidden],
            "unlisted": rows[~recommender.items.shown[rows] & ~are_hidden],
        }
        kind = page_request["kind"] if page_request["kind"] in kinds else "all"
        return {
            "kind": kind,
            "counts": {name: len(of_kind) for name, of_kind in kinds.items()},
            "found": cards.page(recommender, kinds[kind], page_request.page_number),
            "most": int(popularity[rows].max(initial=1)),
        }

    return await page_request.show("items", words=words, **await page_request.view(read))


async def show_one(page_request: PageRequest) -> Response:
    """One item, with its similar items, what is bought with it, and on request its audience."""

    def read(recommender: Recommender) -> dict[str, Any]:
        [id] = recommender.id_normalizer.items([page_request["id"]])
        basket = Request(history=[id], shelf=Shelf.TOGETHER)
        has_baskets = Shelf.TOGETHER in cards.shelves(recommender, basket)
        return {
            "similar": cards.similar(recommender, id),
            "item": cards.cards(recommender, [id])[0],
            "together": cards.offer(recommender, basket) if has_baskets else None,
            "audience": recommender.audience(id, _FEW) if page_request["audience"] else None,
        }

    return await page_request.show("item", **await page_request.view(read))


async def show_map(page_request: PageRequest) -> Response:
    """The map around the item `id` or the best match of `q`, or else of the most popular items."""
    words = page_request["q"].strip()

    def read(recommender: Recommender) -> dict[str, Any]:
        found = []
        if words:
            rows = search.items_with(recommender, words)[:_FEW]
            found = cards.cards_of_rows(recommender, rows)
        id = page_request["id"] or (found[0].id if found else "")
        if id:
            return {"found": found, "map": item_map.around(recommender, id, page_request["colour"])}
        return {"found": found, "map": item_map.overview(recommender, page_request["colour"])}

    return await page_request.show("map", words=words, **await page_request.view(read))
