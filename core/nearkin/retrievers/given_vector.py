"""Retrieves by a vector that the request gives, in place of a user or an item that it names.

The vector is one that the model has exported. A user's vector gets that user's best items, and an
item's vector gets similar items. Both retrievers cover the items that came after training too.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.cached import cached
from nearkin.data.terms import unit
from nearkin.query.item_space import ItemSpace
from nearkin.query.query import Query
from nearkin.query.scored import NO_ITEMS, Scored
from nearkin.retrievers.lifted_search import best_with_lifts
from nearkin.retrievers.retriever import Retriever
from nearkin.scoring.match import Match
from nearkin.scoring.quantized import lengths_of
from nearkin.trained.model import TrainedModel
from nearkin.trained.vector_index import VectorIndex

_SPARE = 16  # extra candidates, since a matrix product rounds differently from served scores
_LENGTH_WEIGHT = 5e-4  # so little that it only orders items of one direction


@dataclass(frozen=True, eq=False)
class UserVectorRetriever(Retriever):
    """The items that a user with this vector would get, by the match of vectors alone."""

    name = "user vector"
    index: VectorIndex
    vector: Floats  # (1, dim)

    def retrieve(self, query: Query, count: int) -> Scored:
        space = query.space
        eligible = query.eligible[: space.trained_size]

        def matches(items: Rows) -> Floats:
            return space.match.of_items(self.vector[0], items)

        nearest = self.index.search(space.match, self.vector, eligible, count)
        trained = best_with_lifts(
            nearest, matches, None, eligible, count, space.ties, is_exact=self.index.exact
        )
        new: Rows = space.trained_size + query.eligible[space.trained_size :].nonzero()[0]
        if len(new) > count + _SPARE:
            estimates = space.match.against_new(self.vector[0])[new - space.trained_size]
            new = Scored(new, estimates).best(count + _SPARE, space.ties).items
        return Scored.joined([trained, Scored(new, matches(new))]).best(count, space.ties)


@dataclass(frozen=True, eq=False)
class ItemVectorRetriever(Retriever):
    """The items whose vectors have the highest cosine to this one.

    Items with the same few users may share a direction. Of those, the nearer in length is first.
    """

    name = "item vector"
    model: TrainedModel
    vector: Floats  # (1, dim)

    def retrieve(self, query: Query, count: int) -> Scored:
        space = query.space
        found = Scored.joined([self._trained(query, count), self._new(query)])
        return found.best(count, space.ties)

    def _trained(self, query: Query, count: int) -> Scored:
        keys = Match(self.vector, query.space.match.keys)  # without any bias
        eligible = query.eligible[: query.space.trained_size]
        index = self.model.directions
        if index is None:
            items: Rows = eligible.nonzero()[0]
        else:
            items = index.search(keys, self._direction, eligible, count)
        products = keys.of_items(self._direction[0], items)
        return Scored(items, self._cosines(products, self.model.key_lengths[items]))

    def _new(self, query: Query) -> Scored:
        """Score the new items that have text or users. The others share an uninformative vector."""
        space = query.space
        if space.size == space.trained_size:
            return NO_ITEMS
        products, lengths = _new_products_and_lengths(space, self._direction[0])
        places = (query.eligible[space.trained_size :] & (lengths > 0)).nonzero()[0]
        return Scored(space.trained_size + places, self._cosines(products, lengths)[places])

    def _cosines(self, products: Floats, lengths: Floats) -> Floats:
        length = np.linalg.norm(self.vector)
        lengths = np.maximum(lengths, np.float32(1e-30))
        # The root lets even a slight difference outweigh the rounding of a cosine.
        mismatch = (np.abs(lengths - length) / (lengths + length)) ** 0.25
        return np.asarray(products / lengths - np.float32(_LENGTH_WEIGHT) * mismatch)

    @cached
    def _direction(self) -> Floats:
        return unit(self.vector)


def _new_products_and_lengths(space: ItemSpace, direction: Floats) -> tuple[Floats, Floats]:
    """Each new item's key: its product with `direction`, and its length.

    The length is 0 for an item with neither text nor users.
    """
    from_text = space.match.from_text
    from_users = space.match.from_users
    products = from_text.products(np.append(direction, np.float32(0)))
    lengths = from_text.lengths
    if len(from_users.items):
        places = from_users.items - space.trained_size
        keys = from_users.keys[:, :-1]
        products[places] = keys @ direction
        lengths = lengths.copy()
        lengths[places] = lengths_of(keys)
    return products, lengths
