"""Fingerprints that tell whether anything has changed. The order of a log's rows is no change.

A job uses them to tell whether its inputs differ from the last training's. They also name
checkpoints, and record the settings under which a method was tuned.
"""

import hashlib
import json
import zlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Rows
from nearkin.data.catalog import Catalog
from nearkin.data.graph import Graph
from nearkin.data.interactions import Interactions
from nearkin.data.reranking import ChosenList
from nearkin.data.vocabulary import Vocabulary

_BLOCK = 1 << 20  # events that are hashed at a time
_LISTS_AT_ONCE = 1 << 14
_ODD = np.uint64(0xBF58476D1CE4E5B9)  # an odd multiplier, which mixes a hash's bits


def digest(*parts: object) -> str:
    """A SHA-256 of values that JSON can hold, or whose `repr` describes them fully."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=repr).encode()).hexdigest()


def graph_digest(graph: Graph) -> str:
    hashed = hashlib.sha256()
    matrix = graph.matrix
    for ids in graph.users, graph.items:
        hashed.update("\0".join(ids).encode())
    for array in matrix.indptr, matrix.indices, matrix.data, graph.times:
        hashed.update(b"" if array is None else array.data)
    return hashed.hexdigest()


def log_digest(log: Interactions) -> str:
    """A digest that ignores row order: it sums a hash of each event, so needs no sorting."""
    given = log.user, log.item, log.weight, log.time, log.order, log.basket, log.effect
    columns = [column for column in given if column is not None]
    if log.type is not None:
        columns.append(Vocabulary.encode(log.type.fill_null(""))[1])
    columns += [column.rows for column in log.context.values()]
    if log.shown is not None:
        columns += [_checksums(lists) for lists in log.shown.flatten()]
    total = 0
    for start in range(0, len(log), _BLOCK):
        mixed = np.ones(min(_BLOCK, len(log) - start), np.uint64)
        for column in columns:
            mixed ^= column[start : start + _BLOCK].astype(np.float64).view(np.uint64)
            for _ in range(2):
                mixed ^= mixed >> 32
                mixed *= _ODD
        total += int(mixed.sum())
    others = [part and log_digest(part) for part in (log.anonymous, log.marks)]
    context = [(name, column.values.ids.to_pylist()) for name, column in log.context.items()]
    return digest(list(log.users), list(log.items), total % 2**64, log.weighting, others, *context)


def _checksums(lists: pa.Array) -> Rows:
    """A number for each list, which depends on its entries and their order."""
    checksums = []
    for start in range(0, len(lists), _LISTS_AT_ONCE):
        texts = lists[start : start + _LISTS_AT_ONCE].cast(pa.large_list(pa.large_string()))
        joined = pc.binary_join(texts, pa.scalar("|", pa.large_string())).fill_null("")
        checksums += [zlib.crc32(text.encode()) for text in joined.to_pylist()]
    return np.array(checksums, np.int64)


def lists_digest(lists: Sequence[ChosenList]) -> str:
    """A digest of logged lists. Times and choices suffice, as nothing else in a list changes."""
    return digest([(one.time, one.chosen.tolist()) for one in lists])


def catalog_digest(catalog: Catalog) -> str:
    blocks = catalog.attributes.combine_chunks().to_batches(_BLOCK // 16)
    parts = [digest(block.to_pydict()) for block in blocks]
    if catalog.vectors is not None:
        parts.append(hashlib.sha256(np.ascontiguousarray(catalog.vectors).data).hexdigest())
    return digest(list(catalog.items), catalog.partial, parts)


def changes_digest(catalog: Catalog) -> str:
    """A digest of the catalog's upserts. Sending the same upsert again does not change it."""
    changes = catalog.changes.select(["item", "hidden", "attributes"]).sort_by("item")
    blocks = changes.combine_chunks().to_batches(_BLOCK // 16)
    return digest([digest(block.to_pydict()) for block in blocks])
