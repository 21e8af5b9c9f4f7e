"""Writes a trained model to a version's folder and reads it: arrays, Parquet, JSON, no pickle.

`model.json` describes the model, and names the `.npy` files of its arrays. Ids and attributes are
Parquet tables, and each vector index has a subfolder. `version.py` adds the manifest and the
checksums.
"""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from nearkin.activity.counters import Counters
from nearkin.arrays import Floats
from nearkin.data.catalog import Catalog
from nearkin.data.graph import Graph
from nearkin.data.histories import Histories
from nearkin.data.superseding import Superseded
from nearkin.data.texts import Texts
from nearkin.data.vocabulary import Vocabulary
from nearkin.data.weighting import Weighting
from nearkin.plugin.registry import Registry
from nearkin.ranking.ranker import Ranker
from nearkin.reranking.reranker import Reranker
from nearkin.scoring.embedding import WarmStart
from nearkin.scoring.ridge import Ridge
from nearkin.scoring.score import Score
from nearkin.scoring.text_keys import TextKeys
from nearkin.shelves.shelf_models import ShelfModels
from nearkin.store.codec import decode, encode
from nearkin.store.old_formats import upgraded
from nearkin.tastes.tastes import Tastes
from nearkin.text.index import StoredIndex
from nearkin.trained.feedback import NegativeFeedback
from nearkin.trained.model import TrainedModel
from nearkin.trained.plan import Plan
from nearkin.trained.shortlist import Shortlist
from nearkin.trained.vector_index import VectorIndex

# The fields that `TrainedModel` and `_Description` share, and that are copied between them.
_COPIED_FIELDS = (
    "events",
    "score",
    "item_fold_in",
    "warm",
    "weighting",
    "include_seen",
    "rotation",
    "ranker",
    "reranker",
    "texts",
    "text_keys",
    "feedback",
    "shelves",
    "counters",
    "plan",
    "stored_tastes",
    "search_index",
)
# Each of these vector indexes is stored in a subfolder of the same name.
_FURTHER_INDEXES = "similar", "directions", "user_index", "text_vector_index"


@dataclass(frozen=True, kw_only=True)
class _IndexDescription:
    index: dict[str, Any]
    shortlist: Shortlist | None
    surplus: int
    recall: float

    def read(self, folder: Path, registry: Registry) -> VectorIndex:
        index = registry.indexes[self.index["name"]].configure(self.index["options"])
        return VectorIndex(index, index.load(folder), self.shortlist, self.surplus, self.recall)


@dataclass(frozen=True, kw_only=True)
class _Description(_IndexDescription):
    """The contents of `model.json`."""

    history: sparse.csr_array
    times: Floats | None
    similar: _IndexDescription | None = None
    directions: _IndexDescription | None = None
    user_index: _IndexDescription | None = None
    stored_tastes: Tastes | None = None
    search_index: StoredIndex | None = None
    text_vector_index: _IndexDescription | None = None
    events: Histories | None = None
    score: Score
    item_fold_in: Ridge
    warm: WarmStart | None
    weighting: Weighting
    include_seen: bool
    rotation: Floats | None
    ranker: Ranker | None = None
    reranker: Reranker | None = None
    texts: Texts | None = None
    text_keys: TextKeys | None = None
    feedback: NegativeFeedback | None = None
    shelves: ShelfModels | None = None
    counters: Counters | None = None
    plan: Plan | None = None
    items_partial: bool
    item_statuses: tuple[str, ...] = ()
    superseded: Superseded | None = None
    superseded_users: Superseded | None = None


