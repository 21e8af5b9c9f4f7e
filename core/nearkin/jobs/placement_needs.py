"""Checks that a new version has what the model's placements need.

A placement is a named place on a page, with stored settings and rules. These may name an attribute,
an item or a kind of list that a retrained version lacks. Such a version does not go live by itself,
and cannot join an A/B test.
"""

from collections.abc import Iterator

from nearkin.model import Model
from nearkin.pipeline.recommender import Recommender
from nearkin.placements.checks import examine
from nearkin.placements.mistakes import Place


def unmet_needs(new: Model, live: Model | None, placements: str) -> Iterator[str]:
    """An objection for each need that `new` does not meet.

    A need that the live version fails too is excused, or no version could ever pass.
    """
    if not placements:
        return
    newest = new  # the one that has read the event log furthest
    if live is not None and live.manifest.watermark > new.manifest.watermark:
        newest = live
    lacking = examine(placements, _as_served(new, newest)).lacking
    lacked_before: list[Place] = []
    if lacking and live is not None:
        of_live = examine(placements, _as_served(live, newest))
        lacked_before = [need.place for need in of_live.lacking]
    for need in lacking:
        if need.place in lacked_before:
            lacked_before.remove(need.place)  # one key may have several needs, so each excuses one
        else:
            yield f"It lacks what {need.path} needs. {need.message} Or change the placement first."


def _as_served(model: Model, newest: Model) -> Recommender:
    """The model with the upserts that `newest` knows of, since those may add attributes."""
    recommender = model.recommender
    items = recommender.items.changed(newest.trained.catalog.changes)
    return recommender.in_state(recommender.state.with_items(items))
