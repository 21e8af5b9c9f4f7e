"""Trains and fills FAISS's inverted-file index with product quantization (IVF-PQ).

The indexes `ivfpq` and `pq` share this. Vectors are clustered by k-means, and each one's difference
from its cluster's centre is stored as 4-bit codes.
"""

import faiss
import numpy as np

from nearkin import Floats, Run

_BITS = 4  # per code; lookup tables this small fit in SIMD registers
_SAMPLE_PER_CLUSTER = 40  # vectors that k-means trains on
_ROUNDS = 8  # iterations of k-means
_BLOCK_CELLS = 1 << 23  # floats added to the index between two reports of progress


def trained_clusters(
    vectors: Floats, transform: faiss.VectorTransform, clusters: int, codes: int, run: Run
) -> faiss.IndexIVFPQFastScan:
    """Train an empty index on a sample of the transformed vectors, with `codes` codes a vector."""
    drawn = run.rng.permutation(len(vectors))[: _SAMPLE_PER_CLUSTER * max(clusters, 2**_BITS)]
    # A code needs as many samples as it has values, so the rows of a tiny catalogue repeat.
    sample = vectors[np.resize(drawn, max(len(drawn), 2**_BITS))]
    dim = transform.d_out
    coded = faiss.IndexIVFPQFastScan(
        faiss.IndexFlat(dim), dim, clusters, codes, _BITS, faiss.METRIC_INNER_PRODUCT
    )
    coded.by_residual = True
    coded.cp.spherical = False
    for k_means in coded.cp, coded.pq.cp:
        k_means.niter = _ROUNDS
        k_means.min_points_per_centroid = 1  # with more, FAISS warns
    coded.train(transform.apply(sample))
    return coded


def fill(index: faiss.Index, vectors: Floats, name: str, run: Run) -> None:
    """Add the vectors to a trained index, in blocks so that progress can be reported."""
    step = _BLOCK_CELLS // vectors.shape[1] + 1
    for start in range(0, len(vectors), step):
        run.progress(f"building the {name} index", start, len(vectors))
        index.add(vectors[start : start + step])
    # Items were clustered by distance, which gives the long vectors clusters of their own.
    # A query picks clusters by inner product, and so finds those first.
    faiss.extract_index_ivf(index).quantizer.metric_type = faiss.METRIC_INNER_PRODUCT
