"""The built-in `Index` plugins, which find the item vectors with the largest inner products.

All use FAISS. `exact` scans every vector, and `hnsw`, `ivfpq` and `pq` are approximate.
"""

import os
import sys

import faiss

if sys.platform != "win32":
    # A forked child would wait for ever for OpenMP's threads, which stay with the parent.
    os.register_at_fork(after_in_child=lambda: faiss.omp_set_num_threads(1))
