"""How a servable lies in a version's folder: arrays, Parquet and JSON, and no pickle."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from scipy import sparse

from nearkin.data.catalog import Catalog
from nearkin.data.graph import Graph
from nearkin.data.vocabulary import Vocabulary
from nearkin.data.weighting import Scale, Weighting
from nearkin.plugin.registry import Registry
from nearkin.ranking.retrieval import Retrieval
from nearkin.ranking.servable import Servable
from nearkin.ranking.shortlist import Shortlist
from nearkin.scoring.embedding import Embedding, WarmStart
from nearkin.scoring.history import FoldIn, Neighbours
from nearkin.scoring.mlp import Mlp
from nearkin.scoring.ridge import Ridge


def write_servable(servable: Servable, folder: Path) -> None:
    files = _Files(folder)
    graph, retrieval, catalog = servable.graph, servable.retrieval, servable.catalog
    (folder / "index").mkdir()
    retrieval.searcher.save(folder / "index")
    pq.write_table(catalog.attributes, folder / "attributes.parquet")
    for name, ids in {"users": graph.users, "items": graph.items, "catalog": catalog.items}.items():
        pq.write_table(pa.table({"id": ids.ids}), folder / f"{name}.parquet")
    description = {
        "history": files.put_matrix("history", graph.matrix),
        "times": files.put("history.times", graph.times),
        "embedding": _write_embedding(servable.embedding, files),
        "index": {"name": retrieval.index.name, "options": retrieval.index.settings()},
        "shortlist": files.put_fields("shortlist", retrieval.shortlist),
        "surplus": retrieval.surplus,
        "recall": retrieval.recall,
        "item_fold_in": files.put_fields("item_fold_in", servable.item_fold_in),
        "weighting": asdict(servable.weighting),
        "include_seen": servable.include_seen,
        "rotation": files.put("rotation", servable.rotation),
    }
    (folder / "model.json").write_text(json.dumps(description, indent=1))


def read_servable(folder: Path, registry: Registry) -> Servable:
    files = _Files(folder)
    stored = json.loads((folder / "model.json").read_bytes(), object_hook=files.resolve)
    users, items, described = (
        Vocabulary(_read_table(folder / f"{name}.parquet")["id"].combine_chunks())
        for name in ("users", "items", "catalog")
    )
    index = registry.indexes[stored["index"]["name"]].configure(stored["index"]["options"])
    shortlist = stored["shortlist"] and Shortlist(**stored["shortlist"])
    searcher = index.load(folder / "index")
    scales = tuple(Scale(**scale) for scale in stored["weighting"].pop("scales"))
    return Servable(
        graph=Graph(users, items, stored["history"], stored["times"]),
        embedding=_read_embedding(stored["embedding"]),
        retrieval=Retrieval(index, searcher, shortlist, stored["surplus"], stored["recall"]),
        item_fold_in=Ridge(**stored["item_fold_in"]),
        weighting=Weighting(**stored["weighting"], scales=scales),
        catalog=Catalog(described, _read_table(folder / "attributes.parquet")),
        include_seen=stored["include_seen"],
        rotation=stored["rotation"],
    )


def _read_table(path: Path) -> pa.Table:
    with pq.ParquetFile(path) as file:  # unlike `read_table`, it does not import pandas
        return file.read()


def _write_embedding(embedding: Embedding, files: "_Files") -> dict[str, Any]:
    warm = embedding.warm
    return {
        "queries": files.put("queries", embedding.queries),
        "keys": files.put("keys", embedding.keys),
        "bias": files.put("bias", embedding.bias),
        "nodes": files.put("nodes", embedding.nodes),
        "neighbours": files.put_fields("neighbours", embedding.neighbours),
        "mlp": files.put_fields("mlp", embedding.mlp),
        "fold_in": [files.put_fields(f"fold_in.{n}", p) for n, p in enumerate(embedding.fold_in)],
        "warm_nodes": files.put("warm.nodes", warm.nodes if warm else None),
        "warm_shared": [  # a plugin's names stay out of paths
            [name, files.put(f"warm.{n}", array)]
            for n, (name, array) in enumerate(warm.shared.items() if warm else ())
        ],
    }


def _read_embedding(stored: dict[str, Any]) -> Embedding:
    def scaled(part: dict[str, Any]) -> dict[str, Any]:
        return part | {"scale": Scale(**part["scale"])}

    warm = stored["warm_nodes"]
    return Embedding(
        queries=stored["queries"],
        keys=stored["keys"],
        bias=stored["bias"],
        nodes=stored["nodes"],
        neighbours=stored["neighbours"] and Neighbours(**scaled(stored["neighbours"])),
        mlp=stored["mlp"] and Mlp(**stored["mlp"]),
        fold_in=tuple(FoldIn(**scaled(part)) for part in stored["fold_in"]),
        warm=None if warm is None else WarmStart(warm, dict(stored["warm_shared"])),
    )


class _Files:
    """Puts arrays in `.npy` files, and gives the JSON that stands for each."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, name: str, array: NDArray[Any] | None) -> dict[str, str] | None:
        if array is None:
            return None
        np.save(self._folder / f"{name}.npy", array, allow_pickle=False)
        return {"$array": f"{name}.npy"}

    def put_matrix(self, name: str, matrix: sparse.csr_array) -> dict[str, Any]:
        parts = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}
        arrays = [self.put(f"{name}.{part}", array) for part, array in parts.items()]
        return {"$csr": arrays, "shape": [int(size) for size in matrix.shape]}

    def put_fields(self, name: str, part: object) -> dict[str, Any] | None:
        """A dataclass of arrays, matrices, scales and numbers."""
        if part is None:
            return None
        return {key: self._put_any(f"{name}.{key}", value) for key, value in vars(part).items()}

    def resolve(self, stored: dict[str, Any]) -> Any:
        """The mapped array or matrix that a piece of JSON stands for."""
        if isinstance(stored.get("$array"), str):
            return np.asarray(np.load(self._folder / stored["$array"], mmap_mode="r"))
        if isinstance(stored.get("$csr"), list):
            return sparse.csr_array(tuple(stored["$csr"]), shape=stored["shape"])
        return stored

    def _put_any(self, name: str, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return self.put(name, value)
        if isinstance(value, sparse.csr_array):
            return self.put_matrix(name, value)
        return asdict(value) if isinstance(value, Scale) else value
