"""Retrieves the items most like some seed items, by their vectors and their texts."""

from dataclasses import dataclass, replace

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.cached import cached
from nearkin.data.terms import unit
from nearkin.features.meaning import MeaningSimilarity
from nearkin.kernels.selection import leading_items
from nearkin.query.item_space import ItemSpace
from nearkin.query.query import Query
from nearkin.query.scored import NO_ITEMS, Scored
from nearkin.retrievers.lifted_search import best_with_lifts
from nearkin.retrievers.retriever import Retriever
from nearkin.scoring.match import Match
from nearkin.scoring.quantized import lengths_of
from nearkin.trained.model import TrainedModel, support

_TEXT_WEIGHT = 0.6  # the largest weight of the texts' cosine, where that of the vectors has up to 1
_LEAST_VECTOR_WEIGHT = 0.5  # the vectors' weight falls to this if the seeds have text but few users
_MOST_SEEDS = 64  # only the latest seeds are read


@dataclass(frozen=True, eq=False)
class SimilarRetriever(Retriever):
    """The score is the mean cosine to the seeds' vectors, times the other item's `support`.

    That keeps items with few users from topping lists by chance. The lower an item's support, the
    more its text's similarity counts. An item with neither users nor text is similar to no other.
    """

    name = "similar"
    model: TrainedModel
    space: ItemSpace
    users: Floats  # how many users each item has
    seeds: Rows

    def retrieve(self, query: Query, count: int) -> Scored:
        if not len(self.seeds):
            return NO_ITEMS
        ties = self.space.ties
        size = self.space.trained_size
        eligible = query.eligible & self._are_comparable
        index = self.model.similar
        nearest: Rows
        if index is None:
            nearest = eligible[:size].nonzero()[0]
        else:
            nearest = index.search(self._plain, self._direction, eligible[:size], count)
        lifts = None if self._by_text is None else self._by_text[:size]
        is_exact = index is not None and index.exact
        trained = best_with_lifts(
            nearest, self._by_vectors, lifts, eligible[:size], count, ties, is_exact=is_exact
        )
        new = self._new_contenders(eligible, count)
        new_scores = self._by_vectors(new) + (0 if self._by_text is None else self._by_text[new])
        return Scored.joined([trained, Scored(new, new_scores)]).best(count, ties)

    def reasons(self, query: Query, causes: Rows, items: Rows) -> Floats:
        cosines = unit(self._plain.vectors(causes)[0]) @ unit(self._plain.vectors(items)[0]).T
        return np.asarray(cosines * np.isin(causes, self._seeds)[:, None])

    def _new_contenders(self, eligible: Mask, count: int) -> Rows:
        """The new items that have users, and of those without, the best by their text."""
        size = self.space.trained_size
        have_users = self.users[size:] > 0
        places = (eligible[size:] & have_users).nonzero()[0]
        if self._by_text is not None:
            by_text = leading_items(self._by_text[size:], eligible[size:] & ~have_users, count, 0.0)
            places = np.concatenate([places, by_text])
        return size + places

    def _by_vectors(self, items: Rows) -> Floats:
        """The vectors' part of these items' scores. It is 0 for an item without users."""
        scores = np.zeros(len(items), np.float32)
        have_users = self.users[items] > 0
        used = items[have_users]
        lengths = self.model.key_lengths.take(used, mode="clip")
        are_new = used >= self.space.trained_size
        if are_new.any():
            lengths[are_new] = lengths_of(self._plain.vectors(used[are_new])[0])
        cosines = self._plain.of_items(self._direction[0], used) / (lengths + 1e-30)
        scores[have_users] = self._vector_weight * support(self.users[used]) * cosines
        return scores

    @cached
    def _seeds(self) -> Rows:
        return np.unique(self.seeds[-_MOST_SEEDS:])

    @cached
    def _plain(self) -> Match:
        """The match without its bias and its MLP: a plain dot product."""
        match = self.space.match
        is_plain = match.bias is None and match.mlp is None
        return match if is_plain else replace(match, bias=None, mlp=None)

    @cached
    def _direction(self) -> Floats:
        """The mean of the seeds' unit vectors: (1, dim)."""
        return np.asarray(unit(self._plain.vectors(self._seeds)[0]).mean(axis=0, keepdims=True))

    @cached
    def _text_cosines(self) -> Floats | None:
        """Each item's text similarity to the seeds, by words.

        A text encoder's cosines are averaged in, if validation kept that feature for the ranker.
        """
        ranker = self.model.ranker
        meaning = ranker.features.features.get(MeaningSimilarity.kind) if ranker else None
        by_words = self._word_cosines()
        if not isinstance(meaning, MeaningSimilarity):
            return by_words
        by_meaning = meaning.cosines(self.space, self._seeds)
        if by_words is None:
            return by_meaning if by_meaning.any() else None
        return (by_words + by_meaning) / 2

    def _word_cosines(self) -> Floats | None:
        texts = self.space.texts
        if texts is None:
            return None
        terms = texts.sum_of(self._seeds)
        if not terms.any():
            return None
        return texts.similarities(terms / len(self._seeds), self.space.size)

    @cached
    def _vector_weight(self) -> float:
        if self._text_cosines is None:
            return 1.0
        return max(float(support(self.users[self._seeds]).mean()), _LEAST_VECTOR_WEIGHT)

    @cached
    def _by_text(self) -> Floats | None:
        """The texts' part of every item's score. Its weight falls as the item's support grows."""
        if self._text_cosines is None:
            return None
        # Each step is in place, since there is a number for every item.
        weights = support(self.users)
        weights *= -_TEXT_WEIGHT * self._vector_weight
        weights += _TEXT_WEIGHT
        weights *= self._text_cosines
        return weights

    @cached
    def _are_comparable(self) -> Mask:
        """The items that users or text can compare with the seeds."""
        if self._by_text is None:
            return (self.users > 0) & self.users[self._seeds].any()
        return (self.users > 0) | (self._by_text > 0)
