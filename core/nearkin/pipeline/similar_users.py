"""Lookalikes: the users whose taste vectors are nearest to those of some seed users.

A taste is a unit vector that is made from a user's items, whatever the model's method: see
`tastes/`. The search also knows how active each user is, and lookalikes give that no weight.
"""

import numpy as np

from nearkin.arrays import Floats, Mask
from nearkin.data.terms import unit
from nearkin.errors import InputError, NotFoundError
from nearkin.live.current_pairs import current_pairs, unchanged_rows
from nearkin.live.state import ServingState
from nearkin.pipeline.user_search import FoundUsers, UserSearch
from nearkin.query.filters import Filter
from nearkin.tastes.item_vectors import DIM


def similar_users(
    search: UserSearch, seeds: list[str], k: int, filter: Filter | None
) -> tuple[list[str], list[float]]:
    """The best k users other than the seeds, and their cosines to the seeds' mean taste."""
    if not seeds:
        raise InputError("users is empty. Name those whose lookalikes you want.")
    owners = search.state.updates.merges.owners(seeds)
    known, tastes = tastes_of(search.state, list(dict.fromkeys(owners)))
    if not known:
        others = ", nor any of the others" if len(seeds) > 1 else ""
        raise NotFoundError(f"The user {seeds[0]!r} has no events{others}. Check the ids.")
    direction = unit(tastes.sum(axis=0, keepdims=True))[0]
    left_out = set(known)

    def admits(found: FoundUsers) -> Mask:
        are_seeds = np.fromiter(map(left_out.__contains__, found.ids), bool, len(found.ids))
        return ~are_seeds

    activity_weight = np.float32(0)
    query = np.append(direction, activity_weight)
    ids, cosines = search.best(query, k, filter, admits)
    return ids, np.clip(cosines, -1, 1).tolist()


def tastes_of(state: ServingState, users: list[str]) -> tuple[list[str], Floats]:
    """The users who have at least one item, and their taste vectors: (users, DIM)."""
    tastes = state.model.tastes
    rows = unchanged_rows(state, users)
    vectors = np.empty((len(users), DIM), np.float32)
    have_items = rows >= 0
    vectors[have_items] = tastes.users.tastes[rows[have_items]]
    changed = (rows < 0).nonzero()[0]  # no stored profile holds for these
    if len(changed):
        pairs = current_pairs(state, [users[place] for place in changed.tolist()])
        vectors[changed] = tastes.profiles_of(pairs).tastes[:]
        have_items[changed] = pairs.lengths > 0
    return [users[place] for place in have_items.nonzero()[0].tolist()], vectors[have_items]
