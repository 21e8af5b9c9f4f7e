"""Items as TF-IDF rows of unit length, whose dot products give their text similarity.

They let a model place an item that has no events yet. A row has a column for each term of the
titles and attributes, and then the item's dense vector, if the catalog supplies vectors.

The rows lie in two layers: those built in training, and those of upserted items, so that an upsert
copies only the second. Callers pass `first`, the row of the first untrained item, to work on the
new items alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nearkin.arrays import Floats, Mask, Rows
from nearkin.data.catalog import Catalog
from nearkin.data.terms import Reader, Terms
from nearkin.data.vocabulary import Vocabulary
from nearkin.kernels.tables import table_row_sums
from nearkin.kernels.texts import rows_of_layers

_MOST_TERMS = 1 << 14  # the size of the vocabulary: only the commonest terms are kept


class Entries(NamedTuple):
    """The bare arrays of a CSR matrix. For a few rows, SciPy's wrapper costs more than the data."""

    data: Floats
    indices: Rows
    indptr: Rows


@dataclass(frozen=True, eq=False)
class Layer:
    """The text rows of some items, with cached slices of them."""

    rows: sparse.csr_array  # (items, terms and dimensions); of length 1, or empty

    def since(self, first: int) -> sparse.csr_array:
        """The rows from `first` on. The slice is cached, since SciPy copies it."""
        if first not in self._tails:
            self._tails[first] = self.rows[first:]
        return self._tails[first]

    @cached_property
    def by_term(self) -> sparse.csc_array:
        """The same rows as an inverted index: each term's items, in ascending order."""
        return self.rows.tocsc()

    def term_starts(self, first: int) -> Rows:
        """For each term, where in `by_term` its items from `first` on begin."""
        if first not in self._term_starts:
            earlier = self.rows.indices[: self.rows.indptr[first]]
            counts = np.bincount(earlier, minlength=self.rows.shape[1])
            self._term_starts[first] = self.by_term.indptr[:-1] + counts
        return self._term_starts[first]

    @cached_property
    def _tails(self) -> dict[int, sparse.csr_array]:
        return {}

    @cached_property
    def _term_starts(self) -> dict[int, Rows]:
        return {}


@dataclass(frozen=True, eq=False)
class Texts:
    """The text rows of all items: the trained ones, then those that only the catalog has.

    An upserted item's row in `later` overrides its row in `stored`.
    """

    reader: Reader
    terms: NDArray[np.uint32]  # sorted: the terms that two or more trained items have
    rarities: Floats  # (terms,): their IDF. Stored versions know the field by this name.
    stored: Layer
    later: Layer | None = None
    changed: Rows | None = None  # the item in each row of `later`

    @classmethod
    def of(cls, catalog: Catalog, trained: Vocabulary, unsold: Vocabulary) -> Self:
        """The rows of the `trained` items, and then of the `unsold`, which have no events.

        The IDF is fitted to the trained items alone.
        """
        table_rows = np.append(catalog.items.rows(trained), catalog.items.rows(unsold))
        of_table = _renumbered(catalog.terms, table_rows, len(catalog.items))

        upserted = trained.rows(catalog.changes["item"])
        changes = catalog.changes["attributes"].filter(upserted >= 0).to_pylist()
        upserted = upserted[upserted >= 0]
        of_upserts = catalog.reader.read(catalog.described(table_rows[upserted], changes))

        is_current = (of_table.items < len(trained)) & ~np.isin(of_table.items, upserted)
        terms, idf = _fit_idf(np.append(of_table.terms[is_current], of_upserts.terms), len(trained))
        texts = cls(catalog.reader, terms, idf, _layer(of_table, terms, idf))
        return texts.upserted(catalog, upserted, table_rows[upserted], changes)

    @property
    def width(self) -> int:
        return int(self.stored.rows.shape[1])

    def upserted(self, catalog: Catalog, items: Rows, places: Rows, changes: Sequence[str]) -> Self:
        """The texts with these items read again, given all their upserts so far.

        `places` holds the items' rows in the catalog, and `changes` their upserts as JSON.
        """
        if not len(items):
            return self
        described = list(catalog.described(places, changes))
        reader = self.reader
        found = reader.read(described, _upserted_vectors(reader, described))
        if reader.centre is not None:  # an item whose vector was not upserted keeps its stored one
            keeps_vector = np.array([reader.vector not in attributes for attributes in described])
            keeps_vector &= places >= 0
            stored = self.stored.rows[items[keeps_vector]]
            found.vectors[keeps_vector] = stored[:, len(self.terms) :].toarray()
        later = _layer(found, self.terms, self.rarities)
        if self.later is not None and self.changed is not None:
            is_replaced = np.isin(self.changed, items)
            old = self.later.rows[~is_replaced] if is_replaced.any() else self.later.rows
            later = Layer(sparse.vstack([old, later.rows], format="csr"))
            items = np.append(self.changed[~is_replaced], items)
        return replace(self, later=later, changed=items)

    def take(self, items: Rows) -> sparse.csr_array:
        """The rows of these items: (items, `width`). An unknown item, or -1, has an empty row."""
        return self._matrix(self.entries(items))

    def entries(self, items: Rows) -> Entries:
        """The same rows as `take`, as bare CSR arrays."""
        stored = self.stored.rows
        items = np.ascontiguousarray(items, np.int64)
        layers = stored.data, stored.indices, stored.indptr, *self._later_arrays
        return Entries(*rows_of_layers(*layers, items))

    def times(self, vector: Floats, first: int, size: int) -> Floats:
        """The product of each row from `first` up to `size` with a (`width`,) vector."""
        stored = self.stored.since(first) @ vector
        if self.later is None and len(stored) == size - first:
            return np.asarray(stored)
        products = np.zeros(size, np.float32)
        products[first : first + len(stored)] = stored
        return self._with_later(products, vector)[first:]

    def sum_of(self, items: Rows) -> Floats:
        """(`width`,): the sum of these items' rows."""
        entries = self.entries(items)
        return np.bincount(entries.indices, entries.data, self.width).astype(np.float32)

    def similarities(self, vector: Floats, size: int) -> Floats:
        """As `times` for all rows, but reads only the items that have one of the vector's terms."""
        postings = self.stored.by_term
        terms = vector.nonzero()[0]
        arrays = postings.indptr, postings.indices, postings.data
        [products] = table_row_sums(*arrays, size, np.array([0, len(terms)]), terms, vector[terms])
        return self._with_later(products, vector)

    def _with_later(self, products: Floats, vector: Floats) -> Floats:
        """Overwrite the products of the upserted items."""
        if self.later is not None:
            products[self.changed] = self.later.rows @ vector
        return products

    def blank(self, first: int, size: int) -> Mask:
        """Which of the rows from `first` up to `size` are empty."""
        blank = np.ones(size, bool)
        blank[first : self.stored.rows.shape[0]] = np.diff(self.stored.rows.indptr[first:]) == 0
        if self.later is not None:
            blank[self.changed] = np.diff(self.later.rows.indptr) == 0
        return blank[first:]

    def _matrix(self, entries: Entries) -> sparse.csr_array:
        return sparse.csr_array(entries, (len(entries.indptr) - 1, self.width))

    @cached_property
    def _later_arrays(self) -> tuple[Floats, Rows, Rows, Rows]:
        """The CSR arrays of `later`, followed by each item's row in `later`, or -1."""
        if self.later is None or self.changed is None:
            none = np.empty(0, np.int64)
            return np.empty(0, np.float32), none, none, none
        places = np.full(self.changed.max() + 1, -1)
        places[self.changed] = np.arange(len(self.changed))
        rows = self.later.rows
        return rows.data, rows.indices.astype(np.int64), rows.indptr.astype(np.int64), places


