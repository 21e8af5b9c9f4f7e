"""What numba adds to the start of a server, once its kernels are compiled and cached.

    python benchmarks/serving/start.py STORE

A version is loaded and warmed twice. The first time also imports numba and loads the kernels.
"""

import sys
import time

import psutil

import nearkin
from nearkin.pipeline.warming import warm


def cost_of_warming(model):
    """CPU-seconds, and MiB of resident memory."""
    process = psutil.Process()
    seconds = time.process_time()
    memory = process.memory_info().rss
    warm(model.recommender)
    return time.process_time() - seconds, (process.memory_info().rss - memory) / 2**20


def main(store):
    first = nearkin.load(store)
    second = nearkin.load(store)
    assert "numba" not in sys.modules
    with_numba = cost_of_warming(first)
    without = cost_of_warming(second)
    seconds = with_numba[0] - without[0]
    memory = with_numba[1] - without[1]
    print(f"numba adds {seconds:.1f} CPU-seconds and {memory:.0f} MiB.")


if __name__ == "__main__":
    main(*sys.argv[1:])
