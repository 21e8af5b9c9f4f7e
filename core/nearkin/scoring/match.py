"""The main term of the score: a user's vector (query) against each item's vector (key).

It is the only term that a vector index can search.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearkin.arrays import Floats, Rows
from nearkin.data.histories import Histories
from nearkin.kernels.vectors import add_entries, row_products
from nearkin.scoring.encoder import Encoder
from nearkin.scoring.mlp import Mlp
from nearkin.scoring.part import ContractError, Sizes, checked_array
from nearkin.scoring.quantized import Int8Matrix, Vectors
from nearkin.scoring.query_batch import QueryBatch
from nearkin.scoring.signal import Signal


@dataclass(frozen=True, eq=False)
class Match(Signal):
    """`query · key`, or `mlp(query, key)`, plus the item's bias."""

    kind = "match"
    queries: Vectors  # (users, dim); the first encoder's columns may be left out, and computed
    keys: Vectors  # (items, dim)
    bias: Floats | None = None  # (items,)
    mlp: Mlp | None = None
    encoders: tuple[Encoder, ...] = ()  # their outputs, concatenated, make a query

    def checked(self, sizes: Sizes) -> Self:
        queries = checked_array("queries", self.queries, sizes.users, None)
        dim = queries.shape[1]
        if dim == 0:
            raise ContractError("vectors of no width")
        encoders = tuple(encoder.checked(sizes) for encoder in self.encoders)
        if encoders and sum(encoder.dim for encoder in encoders) != dim:
            raise ContractError(f"fold-in vectors whose widths do not add up to {dim}")
        return replace(
            self,
            queries=queries,
            keys=checked_array("keys", self.keys, sizes.items, dim),
            bias=None if self.bias is None else checked_array("a bias", self.bias, sizes.items),
            mlp=self.mlp and self.mlp.checked(dim),
            encoders=encoders,
        )

    @property
    def reads_order(self) -> bool:
        return any(encoder.reads_order for encoder in self.encoders)

    def encode(self, histories: Histories) -> Floats:
        return np.concatenate([encoder(histories) for encoder in self.encoders], axis=1)

    def queries_of(self, people: QueryBatch) -> Floats:
        """Each user's current query vector: (people, dim).

        An unknown user's is `encode(history)`. A known user's stored vector moves by `encode(new
        history) − encode(trained history)`.
        """
        if self.encoders and not np.count_nonzero(people.users >= 0):
            return self.encode(people.histories)
        queries = self.queries[people.users]
        if queries.shape[1] < self.keys.shape[1]:
            queries = np.concatenate([self.encoders[0](people.trained), queries], axis=1)
        places = people.moved.nonzero()[0]
        if len(places):
            moved = people.take(places)
            encoded = self.encode(moved.histories)
            known = moved.users >= 0
            if known.any():
                encoded[known] += (queries[places] - self.encode(moved.trained))[known]
            queries[places] = encoded
        return queries

    def scores(self, people: QueryBatch) -> Floats:
        return self.against(self.queries_of(people))

    def against(self, queries: Floats, items: Rows | slice = slice(None)) -> Floats:
        """Every query against every one of these items: (queries, items)."""
        if isinstance(self.keys, Int8Matrix) and self.mlp is None:
            rows = np.arange(len(self.keys))[items] if isinstance(items, slice) else items
            scores = self.keys.against(queries, rows)
            return scores if self.bias is None else np.add(scores, self.bias[rows], out=scores)
        if not isinstance(items, slice) and 4 * len(items) > len(self.keys):
            return self.against(queries)[:, items]  # cheaper than gathering so many keys
        return self.against_vectors(queries, *self.vectors(items))

    def of_items(self, query: Floats, items: Rows) -> Floats:
        """One query against these items. A score's rounding does not depend on the other items."""
        if self.mlp is not None:
            return self.of_vectors(query, *self.vectors(items))
        if isinstance(self.keys, Int8Matrix):
            scores = self.keys.products(query, items)
        else:
            scores = row_products(self.keys, items, query)
        if self.bias is not None:
            add_entries(scores, self.bias, items)
        return scores

    def pairs(self, queries: Floats, items: Rows) -> Floats:
        """Each query against its own row of items: (queries, items)."""
        items = np.ascontiguousarray(items, np.int64)
        scores = np.empty(items.shape, np.float32)
        for place, query in enumerate(queries):
            scores[place] = self.of_items(query, items[place])
        return scores

    def shares(self, person: QueryBatch, events: Rows, items: Rows) -> Floats:
        history = person.histories
        query = self.queries_of(person)
        parts = np.hstack([encoder.shares(history, events) for encoder in self.encoders])
        return self.against(query, items) - self.against(query - parts, items)

    def vectors(self, items: Rows | slice) -> tuple[Floats, Floats | None]:
        """The keys of these items, and their biases. A slice is of the trained items."""
        if isinstance(items, slice):
            return self.keys[items], None if self.bias is None else self.bias[items]
        keys = self.keys.take(items, axis=0, mode="clip")
        bias = None if self.bias is None else self.bias.take(items, mode="clip")
        return keys, bias

    def of_vectors(self, query: Floats, keys: Floats, bias: Floats | None) -> Floats:
        scores = np.vecdot(keys, query) if self.mlp is None else self.mlp.pairs(query, keys)
        return np.asarray(scores if bias is None else scores + bias)

    def against_vectors(self, queries: Floats, keys: Floats, bias: Floats | None) -> Floats:
        scores = queries @ keys.T if self.mlp is None else self.mlp(queries, keys)
        return scores if bias is None else np.add(scores, bias, out=scores)
