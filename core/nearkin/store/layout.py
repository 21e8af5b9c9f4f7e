"""How a servable lies in a version's folder: arrays, Parquet and JSON, and no pickle."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from nearkin.arrays import Floats
from nearkin.data.catalog import Catalog
from nearkin.data.graph import Graph
from nearkin.data.histories import Histories
from nearkin.data.superseding import Superseded
from nearkin.data.texts import Texts
from nearkin.data.vocabulary import Vocabulary
from nearkin.data.weighting import Weighting
from nearkin.plugin.registry import Registry
from nearkin.ranking.marks import Marks
from nearkin.ranking.retrieval import Retrieval
from nearkin.ranking.servable import Servable
from nearkin.ranking.shortlist import Shortlist
from nearkin.scoring.embedding import WarmStart
from nearkin.scoring.ranker import Ranker
from nearkin.scoring.ridge import Ridge
from nearkin.scoring.score import Score
from nearkin.scoring.text_keys import TextKeys
from nearkin.shelves.stock import Stock
from nearkin.store.codec import Codec

_AS_THEY_ARE = (
    "events",
    "score",
    "item_fold_in",
    "warm",
    "weighting",
    "include_seen",
    "rotation",
    "ranker",
    "texts",
    "text_keys",
    "marks",
    "stock",
)


@dataclass(frozen=True, kw_only=True)
class _Search:
    index: dict[str, Any]
    shortlist: Shortlist | None
    surplus: int
    recall: float

    def read(self, folder: Path, registry: Registry) -> Retrieval:
        index = registry.indexes[self.index["name"]].configure(self.index["options"])
        return Retrieval(index, index.load(folder), self.shortlist, self.surplus, self.recall)


@dataclass(frozen=True, kw_only=True)
class _Description(_Search):
    """`model.json`"""

    history: sparse.csr_array
    times: Floats | None
    similar: _Search | None = None
    events: Histories | None = None
    score: Score
    item_fold_in: Ridge
    warm: WarmStart | None
    weighting: Weighting
    include_seen: bool
    rotation: Floats | None
    ranker: Ranker | None = None
    texts: Texts | None = None
    text_keys: TextKeys | None = None
    marks: Marks | None = None
    stock: Stock | None = None
    items_partial: bool = True
    superseded: Superseded | None = None


def write_servable(servable: Servable, folder: Path) -> list[str]:
    """Gives the kinds of part that a reader needs."""
    graph = servable.graph
    catalog = servable.catalog
    pq.write_table(catalog.attributes, folder / "attributes.parquet")
    for name, ids in {"users": graph.users, "items": graph.items, "catalog": catalog.items}.items():
        pq.write_table(pa.table({"id": ids.ids}), folder / f"{name}.parquet")
    description = _Description(
        history=graph.matrix,
        times=graph.times,
        items_partial=catalog.partial,
        superseded=catalog.superseded,
        similar=_written(servable.similar, folder / "similar") if servable.similar else None,
        **vars(_written(servable.retrieval, folder / "index")),
        **{name: getattr(servable, name) for name in _AS_THEY_ARE},
    )
    codec = Codec(folder)
    (folder / "model.json").write_text(codec.json.dumps(description, indent=1))
    return sorted(codec.kinds)


def read_servable(folder: Path, registry: Registry) -> Servable:
    found = json.loads((folder / "model.json").read_bytes())
    if "embedding" in found:
        found |= _parts_of_format_1(found["embedding"])
    stored = Codec(folder).json.structure(found, _Description)
    users, items, described = (
        Vocabulary(_read_table(folder / f"{name}.parquet")["id"].combine_chunks())
        for name in ("users", "items", "catalog")
    )
    attributes = _read_table(folder / "attributes.parquet")
    catalog = Catalog(described, attributes, partial=stored.items_partial)
    catalog = replace(catalog, superseded=stored.superseded or {})
    if stored.texts and (reader := stored.texts.reader).centre is not None:
        emptied = np.empty((0, len(reader.centre)), np.float32)  # `texts` has what is kept of them
        catalog = replace(catalog, vector=reader.vector, vectors=emptied)
    return Servable(
        graph=Graph(users, items, stored.history, stored.times, catalog=catalog),
        retrieval=stored.read(folder / "index", registry),
        similar=stored.similar.read(folder / "similar", registry) if stored.similar else None,
        **{name: getattr(stored, name) for name in _AS_THEY_ARE},
    )


def _written(retrieval: Retrieval, folder: Path) -> _Search:
    folder.mkdir()
    retrieval.searcher.save(folder)
    return _Search(
        index={"name": retrieval.index.name, "options": retrieval.index.settings()},
        shortlist=retrieval.shortlist,
        surplus=retrieval.surplus,
        recall=retrieval.recall,
    )


def _parts_of_format_1(embedding: dict[str, Any]) -> dict[str, Any]:
    encoders = [{"kind": "fold-in", **fold_in} for fold_in in embedding["fold_in"]]
    signals = [{"kind": "neighbours", **term} for term in [embedding["neighbours"]] if term]
    match = {"kind": "match", "encoders": encoders, **embedding}
    warm = {"nodes": embedding["warm_nodes"], "shared": dict(embedding["warm_shared"])}
    score = {"kind": "sum", "match": match, "signals": signals}
    return {"score": score, "warm": warm if warm["nodes"] else None}


def _read_table(path: Path) -> pa.Table:
    with pq.ParquetFile(path) as file:  # unlike `read_table`, it does not import pandas
        return file.read()
