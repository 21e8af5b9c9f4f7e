"""Computes the current query vectors of many users at once, for a caller who asks for vectors."""

import numpy as np

from nearkin.arrays import Floats
from nearkin.live.current_pairs import unchanged_rows
from nearkin.live.state import ServingState
from nearkin.query.user_embedding import UserEmbedding


def user_vectors(state: ServingState, users: list[str]) -> tuple[list[str], Floats]:
    """The users who have a vector, and their vectors, with their recent events folded in."""
    model = state.model
    rows = unchanged_rows(state, users)
    have_vector = rows >= 0  # these users' stored vectors still hold; the others are computed
    vectors = np.empty((len(users), model.score.match.keys.shape[1]), np.float32)
    if have_vector.any():
        vectors[have_vector] = model.queries(rows[have_vector])
    for place in (rows < 0).nonzero()[0].tolist():
        embedding = UserEmbedding(state.space, state.user_state(users[place]))
        if embedding.exists:
            vectors[place] = embedding.vector[0]
            have_vector[place] = True
    return [users[place] for place in have_vector.nonzero()[0].tolist()], vectors[have_vector]
