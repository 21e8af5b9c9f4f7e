"""Compares a new model with the live one: aligns its vectors, and records the gate's verdict.

A job calls this just before it stores the model as a new version. The gate is the set of checks
that a version must pass to replace the live one. Aligning rotates the exported vectors, so that
they can be mixed with the live version's.
"""

from dataclasses import replace

import numpy as np

from nearkin.jobs.alignment import aligned, in_both
from nearkin.jobs.gate import Gate
from nearkin.jobs.live_version import LiveVersion
from nearkin.jobs.placement_needs import unmet_needs
from nearkin.manifest import Review
from nearkin.model import Model
from nearkin.query.request import Request

_COMPARED_LISTS = 500  # users whose top 10 is compared


def reviewed(
    new: Model,
    live: LiveVersion,
    gate: Gate,
    held_by: int | None = None,
    *,
    starts_afresh: bool = False,
    placements: str = "",
) -> Model:
    """The new model, aligned to the live one, with the gate's objections in its manifest.

    `held_by` is a version of the same export and settings that was rolled back, which is itself an
    objection. A model that `starts_afresh` does not take the name of the live version's vector
    space. `placements` is the TOML of the model's placements, whose needs the new version must
    still meet.
    """
    trained = new.trained
    space = ""
    moved = None
    warnings = new.manifest.warnings
    if live.model is None:
        warnings = (f"The gate could not read all of the live version. {live.problem}", *warnings)
    else:
        trained, shares_space = aligned(new.trained, live.model.trained, live.deleted)
        if shares_space and not starts_afresh:
            space = live.model.manifest.space
        moved = _top_10_change(new, live.model)
    reasons = gate.objections(new, live, moved)
    reasons += tuple(unmet_needs(new, live.model, placements))
    if held_by is not None:
        reasons += (
            f"Version {held_by} was rolled back, and this one has the same export and settings. "
            "The rollback holds until they change, or a version is promoted.",
        )
    review = Review(live.version, reasons, moved, aligned=bool(space), held_by=held_by)
    manifest = replace(new.manifest, review=review, warnings=warnings, space=space)
    return Model(trained, manifest)


def _top_10_change(new: Model, live: Model) -> float | None:
    """The share of the top 10 that changed, for a sample of the users that both know."""
    users = new.trained.graph.users
    rows, _ = in_both(users, live.trained.graph.users, _COMPARED_LISTS)
    requests = [Request(user) for user in users.ids.take(rows).to_pylist()]
    new_lists = new.recommender.recommend(requests)
    live_lists = live.recommender.recommend(requests)
    changed = [
        len(set(after.items) - set(before.items)) / len(after)
        for after, before in zip(new_lists, live_lists, strict=True)
        if len(after)
    ]
    return float(np.mean(changed)) if changed else None
