"""Finds the items that match a parsed query, and scores them by BM25.

A score is a tier plus a relevance below 1. First come the items that the query names, then the
items with all its words, and then the others.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.kernels.search import NAME_BIT, best_matches
from nearkin.text.bm25 import FULL_WEIGHT, idf
from nearkin.text.parsing import MOST_WORDS, Alternatives, ParsedQuery
from nearkin.text.reader import IndexReader

TOP_RELEVANCE = 0.5  # so that the user's taste may double it, and leave the item in its tier
_PAIR_WEIGHT = 0.15  # where a word has 1

# In a large catalogue, to read every item of a common word would be most of a query's work. So an
# item with only common words comes after all that have a rare one, and a universal word is ignored.
_FEWEST_COMMON = 20_000  # a word in no more items than this is rare, whatever their share
_COMMON_SHARE = 0.05  # of the items
_UNIVERSAL_SHARE = 0.95


class _QueryPart(NamedTuple):
    """A word, a pair or the whole query as a name. Of its terms, an item's best counts."""

    bit: int
    terms: Alternatives
    weight: float


@dataclass(frozen=True, eq=False)
class Matcher:
    """A parsed query, laid out as arrays for the kernel `best_matches`.

    A query's parts are its words, its adjacent pairs and its whole text as a name. Each part has a
    bit, so that a mask tells which parts an item matches. A clause is one term of one part. The
    clauses are ordered: names, rare words, common words, pairs.
    """

    reader: IndexReader
    ranges: list[Rows]  # for each segment, (2, clauses): where each term's postings lie
    bits: Rows  # each clause's part
    factors: Floats  # each clause's weight in the score
    rare_clauses: int  # how many clauses the names and the rare words have
    word_clauses: int  # how many the names and all the words have
    word_bits: int  # the bits of all the words
    rare_bits: int  # the bits of the name and the rare words

    @classmethod
    def of(cls, reader: IndexReader, parsed: ParsedQuery) -> Self:
        """Weigh the parts by IDF, and sort the words into rare, common and ignored ones."""
        every_term = [term for terms in parsed.words + parsed.pairs for term in terms]
        counts = reader.counts_by_term(every_term)
        word_counts = [_item_count(terms, counts) for terms in parsed.words]
        most_if_rare, most_if_common = _count_limits(word_counts, reader.size)

        rare = [_QueryPart(NAME_BIT, dict.fromkeys(parsed.names, 1.0), weight=0)]
        common = []
        for place, (terms, count) in enumerate(zip(parsed.words, word_counts, strict=True)):
            if not 0 < count <= most_if_common:
                continue
            word = _QueryPart(1 << place, _indexed(terms, counts), idf(count, reader.size))
            if count <= most_if_rare:
                rare.append(word)
            else:
                common.append(word)

        pairs = []
        for place, terms in enumerate(parsed.pairs):
            count = _item_count(terms, counts)
            has_universal_word = max(word_counts[place : place + 2]) > most_if_common
            if count and not has_universal_word:
                bit = 1 << (MOST_WORDS + place)
                weight = _PAIR_WEIGHT * idf(count, reader.size)
                pairs.append(_QueryPart(bit, _indexed(terms, counts), weight))
        return cls._of_parts(reader, rare, common, pairs)

    @classmethod
    def _of_parts(
        cls,
        reader: IndexReader,
        rare: list[_QueryPart],
        common: list[_QueryPart],
        pairs: list[_QueryPart],
    ) -> Self:
        parts = rare + common + pairs
        total_weight = sum(part.weight for part in parts) or 1
        scale = TOP_RELEVANCE / FULL_WEIGHT / total_weight
        terms = []
        bits = []
        factors = []
        for part in parts:
            for term, term_weight in part.terms.items():
                terms.append(term)
                bits.append(part.bit)
                factors.append(scale * part.weight * term_weight)
        term_array = np.array(terms, np.int64)
        return cls(
            reader,
            ranges=[segment.ranges(term_array) for segment in reader.segments],
            bits=np.array(bits, np.int64),
            factors=np.array(factors, np.float32),
            rare_clauses=sum(len(part.terms) for part in rare),
            word_clauses=sum(len(part.terms) for part in rare + common),
            word_bits=sum(part.bit for part in rare + common) & ~NAME_BIT,
            rare_bits=sum(part.bit for part in rare),
        )

    @property
    def has_common_words(self) -> bool:
        return self.word_clauses > self.rare_clauses

    def best(
        self, eligible: Mask, count: int, priors: Floats, ties: Rows, *, any_word: bool
    ) -> tuple[Rows, Floats]:
        """The best `count` items of each segment, in no order, and their scores.

        `priors` multiply the relevance of the first `len(priors)` items. Without `any_word`, the
        items that have only common words are left out.
        """
        found = [
            best_matches(
                segment.postings.items,
                segment.postings.weights,
                ranges,
                self.bits,
                self.factors,
                self.word_clauses if any_word else self.rare_clauses,
                self.word_bits,
                self.rare_bits,
                eligible,
                segment.present,
                priors,
                ties,
                count,
            )
            for segment, ranges in zip(self.reader.segments, self.ranges, strict=True)
        ]
        if len(found) == 1:
            return found[0]
        items, scores = zip(*found, strict=True)
        return np.concatenate(items), np.concatenate(scores)


def _item_count(terms: Alternatives, counts: Mapping[int, int]) -> int:
    """How many items have a word or a pair, going by the commonest of its terms."""
    return max(map(counts.__getitem__, terms))


def _indexed(terms: Alternatives, counts: Mapping[int, int]) -> Alternatives:
    """The terms that some item has."""
    return {term: weight for term, weight in terms.items() if counts[term]}


def _count_limits(word_counts: list[int], items: int) -> tuple[float, float]:
    """The most items that a rare word may be in, and the most that a common word may be in.

    The query's rarest word always counts as rare, so that something finds items.
    """
    rarest = min(filter(None, word_counts), default=0)
    most_if_rare = max(rarest, _FEWEST_COMMON, _COMMON_SHARE * items)
    return most_if_rare, max(most_if_rare, _UNIVERSAL_SHARE * items)
