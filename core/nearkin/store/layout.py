"""Writes a trained model to a version's folder and reads it: arrays, Parquet, JSON, no pickle."""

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
from nearkin.store.codec import Codec
from nearkin.store.old_formats import upgraded
from nearkin.tastes.tastes import Tastes
from nearkin.text.index import StoredIndex
from nearkin.trained.feedback import NegativeFeedback
from nearkin.trained.model import TrainedModel
from nearkin.trained.plan import Plan
from nearkin.trained.shortlist import Shortlist
from nearkin.trained.vector_index import VectorIndex

_AS_THEY_ARE = (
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
    for name, ids in {"users": graph.users, "items": graph.items, "catalog": catalog.items}.items():
        pq.write_table(pa.table({"id": ids.ids}), folder / f"{name}.parquet")
    _write_user_table(model.user_table, folder)
    further: dict[str, Any] = {
        name: _written(getattr(model, name), folder / name)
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
        **further,
        **vars(_written(model.index, folder / "index")),
        **{name: getattr(model, name) for name in _AS_THEY_ARE},
    )
    codec = Codec(folder)
    (folder / "model.json").write_text(codec.json.dumps(description, indent=1))
    return sorted(codec.kinds)


def read_model(folder: Path, format: int, registry: Registry) -> TrainedModel:
    found = upgraded(json.loads((folder / "model.json").read_bytes()), format)
    stored = Codec(folder).json.structure(found, _Description)
    users, items, described = (
        Vocabulary(_read_table(folder / f"{name}.parquet")["id"].combine_chunks())
        for name in ("users", "items", "catalog")
    )
    attributes = _read_table(folder / "attributes.parquet")
    catalog = Catalog(described, attributes, partial=stored.items_partial)
    catalog = replace(catalog, superseded=stored.superseded or {}, statuses=stored.item_statuses)
    if stored.texts and (reader := stored.texts.reader).centre is not None:
        emptied = np.empty((0, len(reader.centre)), np.float32)  # `texts` has what is kept of them
        catalog = replace(catalog, vector=reader.vector, vectors=emptied)
    user_table = replace(_read_user_table(folder), superseded=stored.superseded_users or {})
    graph = Graph(users, items, stored.history, stored.times, catalog=catalog)
    if stored.search_index is None:  # formats 1 and 2 have none, and format 1 no unsold items
        ids = graph.sold_and_unsold if stored.texts else items.ids
        stored = replace(stored, search_index=StoredIndex.fit(catalog, ids))
    further = {
        name: getattr(stored, name).read(folder / name, registry)
        for name in _FURTHER_INDEXES
        if getattr(stored, name) is not None
    }
    return TrainedModel(
        graph=replace(graph, user_table=user_table),
        index=stored.read(folder / "index", registry),
        **further,
        **{name: getattr(stored, name) for name in _AS_THEY_ARE},
    )


def _write_user_table(table: Catalog, folder: Path) -> None:
    if len(table.items):
        pq.write_table(pa.table({"id": table.items.ids}), folder / "user_table.parquet")
        pq.write_table(table.attributes, folder / "user_attributes.parquet")


def _read_user_table(folder: Path) -> Catalog:
    if not (folder / "user_table.parquet").exists():
        return Catalog(partial=True)
    ids = Vocabulary(_read_table(folder / "user_table.parquet")["id"].combine_chunks())
    return Catalog(ids, _read_table(folder / "user_attributes.parquet"), partial=True)


def _written(index: VectorIndex, folder: Path) -> _IndexDescription:
    folder.mkdir()
    index.searcher.save(folder)
    return _IndexDescription(
        index={"name": index.index.name, "options": index.index.settings()},
        shortlist=index.shortlist,
        surplus=index.surplus,
        recall=index.recall,
    )


def _read_table(path: Path) -> pa.Table:
    with pq.ParquetFile(path) as file:  # unlike `read_table`, it does not import pandas
        return file.read()
