"""Sets a new model beside the live one: aligns its vectors, and records how they differ."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.vocabulary import Vocabulary
from nearkin.jobs.gate import Gate
from nearkin.manifest import Review
from nearkin.model import Model
from nearkin.ranking.request import Request
from nearkin.ranking.servable import Servable

_COMPARED_LISTS = 500
_ALIGNED_ROWS = 50_000


def reviewed(new: Model, live: Model | None, version: int, gate: Gate) -> Model:
    """`live` is that version's model, or None if it cannot be read."""
    rotation = None if live is None else _rotation(new.servable, live.servable)
    moved = None if live is None else _moved(new, live)
    review = Review(
        against=version,
        reasons=gate.objections(new, live, moved),
        moved=moved,
        aligned=rotation is not None,
    )
    warnings = *new.manifest.warnings, *(_lost_attributes(new, live, version) if live else ())
    manifest = replace(new.manifest, review=review, warnings=warnings)
    return Model(replace(new.servable, rotation=rotation), manifest)


def _lost_attributes(new: Model, live: Model, version: int) -> Iterator[str]:
    ours, theirs = (set(m.servable.catalog.attributes.column_names) for m in (new, live))
    if lost := sorted(theirs - ours):
        yield (
            f"Version {version} has the attributes {', '.join(lost)}, and this one has not, so "
            "requests that filter by them will fail. Check --items."
        )


def _moved(new: Model, live: Model) -> float | None:
    """The share of the top 10 that changed, for a sample of the users that both know."""
    users = new.servable.graph.users
    rows, _ = _in_both(users, live.servable.graph.users, _COMPARED_LISTS)
    requests = [Request(user) for user in users.ids.take(rows).to_pylist()]
    lists = (model.recommender.recommend(requests) for model in (new, live))
    changed = [
        len(set(after.items) - set(before.items)) / len(after)
        for after, before in zip(*lists, strict=True)
        if len(after)
    ]
    return float(np.mean(changed)) if changed else None


def _rotation(new: Servable, live: Servable) -> Floats | None:
    """The rotation that brings the vectors closest to the live ones (orthogonal Procrustes).

    Queries and keys turn together, so no dot product changes.
    """
    ours, theirs = new.score.match, live.score.match
    if ours.keys.shape[1] != theirs.keys.shape[1]:
        return None
    agreement = np.zeros((ours.keys.shape[1],) * 2)
    for vectors, targets, ids, target_ids in (
        (new.queries, live.queries, new.graph.users, live.graph.users),
        (ours.keys.__getitem__, theirs.keys.__getitem__, new.graph.items, live.graph.items),
    ):
        rows, target_rows = _in_both(ids, target_ids, _ALIGNED_ROWS)
        source, target = vectors(rows), live.exported(targets(target_rows))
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
