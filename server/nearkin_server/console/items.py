"""The pages about items: the list of them, one of them, and the map."""

from typing import Any

import numpy as np
from starlette.responses import Response

from nearkin.pipeline.recommender import Recommender
from nearkin.query.request import Request
from nearkin.query.shelf import Shelf
from nearkin_server.console import cards, finding, item_map
from nearkin_server.console.visit import Visit

_FEW = 6


async def show_all(visit: Visit) -> Response:
    words = visit["q"].strip()

    def look(recommender: Recommender) -> dict[str, Any]:
        popularity = recommender.state.popularity
        if words:
            rows = finding.items_with(recommender, words)
        else:
            rows = np.argsort(-popularity, kind="stable")
        are_hidden = cards.hidden(recommender, rows)
        kinds = {
            "all": rows,
            "new": rows[rows >= len(recommender.items.trained)],
            "hidden": rows[are_hidden],
            "unlisted": rows[~recommender.items.shown[rows] & ~are_hidden],
        }
        kind = visit["kind"] if visit["kind"] in kinds else "all"
        return {
            "kind": kind,
            "counts": {name: len(those) for name, those in kinds.items()},
            "found": cards.page(recommender, kinds[kind], visit.page_number),
            "most": int(popularity[rows].max(initial=1)),
        }

    return await visit.show("items", words=words, **await visit.view(look))


async def show_one(visit: Visit) -> Response:
    def look(recommender: Recommender) -> dict[str, Any]:
        [id] = recommender.id_normalizer.items([visit["id"]])
        basket = Request(history=[id], shelf=Shelf.TOGETHER)
        has_baskets = Shelf.TOGETHER in cards.shelves(recommender, basket)
        return {
            "similar": cards.similar(recommender, id),
            "item": cards.cards(recommender, [id])[0],
            "together": cards.offer(recommender, basket) if has_baskets else None,
            "audience": recommender.audience(id, _FEW) if visit["audience"] else None,
        }

    return await visit.show("item", **await visit.view(look))


async def show_map(visit: Visit) -> Response:
    """Around `id`, or around the best match of `q`, or else the most popular items."""
    words = visit["q"].strip()

    def look(recommender: Recommender) -> dict[str, Any]:
        found = []
        if words:
            rows = finding.items_with(recommender, words)[:_FEW]
            found = cards.cards(recommender, recommender.items.ids(rows))
        id = visit["id"] or (found[0].id if found else "")
        if id:
            return {"found": found, "map": item_map.around(recommender, id, visit["colour"])}
        return {"found": found, "map": item_map.overview(recommender, visit["colour"])}

    return await visit.show("map", words=words, **await visit.view(look))