def write_model(model: TrainedModel, folder: Path) -> list[str]:
    """Write the model's files, and return the kinds of `Part` that a reader must know."""
    graph = model.graph
    catalog = model.catalog
    pq.write_table(catalog.attributes, folder / "attributes.parquet")
    _write_ids(graph.users, folder / "users.parquet")
    _write_ids(graph.items, folder / "items.parquet")
    _write_ids(catalog.items, folder / "catalog.parquet")
    _write_user_table(model.user_table, folder)
    further_indexes: dict[str, Any] = {
        name: _write_index(getattr(model, name), folder / name)
        for name in _FURTHER_INDEXES
        if getattr(model, name) is not None
    }
    description = _Description(
        history=graph.matrix,
        times=graph.times,
        items_partial=catalog.partial,
        item_statuses=catalog.statuses,
        superseded=catalog.superseded,
        superseded_users=model.user_table.superseded,
        **further_indexes,
        **vars(_write_index(model.index, folder / "index")),
        **{name: getattr(model, name) for name in _COPIED_FIELDS},
    )
    text, kinds = encode(description, folder)
    (folder / "model.json").write_text(text)
    return sorted(kinds)


def read_model(folder: Path, format: int, registry: Registry) -> TrainedModel:
    found = upgraded(json.loads((folder / "model.json").read_bytes()), format)
    stored = decode(found, _Description, folder)
    users = _read_ids(folder / "users.parquet")
    items = _read_ids(folder / "items.parquet")
    catalog = _read_catalog(folder, stored)
    user_table = replace(_read_user_table(folder), superseded=stored.superseded_users or {})
    graph = Graph(users, items, stored.history, stored.times, catalog=catalog)
    if stored.search_index is None:  # formats 1 and 2 have none, and format 1 no unsold items
        ids = graph.sold_and_unsold if stored.texts else items.ids
        stored = replace(stored, search_index=StoredIndex.fit(catalog, ids))
    further_indexes = {
        name: getattr(stored, name).read(folder / name, registry)
        for name in _FURTHER_INDEXES
        if getattr(stored, name) is not None
    }
    return TrainedModel(
        graph=replace(graph, user_table=user_table),
        index=stored.read(folder / "index", registry),
        **further_indexes,
        **{name: getattr(stored, name) for name in _COPIED_FIELDS},
    )


def _read_catalog(folder: Path, stored: _Description) -> Catalog:
    catalog = Catalog(
        _read_ids(folder / "catalog.parquet"),
        _read_table(folder / "attributes.parquet"),
        partial=stored.items_partial,
        superseded=stored.superseded or {},
        statuses=stored.item_statuses,
    )
    reader = stored.texts.reader if stored.texts else None
    if reader is None or reader.centre is None:
        return catalog
    # The items' own vectors are stored only reduced, in `texts`. Upserts still need their length.
    no_vectors = np.empty((0, len(reader.centre)), np.float32)
    return replace(catalog, vector=reader.vector, vectors=no_vectors)


def _write_user_table(table: Catalog, folder: Path) -> None:
    if len(table.items):
        _write_ids(table.items, folder / "user_table.parquet")
        pq.write_table(table.attributes, folder / "user_attributes.parquet")


def _read_user_table(folder: Path) -> Catalog:
    if not (folder / "user_table.parquet").exists():
        return Catalog(partial=True)
    ids = _read_ids(folder / "user_table.parquet")
    return Catalog(ids, _read_table(folder / "user_attributes.parquet"), partial=True)


def _write_index(index: VectorIndex, folder: Path) -> _IndexDescription:
    folder.mkdir()
    index.searcher.save(folder)
    return _IndexDescription(
        index={"name": index.index.name, "options": index.index.settings()},
        shortlist=index.shortlist,
        surplus=index.surplus,
        recall=index.recall,
    )


def _write_ids(ids: Vocabulary, path: Path) -> None:
    pq.write_table(pa.table({"id": ids.ids}), path)


def _read_ids(path: Path) -> Vocabulary:
    return Vocabulary(_read_table(path)["id"].combine_chunks())


def _read_table(path: Path) -> pa.Table:
    with pq.ParquetFile(path) as file:  # unlike `read_table`, it does not import pandas
        return file.read()
