"""The text search index: what a version stores, plus the items that were upserted since."""

from array import array
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa

from nearkin.arrays import Rows
from nearkin.data.catalog import Catalog
from nearkin.text.bm25 import Bm25
from nearkin.text.documents import Document, documents, table_documents
from nearkin.text.lexicon import Lexicon
from nearkin.text.postings import Postings
from nearkin.text.vectors import ItemVectors, TextVectors

_SAMPLED_ITEMS = 5000  # for BM25's mean lengths of a title and of the other text


@dataclass(frozen=True, eq=False)
class StoredIndex:
    """The index of the items table at training. Upserts stay apart, so a rollback loses none."""

    bm25: Bm25
    size: int  # it covers the item rows below this
    postings: Postings
    lexicon: Lexicon
    vectors: TextVectors | None = None  # from a text encoder

    @classmethod
    def fit(cls, catalog: Catalog, ids: pa.Array) -> Self:
        """Index the catalog's texts of these items, whose `ids` are in the order of their rows."""
        step = len(ids) // _SAMPLED_ITEMS + 1
        sample = ids[::step]
        bm25 = Bm25.fit(list(table_documents(catalog, sample)))
        by_row = enumerate(table_documents(catalog, ids))
        postings, spellings = _index_documents(bm25, by_row)
        return cls(bm25, len(ids), postings, Lexicon.empty().changed(spellings))


@dataclass(frozen=True, eq=False)
class SearchIndex:
    """A `StoredIndex`, plus a small index of the texts that were upserted since.

    The same latest texts give the same index however they arrived, so all workers agree.
    """

    stored: StoredIndex
    # By row, each document that the stored index lacks or holds in an older form.
    upserted: Mapping[int, Document] = field(default_factory=dict)
    postings: Postings = field(default_factory=Postings.empty)  # of the upserted documents
    lexicon: Lexicon = field(default_factory=Lexicon.empty)  # of the upserted documents
    vectors: ItemVectors | None = None  # of all the items

    @classmethod
    def of(cls, stored: StoredIndex) -> Self:
        return cls(stored, vectors=ItemVectors.of(stored.vectors) if stored.vectors else None)

    def with_items(
        self,
        catalog: Catalog,
        ids: Sequence[str],
        rows: Rows,
        places: Rows,
        changes: Sequence[str] = (),
    ) -> Self:
        """A copy in which these items have their latest texts.

        `rows` are their rows in the model, and `places` their rows in the catalog. `changes` has
        all the upserts so far of each item, as JSON.
        """
        in_table = documents(catalog, ids, places)
        latest = documents(catalog, ids, places, changes)
        added: dict[int, Document] = {}
        removed: dict[int, Document] = {}
        for row, original, document in zip(rows.tolist(), in_table, latest, strict=True):
            if document == self.upserted.get(row):
                continue
            if row in self.upserted:
                removed[row] = self.upserted[row]
            is_stored = row < self.stored.size and document == original
            if not is_stored:
                added[row] = document
        return self._with_documents(added, removed) if added or removed else self

    def _with_documents(self, added: dict[int, Document], removed: dict[int, Document]) -> Self:
        """A copy with other upserted documents. Both are by row, and a changed row is in both."""
        bm25 = self.stored.bm25
        added = dict(sorted(added.items()))
        added_rows = np.array(list(added), np.int64)
        removed_rows = np.array(list(removed), np.int64)
        texts = [document.text for document in added.values()]
        postings, spellings = _index_documents(bm25, added.items())
        for document in removed.values():
            spellings.subtract(bm25.weighted(document).spellings)
        upserted = dict(self.upserted)
        for row in removed:
            del upserted[row]
        return replace(
            self,
            upserted=upserted | added,
            postings=self.postings.replaced(removed_rows, postings),
            lexicon=self.lexicon.changed(spellings),
            vectors=self.vectors and self.vectors.replaced(removed_rows, added_rows, texts),
        )


def _index_documents(
    bm25: Bm25, by_row: Iterable[tuple[int, Document]]
) -> tuple[Postings, Counter[str]]:
    """The documents' postings, and each spelling's document count. The rows must be ascending."""
    terms = array("q")
    weights = array("B")
    rows = array("i")
    lengths = array("i")
    spellings = Counter[str]()
    for row, document in by_row:
        weighted = bm25.weighted(document)
        terms.extend(weighted.terms)
        weights.extend(weighted.terms.values())
        rows.append(row)
        lengths.append(len(weighted.terms))
        spellings.update(weighted.spellings)
    items = np.asarray(rows).repeat(lengths)
    return Postings.of(np.asarray(terms), items, np.asarray(weights)), spellings
