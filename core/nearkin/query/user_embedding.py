"""One user's query vector, and the scores that the trained method gives items for that user.

The method is the embedding algorithm, such as ALS. Its score is a "match" of the user's vector with
an item's, plus "lifts" from any other terms, such as an item-to-item table. One `UserEmbedding`
lasts for one request, so the retrievers and the ranker's features share its results.

The method can read only the items that it was trained on, whose rows come first. So in a history, a
newer item is replaced by its "proxy", a trained item with similar text, or else is left out.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.cached import cached
from nearkin.kernels.vectors import add_entries
from nearkin.query.item_space import ItemSpace
from nearkin.query.user_state import UserState
from nearkin.scoring.query_batch import MOST_EVENTS, QueryBatch


@dataclass(eq=False)
class UserEmbedding:
    """The user's vector and score terms, each computed when a stage first needs it."""

    space: ItemSpace
    user: UserState
    matches: Floats | None = None  # with every trained item, if `match_together` has set them

    @cached
    def trained_rows(self) -> Rows:
        """For each event of `user.history`: its item, or that item's proxy, or -1.

        `user.history` is the events that are scored, oldest first. `user.has_changed` is False only
        for a trained user who is just as training left them, and so has no new item.
        """
        items = self.user.history.items
        return self.space.trained_rows(items) if self.user.has_changed else items

    @cached
    def recent_rows(self) -> Rows:
        """The part of `trained_rows` for `user.recent`, the last few events of `user.history`."""
        return self.trained_rows[len(self.trained_rows) - len(self.user.recent.items) :]

    @cached
    def person(self) -> QueryBatch:
        """The user as a batch of one, with only the events that the method can read.

        The batch has two histories: `user.scored`, the latest `MOST_EVENTS` events as of this
        request, and `user.trained`, the events that training saw. A known user's trained vector is
        shifted by the difference between the two.
        """
        user = self.user
        events = user.scored
        if user.has_changed and events.items.max(initial=0) >= self.space.trained_size:
            # Some items are new: put in their proxies, and drop those that have none.
            events = replace(events.in_order(), items=self.trained_rows)
            events = events.where(self.trained_rows >= 0)
        trained = user.trained.latest(MOST_EVENTS)
        return QueryBatch(events, np.array([user.row]), trained, np.array([user.has_changed]))

    @property
    def exists(self) -> bool:
        """Whether the method knows the user, or any of their items."""
        return self.user.row >= 0 or len(self.person.histories.items) > 0

    @cached
    def vector(self) -> Floats:
        """The user's query vector: (1, dim)."""
        return self.space.match.queries_of(self.person)

    @cached
    def lifts(self) -> Floats | None:
        """(trained items,): what the terms beside the vectors add to each score."""
        lifts = self.space.score.lifts(self.person)
        return None if lifts is None else lifts[0]

    def matches_of(self, items: Rows) -> Floats:
        """The part of the score that comes from the vectors."""
        return self.space.match.of_items(self.vector[0], items)

    def scores_of(self, items: Rows) -> Floats:
        return self.lifted(self.matches_of(items), items)

    def lifted(self, matches: Floats, items: Rows) -> Floats:
        """Add the `lifts` to these items' `matches` in place, which gives their whole scores."""
        if self.lifts is not None:
            add_entries(matches, self.lifts, items)
        return matches


def encode_together(embeddings: Sequence[UserEmbedding]) -> list[Floats]:
    """Compute and cache the users' vectors. Each costs less when they are made in a row."""
    return [embedding.vector for embedding in embeddings]


def match_together(embeddings: Sequence[UserEmbedding]) -> None:
    """Set each user's `matches` by one matrix product, which is cheaper than many searches."""
    vectors = np.vstack(encode_together(embeddings))
    products = embeddings[0].space.match.against(vectors)
    for embedding, matches in zip(embeddings, products, strict=True):
        embedding.matches = matches
