"""CPU time and peak memory of reading a CSV log and a CSV table of items, beside pandas.

    python benchmarks/reading/run.py [--rows N] [--items N] [--repeats N]

pandas only parses the file and numbers the ids. nearkin also checks the values, sorts the ids, sums
repeated pairs and builds the CSR matrix; of the items, it finds the key, and reads lists and dates.
Each run has its own process. Imports are not timed.
"""

import argparse
import multiprocessing
import resource
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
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
    start = time.process_time()
    Graph.of(load(path, ReadOptions(), registry).interactions)
    return time.process_time() - start, peak_gib()


def with_pandas(path: Path) -> tuple[float, float]:
    import pandas

    start = time.process_time()
    frame = pandas.read_csv(path)
    pandas.factorize(frame["user"])
    pandas.factorize(frame["item"])
    return time.process_time() - start, peak_gib()


def write_items(path: Path, count: int) -> None:
    """A shop's table in no order: text, categories, lists, numbers, dates and truths."""
    import pandas

    rng = np.random.default_rng(0)
    words = np.array([rng.bytes(4).hex() for _ in range(5000)], object)

    def phrases(length: int, pool: int, between: str) -> list[str]:
        return [between.join(own) for own in words[rng.integers(0, pool, (count, length))]]

    days = np.datetime64("2020-01-01") + rng.integers(0, 1500, count)
    items = {
        "sku": [f"SKU-{number}" for number in rng.permutation(count)],
        "title": phrases(4, 5000, " "),
        "description": phrases(12, 5000, " "),
        "brand": phrases(1, 2000, ""),
        "tags": phrases(3, 200, ", "),
        "price": rng.integers(100, 50_000, count) / 100,
        "stock": rng.integers(0, 500, count),
        "added": np.char.replace(days.astype(str), "-", "/"),
        "in_stock": rng.random(count) < 0.9,
    }
    pandas.DataFrame(items).to_csv(path, index=False)


def items_with_nearkin(path: Path) -> tuple[float, float]:
    import duckdb  # noqa: F401
    import pandas  # noqa: F401

    from nearkin import ReadOptions
    from nearkin.plugin.registry import Registry
    from nearkin.reading.load import load, load_items

    registry = Registry()
    sold = {"user": ["u"] * 10_000, "item": [f"SKU-{number}" for number in range(10_000)]}
    log = load(sold, ReadOptions(), registry)
    start = time.process_time()
    load_items(path, ReadOptions(), registry, log)
    return time.process_time() - start, peak_gib()


def items_with_pandas(path: Path) -> tuple[float, float]:
    import pandas

    start = time.process_time()
    pandas.factorize(pandas.read_csv(path)["sku"])
    return time.process_time() - start, peak_gib()


def items_alike_with_pandas(path: Path) -> tuple[float, float]:
    """To the same result, given which column is what."""
    import pandas

    start = time.process_time()
    frame = pandas.read_csv(path, parse_dates=["added"]).drop_duplicates("sku").sort_values("sku")
    frame["tags"] = frame["tags"].str.split(", ")
    return time.process_time() - start, peak_gib()


def peak_gib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux counts in KiB


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def compare(name: str, write, ours, theirs, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        apart(write, path)
        runs = [(*apart(ours, path), *apart(theirs, path)) for _ in range(repeats)]
    our_time, our_peak, their_time, their_peak = map(statistics.median, zip(*runs, strict=True))
    print(
        f"| {name} | {our_time:.2f} s | {their_time:.2f} s | {our_time / their_time:.2f} "
        f"| {our_peak:.2f} GiB | {their_peak:.2f} GiB |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="0 leaves the logs out")
    parser.add_argument("--items", type=int, default=1_000_000, help="0 leaves the items out")
    parser.add_argument("--repeats", type=int, default=3)
    settings = parser.parse_args()
    print("| file | nearkin | pandas | ratio | nearkin's peak | pandas' peak |")
    print("|---|---|---|---|---|---|")
    for ids in ("numbers", "text") if settings.rows else ():
        write = partial(write_log, rows=settings.rows, ids=ids)
        compare(f"log, ids of {ids}", write, with_nearkin, with_pandas, settings.repeats)
    if settings.items:
        write = partial(write_items, count=settings.items)
        compare("items", write, items_with_nearkin, items_with_pandas, settings.repeats)
        compare(
            "items, alike", write, items_with_nearkin, items_alike_with_pandas, settings.repeats
        )


if __name__ == "__main__":
    main()
