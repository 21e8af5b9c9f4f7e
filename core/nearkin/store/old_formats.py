"""Turns the `model.json` of formats 1 and 2 into today's. The arrays stay as they are."""

from typing import Any

_Json = dict[str, Any]


def upgraded(stored: _Json, format: int) -> _Json:
    if format < 2:
        stored = stored | _score_of_format_1(stored["embedding"])
    if format < 3:
        stored = _of_format_2(stored)
    return stored


def _score_of_format_1(embedding: _Json) -> _Json:
    encoders = [{"kind": "fold-in", **fold_in} for fold_in in embedding["fold_in"]]
    signals = [{"kind": "neighbours", **term} for term in [embedding["neighbours"]] if term]
    match = {"kind": "match", "encoders": encoders, **embedding}
    warm = {"nodes": embedding["warm_nodes"], "shared": dict(embedding["warm_shared"])}
    score = {"kind": "sum", "match": match, "signals": signals}
    return {"score": score, "warm": warm if warm["nodes"] else None}


def _of_format_2(stored: _Json) -> _Json:
    ranker = stored.get("ranker")
    stock = stored.get("stock")
    return stored | {
        "items_partial": True,
        "ranker": ranker and _ranker(ranker),
        "feedback": stored.get("marks"),
        "shelves": stock and _shelves(stock),
    }


def _shelves(stock: _Json) -> _Json:
    """Its one column of context has no name of its own."""
    segments = stock["segments"]
    columns = []
    if segments:
        lifts = {"values": segments["names"], "users": segments["users"]}
        columns.append({"kind": "column-lifts", "name": "segment", **lifts})
    contexts = {"kind": "contexts", "columns": columns}
    return stock | {"repurchase": stock["due"], "contexts": contexts}


def _ranker(ranker: _Json) -> _Json:
    """Its network reads the features in this order."""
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
