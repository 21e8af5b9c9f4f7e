"""Reads the text search index on behalf of one caller, who may not learn of hidden items."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from nearkin.arrays import Mask, Rows
from nearkin.kernels.search import term_ranges
from nearkin.text.encoder import SentenceEncoder
from nearkin.text.index import SearchIndex
from nearkin.text.lexicon import Lexicon
from nearkin.text.postings import Postings


class Segment(NamedTuple):
    """One of the index's two parts: the stored documents, or the upserted ones."""

    postings: Postings
    lexicon: Lexicon
    present: Mask  # the items whose entries count

    def ranges(self, terms: Rows) -> Rows:
        """(2, terms): where each term's entries start and end in the postings."""
        postings = self.postings
        return term_ranges(postings.terms, postings.starts, postings.items, self.present, terms)


@dataclass(frozen=True, eq=False)
class IndexReader:
    """Looks up terms and words in all the segments of a `SearchIndex`, among the shown items.

    A word that only hidden items have counts as unknown, so that no correction gives it away.
    """

    segments: tuple[Segment, ...]  # the stored items, and any upserted ones
    size: int  # how many items there are
    encoder: SentenceEncoder | None

    @classmethod
    def of(cls, index: SearchIndex, shown: Mask) -> Self:
        stored = index.stored
        encoder = stored.vectors.encoder if stored.vectors else None
        if not index.upserted:
            return cls((Segment(stored.postings, stored.lexicon, shown),), len(shown), encoder)
        unchanged = shown.copy()
        unchanged[np.fromiter(index.upserted, np.int64)] = (
            False  # their stored entries are outdated
        )
        segments = (
            Segment(stored.postings, stored.lexicon, unchanged),
            Segment(index.postings, index.lexicon, shown),
        )
        return cls(segments, len(shown), encoder)

    def counts(self, terms: Sequence[int]) -> list[int]:
        """How many items have each term, hidden ones too. But 0 if no shown item has it."""
        wanted = np.array(terms, np.int64)
        counts = np.zeros(len(wanted), np.int64)
        for segment in self.segments:
            ranges = segment.ranges(wanted)
            counts += ranges[1] - ranges[0]
        return list(counts.tolist())

    def counts_by_term(self, terms: Sequence[int]) -> dict[int, int]:
        return dict(zip(terms, self.counts(terms), strict=True))

    def best_item(self, term: int) -> Rows:
        """The row of an item that has the term, in its title if any does. Empty if none has it."""
        best = np.empty(0, np.int64)
        best_weight = 0
        for segment in self.segments:
            [start], [end] = segment.ranges(np.array([term], np.int64))
            items = segment.postings.items[start:end]
            weights = segment.postings.weights[start:end] * segment.present[items]
            if weights.max(initial=0) > best_weight:
                best = np.array([items[weights.argmax()]], np.int64)
                best_weight = weights.max()
        return best

    def completions(self, start: str, count: int) -> list[str]:
        """Up to `count` words of each segment that begin with `start`.

        They may include words of hidden items. `counts` gives 0 for those.
        """
        found = (segment.lexicon.completions(start, count) for segment in self.segments)
        return list(dict.fromkeys(word for words in found for word in words))

    def near(self, word: str, most_edits: int) -> dict[str, int]:
        """The words within `most_edits` of this one, each with its number of edits.

        They may include words of hidden items. `counts` gives 0 for those.
        """
        found: dict[str, int] = {}
        for segment in self.segments:
            found |= segment.lexicon.near(word, most_edits)
        return found