def _renumbered(terms: Terms, table_rows: Rows, table_size: int) -> Terms:
    """The catalog's terms by item. `table_rows` has each item's row in the catalog, or -1."""
    item_of_row = np.empty(table_size, np.int32)
    item_of_row[table_rows[table_rows >= 0]] = np.flatnonzero(table_rows >= 0)
    vectors = np.pad(terms.vectors, ((0, 1), (0, 0)))  # the row -1 is zeros
    return Terms(item_of_row[terms.items], terms.terms, vectors[table_rows])


def _fit_idf(occurrences: NDArray[np.uint32], n_items: int) -> tuple[NDArray[np.uint32], Floats]:
    """The commonest terms that several items have, but not all, and the IDF of each."""
    terms, counts = np.unique(occurrences, return_counts=True)
    kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_TERMS])
    kept = kept[(counts[kept] > 1) & (counts[kept] < n_items)]
    return terms[kept], np.log((1 + n_items) / counts[kept]).astype(np.float32)


def _upserted_vectors(reader: Reader, described: list[dict[str, Any]]) -> Floats | None:
    """Each item's supplied vector, or zeros unless it has the length of the table's vectors."""
    if reader.centre is None:
        return None
    vectors = np.zeros((len(described), len(reader.centre)), np.float32)
    for place, attributes in enumerate(described):
        vector = attributes.get(reader.vector) or ()
        if len(vector) == len(reader.centre):
            vectors[place] = vector
    return vectors


def _layer(given: Terms, terms: NDArray[np.uint32], idf: Floats) -> Layer:
    """Binary TF-IDF beside the dense vectors. If an item has both, each gets half the weight."""
    columns = terms.searchsorted(given.terms).astype(np.int32)
    known = np.append(terms, 0)[columns] == given.terms
    known &= columns < len(terms)
    items = given.items[known]
    columns = columns[known]
    n_items = len(given.vectors)
    norms = np.sqrt(np.bincount(items, idf[columns] ** 2, n_items)).astype(np.float32)
    n_parts = (norms > 0).astype(np.int64) + given.vectors.any(axis=1)  # terms, a vector or both
    part_scales = np.maximum(1, n_parts) ** np.float32(-0.5)
    values = idf[columns] / norms[items] * part_scales[items]
    rows = sparse.csr_array((values, (items, columns)), (n_items, len(terms)), np.float32)
    if given.vectors.shape[1]:
        vectors = sparse.csr_array(given.vectors * part_scales[:, None], dtype=np.float32)
        rows = sparse.hstack([rows, vectors], format="csr")
    return Layer(rows)
