"""A sentence encoder's vectors of the items' texts, for semantic search."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Rows
from nearkin.text.encoder import SentenceEncoder
from nearkin.text.tokens import hashed

_TEXTS_PER_REPORT = 256  # of progress


@dataclass(frozen=True, eq=False)
class TextVectors:
    """Encoded texts, each with a hash by which a later encoding can reuse its vector."""

    encoder: SentenceEncoder
    digests: NDArray[np.int64]  # of the texts
    vectors: NDArray[np.float16]  # (texts, dim); of length 1, or zero for an empty text

    @classmethod
    def encode(
        cls,
        encoder: SentenceEncoder,
        texts: Sequence[str],
        earlier: Iterable["TextVectors"] = (),
        threads: int = 1,
        report: Callable[[int, int], None] = lambda done, total: None,
    ) -> Self:
        """Encode each distinct text once, reusing the same encoder's `earlier` results."""
        digests = np.fromiter(map(hashed, texts), np.int64, len(texts))
        vectors = np.zeros((len(texts), encoder.dim), np.float16)

        # Copy the vectors that are known. An empty text needs none.
        are_missing = np.fromiter(map(bool, texts), bool, len(texts))
        for known in earlier:
            places = known.places_of(digests)
            found = are_missing & (places >= 0)
            vectors[found] = known.vectors[places[found]]
            are_missing &= ~found

        # Encode the first occurrence of each other text, and copy its vector to the repeats.
        missing = are_missing.nonzero()[0]
        _, firsts, which_text = np.unique(digests[missing], return_index=True, return_inverse=True)
        distinct = missing[firsts]
        with ThreadPoolExecutor(threads) as pool:
            for start in range(0, len(distinct), _TEXTS_PER_REPORT):
                block = distinct[start : start + _TEXTS_PER_REPORT]
                block_texts = [texts[row] for row in block]
                vectors[block] = list(pool.map(encoder.of_item, block_texts))
                report(start + len(block), len(distinct))
        if len(distinct) < len(missing):
            vectors[missing] = vectors[distinct[which_text]]
        return cls(encoder, digests, vectors)

    def places_of(self, digests: Rows) -> Rows:
        """The row of the text with each digest, or -1."""
        if not len(self.digests):
            return np.full(len(digests), -1)
        ranks = self.digests.searchsorted(digests, sorter=self._order)
        places = self._order.take(ranks, mode="clip")
        return np.where(self.digests[places] == digests, places, -1)

    @cached_property
    def _order(self) -> Rows:
        return np.argsort(self.digests)


@dataclass(frozen=True, eq=False)
class ItemVectors:
    """The items' text vectors: a version's stored ones, overridden by those of later upserts."""

    # A row for each item. Then come the upserts known at training, so no server encodes them again.
    stored: TextVectors
    upserted_items: Rows  # sorted
    upserted: Floats  # (items, dim)

    @classmethod
    def of(cls, stored: TextVectors) -> Self:
        return cls(stored, np.empty(0, np.int64), stored.vectors[:0].astype(np.float32))

    def replaced(self, dropped: Rows, items: Rows, texts: Sequence[str]) -> Self:
        """A copy without the upserts of `dropped`, and with new texts for the sorted `items`."""
        kept = ~np.isin(self.upserted_items, dropped)
        old_items = self.upserted_items[kept]
        old_vectors = self.upserted if kept.all() else self.upserted[kept]
        added = TextVectors.encode(self.stored.encoder, texts, [self.stored]).vectors
        places = old_items.searchsorted(items)
        vectors = np.insert(old_vectors, places, added, axis=0)
        return type(self)(self.stored, np.insert(old_items, places, items), vectors)

    def take(self, items: Rows) -> Floats:
        """(items, dim): each item's upserted vector if it has one, and else its stored vector."""
        vectors = self.stored.vectors.take(items, axis=0, mode="clip").astype(np.float32)
        places, upserted = self.upserted_among(items)
        vectors[places] = upserted
        return vectors

    def upserted_among(self, items: Rows) -> tuple[Rows, Floats]:
        """The places in `items` of the upserted items, and their vectors."""
        slots = self.upserted_items.searchsorted(items)
        are_upserted = slots < self.upserted_items.searchsorted(items, "right")
        places = are_upserted.nonzero()[0]
        return places, self.upserted[slots[places]]
