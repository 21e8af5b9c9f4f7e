"""Everything that ranking needs of a trained model."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from nearkin.arrays import Floats
from nearkin.data.catalog import Catalog
from nearkin.data.graph import Graph
from nearkin.data.weighting import Weighting
from nearkin.plugin.roles import Index
from nearkin.plugin.run import Run
from nearkin.ranking.retrieval import Retrieval, build_retrieval
from nearkin.scoring.embedding import Embedding
from nearkin.scoring.ridge import Ridge, fit_ridge, with_fold_in


@dataclass(frozen=True, eq=False)
class Servable:
    graph: Graph
    embedding: Embedding  # always with a fold-in
    retrieval: Retrieval
    item_fold_in: Ridge  # from the queries of a new item's users to its key, then its bias
    weighting: Weighting = field(default_factory=Weighting)
    catalog: Catalog = field(default_factory=Catalog)
    include_seen: bool = False  # for requests that do not say
    rotation: Floats | None = None  # (dim, dim), orthogonal

    def exported(self, vectors: Floats) -> Floats:
        """Queries or keys as others get them: turned to lie where the last version's did."""
        return vectors if self.rotation is None else vectors @ self.rotation


def make_servable(
    graph: Graph, embedding: Embedding, indexes: Iterable[Index], run: Run
) -> Servable:
    """Add to a method's result what every method gets: fold-in and an index."""
    embedding = with_fold_in(embedding, graph, run.rng)
    queries, keys = embedding.queries, embedding.keys
    bias = np.zeros(len(keys), np.float32) if embedding.bias is None else embedding.bias
    users_by_item = graph.matrix.T.tocsr()
    item_fold_in = fit_ridge(users_by_item, queries, np.column_stack([keys, bias]), run.rng)
    return Servable(graph, embedding, build_retrieval(embedding, indexes, run), item_fold_in)
