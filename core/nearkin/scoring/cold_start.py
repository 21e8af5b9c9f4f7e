"""Cold start: scores the items that a version was not trained on, beside those that it was.

A version is the stored result of one training. A key is an item's vector, and the match is its dot
product with a user's query, or the output of `mlp`, a small network, if the method scores by one.

A new item gets a key from its text at once, and then more and more from the users who take it. New
items have the rows after the trained ones. An "unsold" item is a new one that was in the items
table at training, but had no events. There may be many, so a "ceiling" bounds their matches: a
retriever need not score them when it is below the score that a list demands.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.texts import Texts
from nearkin.kernels.vectors import weighted_row_sums
from nearkin.scoring.match import Match
from nearkin.scoring.text_keys import TextKeys

_MOST_KEPT = 4096  # the keys of up to this many new items are cached
_TERMS_WEIGHT = 0.7  # of text similarity beside the match, once both have the same spread
# About how many items estimate that spread: when all new items are scored, and when only some are.
_SAMPLE = 1000
_SMALL_SAMPLE = 100
_NO_PLACES = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class KeysFromText:
    """The keys of new items that have no users. Each is (dim + 1,), and ends in its bias."""

    first: int  # the row of the first new item
    size: int  # how many items there are in all
    blank: Floats  # the key of an item without text
    texts: Texts | None = None
    regression: TextKeys | None = None

    def of(self, items: Rows) -> Floats:
        if self.size - self.first <= _MOST_KEPT:
            return self._all.take(items - self.first, axis=0)
        return self._computed(items)

    def products(self, vector: Floats) -> Floats:
        """The dot product of a (dim + 1,) vector with the key of every new item."""
        if self.texts is None or self.regression is None:
            return np.full(self.size - self.first, self.blank @ vector)
        if self.size - self.first <= _MOST_KEPT:
            return np.asarray(self._all @ vector)
        products = self.texts.times(self.regression.weights @ vector, self.first, self.size)
        products += self.regression.offset @ vector
        products[self._are_blank] = self.blank @ vector
        return products

    def ceiling(self, vector: Floats) -> float:
        """A bound on `products` for the unsold items whose text is as the version stored it."""
        blank = float(self.blank @ vector)
        if self.regression is None:
            return blank
        if self.regression.longest_unsold is None:
            return np.inf
        bias = self.regression.offset[-1] * vector[-1]
        return max(blank, self.regression.longest_unsold * np.linalg.norm(vector[:-1]) + bias)

    @cached_property
    def lengths(self) -> Floats:
        """The length of each new item's key, without its bias. 0 for an item without text."""
        count = self.size - self.first
        lengths = np.zeros(count, np.float32)
        if self.texts is None or self.regression is None:
            return lengths
        for places in np.array_split(np.arange(count), count // _MOST_KEPT + 1):
            lengths[places] = np.linalg.norm(self.of(self.first + places)[:, :-1], axis=1)
        lengths[self._are_blank] = 0
        return lengths

    @cached_property
    def _all(self) -> Floats:
        return self._computed(np.arange(self.first, self.size))

    @cached_property
    def _are_blank(self) -> Mask:
        assert self.texts is not None
        return self.texts.blank(self.first, self.size)

    def _computed(self, items: Rows) -> Floats:
        if self.texts is None or self.regression is None:
            return np.tile(self.blank, (len(items), 1))
        values, terms, starts = self.texts.entries(items)
        keys = weighted_row_sums(
            self.regression.weights,
            len(self.blank),
            starts.astype(np.int64),
            terms.astype(np.int64),
            values,
        )
        keys += self.regression.offset
        keys[starts[1:] == starts[:-1]] = self.blank
        return keys


@dataclass(frozen=True, eq=False)
class KeysFromUsers:
    """The keys of the new items that have users."""

    items: Rows  # rising
    keys: Floats  # (items, dim + 1), each ending in its bias
    shrinkage: Floats  # (items,): the weight of the users in each key, beside the text's

    @classmethod
    def none(cls, dim: int) -> "KeysFromUsers":
        keys = np.empty((0, dim + 1), np.float32)
        return cls(np.empty(0, np.int64), keys, np.empty(0, np.float32))

    def find(self, items: Rows) -> tuple[Mask, Rows]:
        """Which of these items it has, and where."""
        if not len(self.items):
            return np.zeros(len(items), bool), self.items
        places = np.minimum(self.items.searchsorted(items), len(self.items) - 1)
        found = self.items[places] == items
        return found, places[found]


@dataclass(frozen=True, eq=False, kw_only=True)
class ColdStartMatch(Match):
    """A new item's key comes from its text at first, and more from its users with each one."""

    from_text: KeysFromText
    from_users: KeysFromUsers

    @classmethod
    def extending(
        cls, match: Match, from_text: KeysFromText, from_users: KeysFromUsers
    ) -> "ColdStartMatch":
        trained = match.queries, match.keys, match.bias, match.mlp, match.encoders
        return cls(*trained, from_text=from_text, from_users=from_users)

    def shrinkage(self, items: Rows) -> Floats:
        """The weight of each item's users since training in its key. 0 for a trained item."""
        shrinkage = np.zeros(len(items), np.float32)
        if len(self.from_users.items):
            found, places = self.from_users.find(items)
            shrinkage[found] = self.from_users.shrinkage[places]
        return shrinkage

    def vectors(self, items: Rows | slice) -> tuple[Floats, Floats | None]:
        keys, bias = super().vectors(items)
        if isinstance(items, slice):
            return keys, bias
        new = self._new_places(items)
        if len(new):
            new_keys = self._new_keys(items[new])
            keys[new] = new_keys[:, :-1]
            if bias is not None:
                bias[new] = new_keys[:, -1]
        return keys, bias

    def of_items(self, query: Floats, items: Rows) -> Floats:
        scores = super().of_items(query, items)
        new = self._new_places(items)
        if len(new):
            new_keys = self._new_keys(items[new])
            bias = None if self.bias is None else new_keys[:, -1]
            scores[new] = self.of_vectors(query, new_keys[:, :-1], bias)
        return scores

    def against(self, queries: Floats, items: Rows | slice = slice(None)) -> Floats:
        if isinstance(items, slice) or not len(self._new_places(items)):
            return super().against(queries, items)
        return self.against_vectors(queries, *self.vectors(items))

    def against_new(self, query: Floats, terms: Floats | None = None) -> Floats:
        """One query's match with every new item.

        With `terms`, a vector of term weights, each item's text similarity to it is added.
        """
        first = self.from_text.first
        size = self.from_text.size
        if self.mlp is None:
            vector = self._with_bias_factor(query)
            scores = self.from_text.products(vector)
            scores[self.from_users.items - first] = self.from_users.keys @ vector
        else:
            blocks = np.array_split(np.arange(first, size), (size - first) // _MOST_KEPT + 1)
            scores = np.concatenate([self.of_items(query, block) for block in blocks])
        texts = self.from_text.texts
        if terms is None or texts is None:
            return scores
        likeness = texts.times(terms, first, size)
        return _plus_text_similarity(
            scores, likeness, slice(None, None, len(scores) // _SAMPLE + 1)
        )

    def unsold_ceiling(self, query: Floats) -> float:
        """No unsold item matches the query better, unless it was upserted or has users."""
        if self.mlp is not None:
            return np.inf
        return self.from_text.ceiling(self._with_bias_factor(query))

    def against_some_new(self, query: Floats, terms: Floats, items: Rows) -> Floats:
        """As `against_new`, for only these items. A sample of all new items sets the scale."""
        first = self.from_text.first
        size = self.from_text.size
        assert self.from_text.texts is not None
        scored = np.concatenate(
            [items, np.arange(first, size, (size - first) // _SMALL_SAMPLE + 1)]
        )
        values, own_terms, starts = self.from_text.texts.entries(scored)
        owners = np.arange(len(scored)).repeat(np.diff(starts))
        likeness = np.bincount(owners, values * terms[own_terms], len(scored)).astype(np.float32)
        scores = self.of_items(query, scored)
        return _plus_text_similarity(scores, likeness, slice(len(items), None))[: len(items)]

    def _with_bias_factor(self, query: Floats) -> Floats:
        """The query with one more number, by which a new item's bias is multiplied."""
        return np.append(query, np.float32(self.bias is not None))

    def _new_places(self, items: Rows) -> Rows:
        """Where the new ones lie among these items."""
        if self.from_text.size == self.from_text.first:
            return _NO_PLACES
        return (items >= self.from_text.first).nonzero()[0]

    def _new_keys(self, items: Rows) -> Floats:
        keys = self.from_text.of(items)
        if len(self.from_users.items):
            found, places = self.from_users.find(items)
            keys[found] = self.from_users.keys[places]
        return keys


def _plus_text_similarity(scores: Floats, likeness: Floats, sample: slice) -> Floats:
    """Add the text similarity, scaled to the scores' standard deviation within the sample."""
    spread = max(_deviation(scores[sample]), 1e-12) / max(_deviation(likeness[sample]), 1e-3)
    return np.asarray(scores + _TERMS_WEIGHT * spread * likeness, np.float32)


def _deviation(values: Floats) -> float:
    """The standard deviation. For a few values, this takes a fifth of the time of NumPy's `std`."""
    centred = values - np.add.reduce(values) / len(values)
    return math.sqrt(centred.dot(centred) / len(values))
