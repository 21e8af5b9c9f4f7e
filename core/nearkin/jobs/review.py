"""Sets a new model beside the live one: aligns its vectors, and records how they differ."""

from dataclasses import replace

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.vocabulary import Vocabulary
from nearkin.jobs.gate import Gate
from nearkin.jobs.live_version import LiveVersion
from nearkin.manifest import Review
from nearkin.model import Model
from nearkin.query.request import Request
from nearkin.trained.model import TrainedModel

_COMPARED_LISTS = 500
_ALIGNED_ROWS = 50_000


def reviewed(new: Model, live: LiveVersion, gate: Gate, held_by: int | None = None) -> Model:
    """`held_by` is a version of the same export and settings that was rolled back."""
    rotation = None
    moved = None
    warnings = new.manifest.warnings
    if live.model is None:
        warnings = (f"The gate could not read all of the live version. {live.problem}", *warnings)
    else:
        rotation = _rotation(new.trained, live.model.trained)
        moved = _moved(new, live.model)
    reasons = gate.objections(new, live, moved)
    if held_by is not None:
        reasons += (
            f"Version {held_by} was rolled back, and this one has the same export and settings. "
            "The rollback holds until they change, or a version is promoted.",
        )
    review = Review(live.version, reasons, moved, aligned=rotation is not None, held_by=held_by)
    manifest = replace(new.manifest, review=review, warnings=warnings)
    return Model(replace(new.trained, rotation=rotation), manifest)


def _moved(new: Model, live: Model) -> float | None:
    """The share of the top 10 that changed, for a sample of the users that both know."""
    users = new.trained.graph.users
    rows, _ = _in_both(users, live.trained.graph.users, _COMPARED_LISTS)
    requests = [Request(user) for user in users.ids.take(rows).to_pylist()]
    lists = (model.recommender.recommend(requests) for model in (new, live))
    changed = [
        len(set(after.items) - set(before.items)) / len(after)
        for after, before in zip(*lists, strict=True)
        if len(after)
    ]
    return float(np.mean(changed)) if changed else None


def _rotation(new: TrainedModel, live: TrainedModel) -> Floats | None:
    """The rotation that brings the vectors closest to the live ones (orthogonal Procrustes).

    Queries and keys turn together, so no dot product changes.
    """
    ours = new.score.match
    theirs = live.score.match
    if ours.keys.shape[1] != theirs.keys.shape[1]:
        return None
    agreement = np.zeros((ours.keys.shape[1],) * 2)
    for vectors, targets, ids, target_ids in (
        (new.queries, live.queries, new.graph.users, live.graph.users),
        (ours.keys.__getitem__, theirs.keys.__getitem__, new.graph.items, live.graph.items),
    ):
        rows, target_rows = _in_both(ids, target_ids, _ALIGNED_ROWS)
        source = vectors(rows)
        target = live.exported(targets(target_rows))
        # Users and items count alike, whatever their number and the length of their vectors.
        agreement += source.T @ target / (np.linalg.norm(source) * np.linalg.norm(target) or 1)
    if not agreement.any():
        return None
    left, _, right = np.linalg.svd(agreement)
    return np.asarray(left @ right, np.float32)


def _in_both(ours: Vocabulary, theirs: Vocabulary, most: int) -> tuple[Rows, Rows]:
    """The rows in each of an evenly spread sample of their common ids."""
    their_rows = theirs.rows(ours)
    rows = np.flatnonzero(their_rows >= 0)
    rows = rows[:: max(1, -(-len(rows) // most))]
    return rows, their_rows[rows]
