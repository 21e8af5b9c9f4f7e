"""Builds a version's text search: the word index, and a sentence encoder's vectors if any."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from nearkin.data.catalog import Catalog
from nearkin.errors import InputError
from nearkin.model import Model
from nearkin.plugin.roles import Index
from nearkin.plugin.run import Run
from nearkin.text.documents import documents, table_documents
from nearkin.text.encoder_files import load_encoder
from nearkin.text.index import StoredIndex
from nearkin.text.vectors import TextVectors
from nearkin.trained.model import TrainedModel
from nearkin.trained.vector_index import VectorIndex
from nearkin.training.indexing import build_similar


@dataclass(frozen=True)
class EncodedTable:
    """A sentence encoder's vectors for the items table. Texts encoded before are reused."""

    vectors: TextVectors  # a row for each of the table's items
    earlier: Sequence[TextVectors]  # the live version's, if it has the same encoder

    @classmethod
    def fit(cls, name: str, catalog: Catalog, live: Model | None, run: Run) -> Self:
        if not catalog.attributes.num_columns:
            raise InputError(
                f"The text encoder {name} reads titles and attributes, and there are none. "
                "Give a table of them with --items, or leave out --text-encoder."
            )
        encoder = load_encoder(name)
        index = live.trained.search_index if live else None
        stored = index.vectors if index else None
        earlier = [stored] if stored and stored.encoder.is_same(encoder) else []
        texts = [document.text for document in table_documents(catalog, catalog.items.ids)]
        report = partial(run.progress, "encoding the items' texts")
        return cls(TextVectors.encode(encoder, texts, earlier, run.threads, report), earlier)

    def of_version(self, model: TrainedModel, run: Run) -> TextVectors:
        """Encode the version's items and the upserts so far, so that no server has to."""
        catalog = model.catalog
        upserted = catalog.changes["item"]
        changes = catalog.changes["attributes"].to_pylist()
        read = [
            *table_documents(catalog, model.graph.sold_and_unsold),
            *documents(catalog, upserted.to_pylist(), catalog.items.rows(upserted), changes),
        ]
        texts = [document.text for document in read]
        earlier = [self.vectors, *self.earlier]
        report = partial(run.progress, "encoding the upserted texts")
        return TextVectors.encode(self.vectors.encoder, texts, earlier, run.threads, report)


def with_search(
    model: TrainedModel, encoded: EncodedTable | None, indexes: Sequence[Index], run: Run
) -> TrainedModel:
    """Add the text search indexes. `indexes` are the choices for the encoder's vectors."""
    if run.ranks.rank:  # of several training processes, only the first's model is stored
        return model
    run.progress("indexing the items' words")
    index = StoredIndex.fit(model.catalog, model.graph.sold_and_unsold)
    if encoded is None:
        return replace(model, search_index=index)
    vectors = encoded.of_version(model, run)
    keys = vectors.vectors[: index.size].astype(np.float32)
    nearest = build_similar(keys, np.ones(len(keys), np.float32), indexes, run)
    if nearest is None:
        last = indexes[-1]
        nearest = VectorIndex(last, last.build(keys, run))
    return replace(model, search_index=replace(index, vectors=vectors), text_vector_index=nearest)
