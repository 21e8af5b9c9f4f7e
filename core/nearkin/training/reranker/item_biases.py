"""Item biases for the reranker: how much more an item is chosen than the model predicts.

The reranker orders a list that a caller sends. Its features do not say which item a candidate is,
so each item's bias is added to its logit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from nearkin.arrays import Floats, Rows
from nearkin.data.reranking import ChosenList
from nearkin.data.vocabulary import Vocabulary
from nearkin.reranking.reranker import ItemBiases
from nearkin.training.ranker.descent import Examples
from nearkin.training.reranker.examples import ABSENT

_NEGLIGIBLE = 0.02  # a bias that is not worth storing
_FEWEST_USERS = 2  # so that a version stores nothing that one user alone has sent


@dataclass(frozen=True)
class ExampleCells:
    """The item of each candidate, and the user of each list, in a set of examples."""

    items: Vocabulary
    item: Rows  # (lists, candidates)
    user: Rows  # (lists,)

    @classmethod
    def of(cls, lists: Sequence[ChosenList], places: Rows) -> Self:
        ids = []
        for one, own in zip(lists, places, strict=True):
            listed = one.reranking.candidates.ids
            ids += [listed[position] for position in one.shown[own].tolist()]
        items, item = Vocabulary.encode(ids)
        _, user = Vocabulary.encode([one.user for one in lists])
        return cls(items, item.reshape(places.shape), user)

    def take(self, lists: slice) -> Self:
        return type(self)(self.items, self.item[lists], self.user[lists])


@dataclass(frozen=True)
class Surprises:
    """How many users chose each item, and how many were expected to. Each user counts once."""

    chosen: Floats
    expected: Floats

    @classmethod
    def of(cls, cells: ExampleCells, examples: Examples, logits: Floats) -> Self:
        size = len(cells.items)
        present = examples.offsets > ABSENT
        items = cells.item[present]
        pairs = (cells.user.astype(np.int64)[:, None] * size + cells.item)[present]
        distinct, pair, repeats = np.unique(pairs, return_inverse=True, return_counts=True)
        has_enough = np.bincount(distinct % size, minlength=size) >= _FEWEST_USERS
        weights = has_enough[items] / repeats[pair]
        chosen = np.bincount(items, weights * examples.targets[present], size)
        expected = np.bincount(items, weights * softmax(logits, axis=1)[present], size)
        return cls(np.asarray(chosen, np.float64), np.asarray(expected, np.float64))

    def biases(self, shrinkage: float) -> Floats:
        """Each item's log of chosen over expected, with `shrinkage` pseudo-counts added to both."""
        return np.log((self.chosen + shrinkage) / (self.expected + shrinkage)).astype(np.float32)


def stored_biases(items: Vocabulary, biases: Floats) -> ItemBiases | None:
    kept = np.abs(biases) > _NEGLIGIBLE
    return ItemBiases(Vocabulary(items.ids.filter(kept)), biases[kept]) if kept.any() else None
