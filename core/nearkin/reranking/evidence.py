"""What the reranker knows of a user for one list: their activity, touches and taste.

The reranker reorders a list that the caller sends. A touch is an earlier event of the user on one
of the list's items, and taste is the embedding method's score of each item for the user. Serving
and training both use these functions, so the reranker gets the same inputs in each.
"""

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.reranking import NO_ACTIVITY, NO_TOUCHES, Activity, Touches
from nearkin.kernels.reranking import find_touches, standard_scores
from nearkin.query.user_embedding import UserEmbedding
from nearkin.query.user_state import UserState
from nearkin.scoring.cold_start import ColdStartMatch

_MOST_TOUCHES = 100  # only the latest are read
_OWN_ITEMS = 8  # the user's latest items are scored too, to show what a high score is
_USERS_FOR_HALF_CONFIDENCE = 5  # the score of an item with this many users counts half
_CONFIDENCE_FROM_TEXT = 0.4  # of an item that the model knows only by its title and attributes


def activity_of(user: UserState) -> Activity:
    """How many events the user has, how long they have been idle, and their last event's type."""
    history = user.history
    if not len(history.items):
        return NO_ACTIVITY
    last_type = user.events.type_names[history.types[-1]] if history.type_count else ""
    return Activity(len(history.items), user.idle_seconds, last_type.lower())


def touches_of(user: UserState, rows: Rows, *, offers_again: bool) -> Touches:
    """The user's earlier events on the list's items, which are `rows`.

    A touch is *spent* if it gave the user an item that they will not want again. Where events have
    a goal type, such as a purchase, only a touch of that type is spent. With `offers_again`, as for
    a grocer's items, none is.
    """
    history = user.history
    if not len(history.items):
        return NO_TOUCHES
    seconds_ago = history.seconds_ago if history.has_times else np.zeros(len(history.items))
    seconds_ago = seconds_ago.astype(np.float64, copy=False)
    events, positions, seconds_spent = find_touches(
        rows, history.items, history.steps_ago, seconds_ago, _MOST_TOUCHES
    )
    if not len(events):
        return NO_TOUCHES

    are_spent = np.full(len(events), not offers_again)
    types = [""] * len(events)
    if history.type_count:
        codes = history.types[events]
        names = [name.lower() for name in user.events.type_names]
        types = [names[code] for code in codes.tolist()]
        if user.goal is not None:
            are_spent &= codes == user.goal
    steps_ago = history.steps_ago[events]
    return Touches(positions, steps_ago, seconds_ago[events], seconds_spent, are_spent, types)


def taste_of(embedding: UserEmbedding, popularity: Floats, rows: Rows, touches: Touches) -> Floats:
    """The method's scores of `rows`, standardized among the items that it knows, and 0 for others.

    `popularity` has each trained item's number of users. A row of -1 is an unknown item.
    """
    taste = np.zeros(len(rows), np.float32)
    if not embedding.exists:
        return taste
    confidence = _confidence(embedding, popularity, rows)
    owned = touches.positions[touches.are_spent]
    confidence[owned] = 0  # a method gives a user's own items high scores, which mean nothing here
    known = confidence.nonzero()[0]
    if len(known) < 2:  # there is nothing to compare
        return taste
    latest = embedding.user.history.items[-_OWN_ITEMS:]
    latest_trained = latest[latest < len(popularity)]
    scores = embedding.scores_of(np.concatenate([rows[known], latest_trained]))
    taste[known] = standard_scores(scores.astype(np.float32, copy=False), confidence[known])
    return taste


def _confidence(embedding: UserEmbedding, popularity: Floats, rows: Rows) -> Floats:
    """From 0 to 1: how much the method knows of each item."""
    users = popularity.take(rows, mode="clip")  # wrong for unknown and new items, which follow
    confidence = (users / (users + _USERS_FOR_HALF_CONFIDENCE)).astype(np.float32)
    confidence[rows < 0] = 0
    new = (rows >= len(popularity)).nonzero()[0]
    if len(new):
        confidence[new] = _confidence_in_new(embedding.space.match, rows[new])
    return confidence


def _confidence_in_new(match: ColdStartMatch, rows: Rows) -> Floats:
    """How much is known of items that came after training: from their users, or their text."""
    from_users = match.shrinkage(rows)
    texts = match.from_text.texts
    if texts is None or match.from_text.regression is None:
        return from_users
    _, _, starts = texts.entries(rows)
    have_text = starts[1:] > starts[:-1]
    confidence: Floats = np.maximum(from_users, _CONFIDENCE_FROM_TEXT * have_text)
    return confidence
