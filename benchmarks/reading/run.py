"""Time and peak memory of reading a CSV log into a Graph, beside pandas.

    python benchmarks/reading/run.py [--rows N] [--repeats N]

pandas only parses the file and numbers the ids. nearkin also checks the values, sorts the ids, sums
repeated pairs and builds the CSR matrix. Each run has its own process. Imports are not timed.
"""

import argparse
import multiprocessing
import resource
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np


def write_log(path: Path, rows: int, ids: str) -> None:
    """Shuffled ratings with power-law activity: a user to 20 rows, and an item to 100."""
    import pyarrow as pa
    from pyarrow import csv

    rng = np.random.default_rng(0)

    def column(count: int) -> pa.Array:
        names = rng.permutation(count)
        if ids == "text":
            names = [rng.bytes(8).hex() for _ in names]
        return pa.array(names).take((count * rng.random(rows) ** 2).astype(int))

    log = {
        "user": column(rows // 20),
        "item": column(rows // 100),
        "rating": rng.integers(1, 11, rows) / 2,
        "timestamp": rng.integers(1_500_000_000, 1_700_000_000, rows),
    }
    csv.write_csv(pa.table(log), path, csv.WriteOptions(quoting_style="none"))


def with_nearkin(path: Path) -> tuple[float, float]:
    import pandas  # noqa: F401  (Arrow imports it on first use, where it is installed)

    from nearkin import Graph, ReadOptions
    from nearkin.plugin.registry import Registry
    from nearkin.reading.load import load

    registry = Registry()
    list(registry.sources)
    start = time.perf_counter()
    Graph.of(load(path, ReadOptions(), registry).interactions)
    return time.perf_counter() - start, peak_gib()


def with_pandas(path: Path) -> tuple[float, float]:
    import pandas

    start = time.perf_counter()
    frame = pandas.read_csv(path)
    pandas.factorize(frame["user"])
    pandas.factorize(frame["item"])
    return time.perf_counter() - start, peak_gib()


def peak_gib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux counts in KiB


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    settings = parser.parse_args()
    print("| ids | nearkin | pandas | ratio | nearkin's peak | pandas' peak |")
    print("|---|---|---|---|---|---|")
    for ids in ("numbers", "text"):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "log.csv")
            apart(write_log, path, settings.rows, ids)
            runs = [
                (*apart(with_nearkin, path), *apart(with_pandas, path))
                for _ in range(settings.repeats)
            ]
        ours, our_peak, theirs, their_peak = map(statistics.median, zip(*runs, strict=True))
        print(
            f"| {ids} | {ours:.2f} s | {theirs:.2f} s | {ours / theirs:.2f} "
            f"| {our_peak:.2f} GiB | {their_peak:.2f} GiB |"
        )


if __name__ == "__main__":
    main()
