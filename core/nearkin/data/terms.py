"""Tokenizes items' titles and attributes into hashed terms: words, categories and number bins.

`texts.py` weighs the terms by TF-IDF, so that a new item can be placed near similar ones.
"""

from array import array
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearkin.arrays import Floats, Rows
from nearkin.data.quantities import quantities
from nearkin.data.words import term, words_and_parts

_BIN_COUNTS = 4, 11  # each number is binned twice, into this many quantile bins
_MOST_DIMENSIONS = 128  # the most PCA components kept of the vectors in an items table
_SAMPLE = 5000  # the most vectors that PCA is fitted to, or applied to at once


class Terms(NamedTuple):
    """The distinct (item, term) pairs of some items, and the items' dense vectors."""

    items: Rows
    terms: NDArray[np.uint32]
    vectors: Floats  # (items, any); zero where an item has none


@dataclass(frozen=True, eq=False)
class Reader:
    """Extracts an item's terms and vector, in the same way in training and for an upsert."""

    ranges: Mapping[str, tuple[tuple[float, ...], ...]]  # bin edges for each numeric attribute
    vector: str = ""  # the attribute that holds vectors
    centre: Floats | None = None  # the mean of the normalized vectors
    axes: Floats | None = None  # (vector length, at most 128): the principal components

    @classmethod
    def of(cls, numbers: Mapping[str, Floats], vector: str, vectors: Floats | None) -> Self:
        ranges = {}
        for name, column in numbers.items():
            known = column[np.isfinite(column)]
            if len(known):
                ranges[name] = range_cuts(known)
        if vectors is None:
            return cls(ranges)
        given = np.flatnonzero(vectors.any(axis=1))
        sample = unit(vectors[given[:: len(given) // _SAMPLE + 1]])
        centre = sample.mean(axis=0)
        _, _, components = np.linalg.svd(sample - centre, full_matrices=False)
        return cls(ranges, vector, centre, np.ascontiguousarray(components[:_MOST_DIMENSIONS].T))

    def read(self, items: Iterable[Mapping[str, Any]], vectors: Floats | None = None) -> Terms:
        """The terms of each item's attributes, and its supplied vector reduced by PCA."""
        word_terms = array("I")  # far smaller than a list
        terms_per_item = array("q")
        numeric_texts = {name: list[str]() for name in self.ranges}
        for attributes in items:
            distinct = {
                found for name, value in attributes.items() for found in self._terms(name, value)
            }
            word_terms.extend(distinct)
            terms_per_item.append(len(distinct))
            for name, texts in numeric_texts.items():
                texts.append(str(attributes.get(name)))
        n_items = len(terms_per_item)
        item_parts: list[Rows] = [np.arange(n_items, dtype=np.int32).repeat(terms_per_item)]
        term_parts = [np.array(word_terms)]
        for name, texts in numeric_texts.items():
            for binned_items, bin_terms in self._bins(name, texts):
                item_parts.append(binned_items)
                term_parts.append(bin_terms)
        reduced = self._reduced(vectors, n_items)
        return Terms(np.concatenate(item_parts), np.concatenate(term_parts), reduced)

    def _reduced(self, vectors: Floats | None, n_items: int) -> Floats:
        """The vectors projected on `axes`, at unit length. An item without one gets zeros."""
        reduced = np.zeros((n_items, 0 if self.axes is None else self.axes.shape[1]), np.float32)
        if vectors is not None and self.axes is not None and self.centre is not None:
            given = np.flatnonzero(vectors.any(axis=1))
            for rows in np.array_split(given, len(given) // _SAMPLE + 1):
                reduced[rows] = unit((unit(vectors[rows]) - self.centre) @ self.axes)
        return reduced

    def _bins(self, name: str, texts: list[str]) -> Iterator[tuple[Rows, NDArray[np.uint32]]]:
        """For each binning of a numeric attribute: the items with a number, and their terms."""
        numbers = quantities(pa.array(texts, pa.string()))
        items = np.flatnonzero(np.isfinite(numbers)).astype(np.int32)
        for binning, cuts in enumerate(self.ranges[name]):
            terms = np.array(
                [term(f"{name}~{binning}~{n}") for n in range(len(cuts) + 1)], np.uint32
            )
            yield items, terms[np.searchsorted(cuts, numbers[items], "right")]

    def _terms(self, name: str, value: Any) -> Iterator[int]:
        if isinstance(value, str) and name not in self.ranges:
            yield from words_and_parts(value)
            if name != "title":
                yield term(f"{name}={value.casefold()}")
        elif isinstance(value, list) and name != self.vector:
            for entry in value:
                yield from self._terms(name, entry)


def range_cuts(numbers: Floats) -> tuple[tuple[float, ...], ...]:
    """The edges of two quantile binnings of the numbers, one coarse and one fine."""
    cuts = (np.quantile(numbers, np.arange(1, n) / n, method="higher") for n in _BIN_COUNTS)
    return tuple(tuple(np.unique(some).tolist()) for some in cuts)


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30))
