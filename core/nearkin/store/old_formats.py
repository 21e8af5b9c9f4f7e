"""Converts the `model.json` of formats 1 and 2 to the current format. The arrays stay as they are.

`model.json` describes a stored version. `layout.py` upgrades an old one in memory as it reads it,
so that old versions stay unchanged on disk, and the rest of the code knows only one format.
"""

from typing import Any

_Json = dict[str, Any]


def upgraded(stored: _Json, format: int) -> _Json:
    """Apply each later format's changes in turn. The old keys here are as they were stored."""
    if format < 2:
        stored = stored | _score_of_format_1(stored["embedding"])
    if format < 3:
        stored = _upgrade_format_2(stored)
    return stored


def _score_of_format_1(embedding: _Json) -> _Json:
    """Format 1 stored one flat embedding. Later formats store its score as a tree of parts."""
    encoders = [{"kind": "fold-in", **fold_in} for fold_in in embedding["fold_in"]]
    neighbours = embedding["neighbours"]
    signals = [{"kind": "neighbours", **neighbours}] if neighbours else []
    match = {"kind": "match", "encoders": encoders, **embedding}
    warm = {"nodes": embedding["warm_nodes"], "shared": dict(embedding["warm_shared"])}
    score = {"kind": "sum", "match": match, "signals": signals}
    return {"score": score, "warm": warm if warm["nodes"] else None}


def _upgrade_format_2(stored: _Json) -> _Json:
    """Format 3 renamed `marks` and `stock`, and changed the layout of the ranker and shelves."""
    ranker = stored.get("ranker")
    stock = stored.get("stock")
    return stored | {
        "items_partial": True,
        "ranker": ranker and _upgrade_ranker(ranker),
        "feedback": stored.get("marks"),
        "shelves": stock and _upgrade_shelves(stock),
    }


def _upgrade_shelves(stock: _Json) -> _Json:
    """Format 2 had at most one context column, without a name. It becomes `segment`."""
    segments = stock["segments"]
    columns = []
    if segments:
        lifts = {"values": segments["names"], "users": segments["users"]}
        columns.append({"kind": "column-lifts", "name": "segment", **lifts})
    contexts = {"kind": "contexts", "columns": columns}
    return stock | {"repurchase": stock["due"], "contexts": contexts}


def _upgrade_ranker(ranker: _Json) -> _Json:
    """List the features that format 2 only implied, in the order that its network reads them."""
    inputs = ranker["inputs"]
    features = {"method score": {"kind": "method-score"}}
    if inputs["links"]["names"]:
        features["item-to-item tables"] = inputs["links"]
    features["user facts"] = {"kind": "user-facts"}
    return {
        "kind": "ranker",
        "features": {"kind": "feature-set", "features": features | inputs["clues"]},
        "network": ranker["network"],
        "cold_start": ranker.get("among_new"),
    }
