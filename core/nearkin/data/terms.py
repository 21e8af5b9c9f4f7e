"""What titles and attributes say of items, as terms: words, categories and ranges of numbers."""

from array import array
from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearkin.arrays import Floats, Rows
from nearkin.data.words import term, words

_RANGES = 4, 11  # a number falls in one of so many ranges, twice over
_MOST_DIMENSIONS, _SAMPLE = 128, 5000


class Terms(NamedTuple):
    """Some items' terms, each once, and their vectors."""

    items: Rows
    terms: NDArray[np.uint32]
    vectors: Floats  # (items, any); zero where an item has none


@dataclass(frozen=True, eq=False)
class Reader:
    """Reads an item the same way in training and when it is upserted."""

    ranges: Mapping[str, tuple[tuple[float, ...], ...]]  # for each attribute of numbers
    vector: str = ""  # the attribute that holds vectors
    centre: Floats | None = None  # of them
    axes: Floats | None = None  # (their length, at most 128): where they vary most

    @classmethod
    def of(cls, attributes: pa.Table, vector: str, vectors: Floats | None) -> Self:
        ranges = {}
        for name, column in zip(attributes.column_names, attributes.columns, strict=True):
            if pa.types.is_floating(column.type) and len(numbers := np.asarray(column.drop_null())):
                cuts = (np.quantile(numbers, np.arange(1, n) / n, method="higher") for n in _RANGES)
                ranges[name] = tuple(tuple(np.unique(some).tolist()) for some in cuts)
        if vectors is None:
            return cls(ranges)
        given = np.flatnonzero(vectors.any(axis=1))
        sample = unit(vectors[given[:: len(given) // _SAMPLE + 1]])
        centre = sample.mean(axis=0)
        axes = np.linalg.svd(sample - centre, full_matrices=False)[2][:_MOST_DIMENSIONS]
        return cls(ranges, vector, centre, np.ascontiguousarray(axes.T))

    def read(self, items: Iterable[Mapping[str, Any]], vectors: Floats | None = None) -> Terms:
        """From each item's attributes, and its vector as it was given."""
        terms, counts = array("I"), array("q")
        for attributes in items:
            own = {found for pair in attributes.items() for found in self._terms(*pair)}
            terms.extend(sorted(own))
            counts.append(len(own))
        short = np.zeros((len(counts), 0 if self.axes is None else self.axes.shape[1]), np.float32)
        if vectors is not None and self.axes is not None and self.centre is not None:
            given = np.flatnonzero(vectors.any(axis=1))
            for rows in np.array_split(given, len(given) // _SAMPLE + 1):
                short[rows] = unit((unit(vectors[rows]) - self.centre) @ self.axes)
        return Terms(np.arange(len(counts), dtype=np.int32).repeat(counts), np.array(terms), short)

    def _terms(self, name: str, value: Any) -> Iterator[int]:
        if isinstance(value, str):
            yield from words(value)
            if name != "title":
                yield term(f"{name}={value.casefold()}")
        elif isinstance(value, list) and name != self.vector:
            for entry in value:
                yield from self._terms(name, entry)
        elif isinstance(value, int | float):
            for way, cuts in enumerate(self.ranges.get(name, ())):
                yield term(f"{name}~{way}~{bisect(cuts, value)}")


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30))
