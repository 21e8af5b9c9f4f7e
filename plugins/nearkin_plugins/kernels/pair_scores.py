"""Makes link scores comparable between source nodes, for the walk methods and LINE.

Link prediction on a plain graph, which has one kind of node, ranks the pairs of all sources
together. Negative sampling learns only to rank each source's own targets.
"""

from dataclasses import replace

import numpy as np

from nearkin import Embedding, Graph


def scoring_pairs(embedding: Embedding, graph: Graph) -> Embedding:
    """Turn scores of `log P(target | source)` into `log P(source, target)`, up to a constant.

    The conditional only ranks one source's targets. Among all the pairs of a plain graph it would
    favour the nodes with the fewest edges, so the log of the source's degree is added, as one more
    column. A bipartite graph's embedding is returned unchanged.
    """
    if graph.bipartite:
        return embedding
    degrees = np.maximum(np.diff(graph.adjacency.indptr), 1)
    queries = np.column_stack([embedding.queries, np.log(degrees, dtype=np.float32)])
    keys = np.column_stack([embedding.keys, np.ones(graph.n_nodes, np.float32)])
    return replace(embedding, queries=queries, keys=keys)
