"""Nearest-vector search over item vectors."""

import os
import sys

import faiss

if sys.platform != "win32":
    # A forked child would wait for ever for OpenMP's threads, which stay with the parent.
    os.register_at_fork(after_in_child=lambda: faiss.omp_set_num_threads(1))
