"""Finds the items that match a parsed query, and scores them by BM25."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from nearkin.arrays import Floats, Mask, Rows
from nearkin.kernels.search import NAME_BIT, best_matches
from nearkin.text.bm25 import FULL_WEIGHT, idf
from nearkin.text.parsing import MOST_WORDS, ParsedQuery
from nearkin.text.reader import IndexReader

TOP_RELEVANCE = 0.5  # so that taste may double it, and leave the item in its tier
_PAIR_WEIGHT = 0.15  # beside a word's

# In a large catalogue, to read every item of a common word would be most of a query's work.
_FEWEST_COMMON = 20_000  # items
_COMMON_SHARE = 0.05  # alone, such a word puts an item after all that have a rarer one
_UNIVERSAL_SHARE = 0.95  # such a word is left out


class _QueryPart(NamedTuple):
    """A word, a pair or the whole name. Of its terms, an item's best counts."""

    bit: int
    terms: dict[int, float]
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
    word_clauses: int  # with those of the common words
    word_bits: int  # the bits of all the words
    rare_bits: int  # the bits of the name and the rare words

    @classmethod
    def of(cls, reader: IndexReader, parsed: ParsedQuery) -> Self:
        """Weigh the parts by IDF, and sort the words into rare, common and ignored ones."""
        every_term = [term for terms in parsed.words + parsed.pairs for term in terms]
        counts = dict(zip(every_term, reader.counts(every_term), strict=True))

        def part(place: int, terms: dict[int, float], weight: float) -> _QueryPart:
            found = {term: share for term, share in terms.items() if counts[term]}
            return _QueryPart(1 << place, found, weight * idf(count_of(terms), reader.size))

        def count_of(terms: dict[int, float]) -> int:
            return max(map(counts.__getitem__, terms))

        word_counts = list(map(count_of, parsed.words))
        rarest = min(filter(None, word_counts), default=0)
        common_count = max(rarest, _FEWEST_COMMON, _COMMON_SHARE * reader.size)
        universal_count = max(common_count, _UNIVERSAL_SHARE * reader.size)
        rare = []
        common = []
        for place, count in enumerate(word_counts):
            if 0 < count <= common_count:
                rare.append(part(place, parsed.words[place], 1))
            elif 0 < count <= universal_count:
                common.append(part(place, parsed.words[place], 1))
        pairs = [
            part(MOST_WORDS + place, terms, _PAIR_WEIGHT)
            for place, terms in enumerate(parsed.pairs)
            if count_of(terms) and max(word_counts[place : place + 2]) <= universal_count
        ]
        name = _QueryPart(NAME_BIT, dict.fromkeys(parsed.names, 1.0), 0)
        return cls._of_parts(reader, [name, *rare], common, pairs)

    @classmethod
    def _of_parts(
        cls,
        reader: IndexReader,
        rare: list[_QueryPart],
        common: list[_QueryPart],
        pairs: list[_QueryPart],
    ) -> Self:
        parts = rare + common + pairs
        scale = TOP_RELEVANCE / FULL_WEIGHT / (sum(part.weight for part in parts) or 1)
        terms = np.array([term for part in parts for term in part.terms], np.int64)
        factors = [scale * part.weight * share for part in parts for share in part.terms.values()]
        return cls(
            reader,
            ranges=[segment.ranges(terms) for segment in reader.segments],
            bits=np.array([part.bit for part in parts for _ in part.terms], np.int64),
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
        """Some items, in no order, that include the best `count`; and their scores.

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
