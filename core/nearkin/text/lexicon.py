"""The indexed words as they are spelled, for completing and correcting a query's words."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import process
from rapidfuzz.distance import OSA

from nearkin.arrays import Rows
from nearkin.kernels.search import similar_signatures

_MOST_BYTES = 32  # a longer word is found only as it is written
_SPELLINGS = np.dtype(f"S{_MOST_BYTES}")
_LETTER_BITS = 32  # half of a signature


@dataclass(frozen=True, eq=False)
class Lexicon:
    spellings: NDArray[np.bytes_]  # sorted, in UTF-8
    counts: NDArray[np.int64]  # how many items have each word
    signatures: NDArray[np.uint64]  # each word's letters as bits; see `_signature`

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty(0, _SPELLINGS), np.empty(0, np.int64), np.empty(0, np.uint64))

    def changed(self, differences: Mapping[str, int]) -> Self:
        """A copy with each word's item count changed by its difference. Words at 0 are dropped."""
        words = sorted(word for word in differences if len(word.encode()) < _MOST_BYTES)
        spellings = np.array([word.encode() for word in words], _SPELLINGS)
        signatures = np.array([_signature(word) for word in words], np.uint64)
        added = np.array([differences[word] for word in words], np.int64)
        places = self.spellings.searchsorted(spellings)
        are_new = places == self.spellings.searchsorted(spellings, "right")

        counts = self.counts.copy()
        counts[places[~are_new]] += added[~are_new]

        places = places[are_new]
        counts = np.insert(counts, places, added[are_new])
        spellings = np.insert(self.spellings, places, spellings[are_new])
        signatures = np.insert(self.signatures, places, signatures[are_new])
        kept = counts > 0
        return type(self)(spellings[kept], counts[kept], signatures[kept])

    def completions(self, start: str, count: int) -> list[str]:
        """The `count` commonest words that begin with `start`."""
        spelling = start.encode()
        if len(spelling) >= _MOST_BYTES:
            return []
        bounds = np.array([spelling, spelling + b"\xff"], _SPELLINGS)  # above any byte of UTF-8
        first, end = self.spellings.searchsorted(bounds)
        commonest = np.argsort(-self.counts[first:end], kind="stable")[:count]
        return self._words(first + commonest)

    def near(self, word: str, most_edits: int) -> dict[str, int]:
        """The words within `most_edits` edits, with their distances. A swap is one edit."""
        places = similar_signatures(self.signatures, np.uint64(_signature(word)), most_edits)
        if not len(places):
            return {}
        found = process.extract(
            word, self._words(places), scorer=OSA.distance, score_cutoff=most_edits, limit=None
        )
        return {near: int(edits) for near, edits, _ in found}

    def _words(self, places: Rows) -> list[str]:
        return [spelling.decode() for spelling in self.spellings[places].tolist()]


def _signature(word: str) -> int:
    """A bit mask of the word's letters, to rule out most words before computing edit distances.

    The low half has a bit for each letter that occurs, and the high half for each that recurs.
    So one edit sets at most one bit, and clears at most one.
    """
    if not any(map(str.isalpha, word)):
        return 0  # a number is never corrected, and no word becomes one
    once = 0
    twice = 0
    for letter in word:
        bit = 1 << (ord(letter) % _LETTER_BITS)
        twice |= once & bit
        once |= bit
    return (twice << _LETTER_BITS) | once
