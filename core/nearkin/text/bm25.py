"""Weighs an item's terms for text search by BM25, as Robertson and Zaragoza give it.

The title and the other text are two fields. Each is weighed alone, and their weights are added.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

from nearkin.text.documents import Document
from nearkin.text.tokens import name_term, pair_term, token, word_term, words_of

FULL_WEIGHT = 255  # weights are stored as whole numbers up to this
_USUAL_LENGTH = 5.0  # words; stands in for the mean length of a field that no item has


class WeightedTerms(NamedTuple):
    terms: dict[int, int]  # with the weight of each
    spellings: set[str]  # the document's words before stemming, for the lexicon


@dataclass(frozen=True)
class Bm25:
    """Computes the item's factor of each term's BM25 score. A query multiplies it by `idf`."""

    title_length: float  # the mean, in words
    other_length: float
    k1: float = 0.6  # half the usual, since a word that a title repeats says little more
    b: float = 0.75
    other_weight: float = 0.15  # the weight of the other text, where the title's is 1

    @classmethod
    def fit(cls, sample: Sequence[Document]) -> Self:
        titles = [document.title for document in sample]
        other_texts = [document.other_text for document in sample]
        return cls(_mean_length(titles), _mean_length(other_texts))

    def weighted(self, document: Document) -> WeightedTerms:
        """Weigh a document's terms: its words, its title's bigrams, and its whole names."""
        title, title_forms = _words_and_forms(document.title)
        other, other_forms = _words_and_forms(document.other_text)
        title_scale = FULL_WEIGHT / (1 + self.other_weight)
        other_scale = title_scale * self.other_weight

        title_terms = list(map(word_term, title))
        title_terms += [pair_term(*pair) for pair in pairwise(title_terms)]
        title_terms += map(word_term, title_forms)
        weights = self._field_weights(title_terms, len(title) / self.title_length, title_scale)

        other_terms = list(map(word_term, other + other_forms))
        others = self._field_weights(other_terms, len(other) / self.other_length, other_scale)
        for term, weight in others.items():
            weights[term] = min(weights.get(term, 0) + weight, FULL_WEIGHT)

        for name in document.names:
            words = title if name == document.title else words_of(name)
            if words:
                weights[name_term(words)] = FULL_WEIGHT
        return WeightedTerms(weights, {*title, *title_forms, *other, *other_forms})

    def _field_weights(
        self, terms: list[int], relative_length: float, scale: float
    ) -> dict[int, int]:
        """Each term's saturated frequency in one field, from 1 to `scale`."""
        damping = self.k1 * (1 - self.b + self.b * relative_length)
        weights = dict.fromkeys(terms, math.ceil(scale / (1 + damping)))
        if len(weights) < len(terms):  # only then does a term occur more than once
            for term, count in Counter(terms).items():
                if count > 1:
                    weights[term] = math.ceil(scale * count / (count + damping))
        return weights


def idf(having: int, total: int) -> float:
    """The inverse document frequency of a term that `having` of `total` items contain."""
    having = min(having, total)
    return math.log(1 + (total - having + 0.5) / (having + 0.5))


def _words_and_forms(text: str) -> tuple[list[str], list[str]]:
    """A text's words, and the other forms by which it is found, such as wifi for Wi-Fi."""
    words: list[str] = []
    other_forms: list[str] = []
    for found in map(token, text.split()):
        words += found.words
        other_forms += found.other_forms
    return words, other_forms


def _mean_length(texts: Sequence[str]) -> float:
    """The mean word count of the texts that have words."""
    lengths = [len(words) for words in map(words_of, texts) if words]
    return sum(lengths) / len(lengths) if lengths else _USUAL_LENGTH
