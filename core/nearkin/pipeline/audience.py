"""An item's audience: the users most likely to take the item next.

A user's score is `activity * exp(TASTE_WEIGHT * cosine of their taste and the item)`. Its logarithm
is an inner product with the user's profile, so a vector index finds the best users. Activity is a
decayed count of the user's items, taste is a unit vector made from those items, and the profile
holds both: see `tastes/`.
"""

import math
from functools import partial

import numpy as np
import pyarrow.compute as pc

from nearkin.arrays import Floats
from nearkin.data.terms import unit
from nearkin.live.current_pairs import current_pairs
from nearkin.live.state import ServingState
from nearkin.pipeline.audience_exclusions import may_get_item
from nearkin.pipeline.user_search import Bonus, UserSearch
from nearkin.query.filters import Filter
from nearkin.query.query import Query
from nearkin.query.scored import Scored
from nearkin.query.user_embedding import UserEmbedding
from nearkin.retrievers.similar import SimilarRetriever
from nearkin.tastes.tastes import TASTE_WEIGHT

_SIMILAR_ITEMS = 10  # similar trained items whose vectors stand in for a new item's


def audience(
    search: UserSearch, item: int, k: int, filter: Filter | None, *, include_seen: bool
) -> tuple[list[str], list[float]]:
    """The ids and scores of the best k users. A user of average activity and taste scores 1."""
    state = search.state
    model = state.model
    has_repeats = model.shelves is not None and model.shelves.repurchase is not None
    # A user who has viewed the item may go on to buy it, and one who has bought it may buy again.
    may_return = model.weighting.goal or (include_seen and has_repeats)
    bonus = _bonus_for_own_users(search, item) if may_return else None
    activity_weight = np.float32(1)
    query = np.append(_direction(state, item), activity_weight)
    admits = partial(may_get_item, state, item, include_seen)
    ids, products = search.best(query, k, filter, admits, bonus)
    return ids, np.exp(TASTE_WEIGHT * products).tolist()


def _direction(state: ServingState, item: int) -> Floats:
    """The item's unit vector in taste space. A new item borrows from similar trained items."""
    vectors = state.model.tastes.items
    if item < len(vectors):
        vector = vectors[np.array([item])]
    else:
        similar = _similar_trained_items(state, item)
        weights = np.maximum(similar.scores, 0)[None]
        vector = weights @ unit(vectors[similar.items])
    return np.asarray(unit(vector)[0])


def _similar_trained_items(state: ServingState, item: int) -> Scored:
    space = state.space
    nobody = state.users.as_trained(-1)
    are_trained = np.arange(space.size) < space.trained_size
    query = Query(space, nobody, UserEmbedding(space, nobody), are_trained)
    retriever = SimilarRetriever(state.model, space, state.popularity, np.array([item]))
    return retriever.retrieve(query, _SIMILAR_ITEMS)


def _bonus_for_own_users(search: UserSearch, item: int) -> Bonus:
    """A score bonus for the users who already have an event on the item.

    They are far likelier to take the item than others, the more so the fewer they are.
    """
    state = search.state
    graph = state.model.graph
    entries = np.flatnonzero(graph.matrix.indices == item)
    trained = graph.matrix.indptr.searchsorted(entries, "right") - 1  # the row of each entry

    changed_rows = trained[~search.recent.unchanged[trained]]
    changed = graph.users.ids.take(changed_rows).to_pylist()
    recent = _who_still_has(state, item, changed + _users_with_recorded_event(state, item))

    # In the final score, this bonus becomes a factor of `rarity`.
    rarity = (len(graph.users) + 1) / max(float(state.popularity[item]), 1)
    return Bonus(trained, recent, amount=max(math.log(rarity), 0) / TASTE_WEIGHT)


def _users_with_recorded_event(state: ServingState, item: int) -> list[str]:
    [item_id] = state.items.ids(np.array([item]))
    users: list[str] = []
    for block in state.updates.events:
        are_on_item = pc.equal(block.table["item"], item_id)
        users += block.table["user"].filter(are_on_item).unique().to_pylist()
    return users


def _who_still_has(state: ServingState, item: int, users: list[str]) -> list[str]:
    """Those of these users who have the item now, under the ids that they were merged into."""
    owners = list(set(state.updates.merges.owners(users)))
    pairs = current_pairs(state, owners)
    return [owners[place] for place in pairs.people[pairs.items == item].tolist()]
