"""Trains the models that the serving benchmarks use, each into a store of its own.

python benchmarks/serving/prepare.py DATA WORK [NAME...]
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ALS = "--method als --set dim=64 --set epochs=4 --set regularisation=1"
MODELS = {  # the log, and the flags of `nearkin train`
    "gowalla-als-64": f"gowalla {ALS} --set confidence=20",
    "gowalla-default": "gowalla",
    "beauty-default": "beauty --split last",
    "beauty-titled": "beauty --split last --items",
    "diginetica-default": "diginetica --order position --include-seen",
    "million-als-64": f"million {ALS} --set confidence=70",
}


def write_million(path: Path, users: int = 100_000, items: int = 1_000_000) -> None:
    """A made-up log of 200 tastes. Every item has five events, so no scan can stop early."""
    rng, tastes, item = np.random.default_rng(0), 200, np.arange(items).repeat(5)
    taste = np.where(
        rng.random(len(item)) < 0.8, item % tastes, rng.integers(tastes, size=len(item))
    )
    user = (rng.random(len(item)) ** 2 * (users // tastes)).astype(np.int64) * tastes + taste
    pq.write_table(pa.table({"user": user, "item": item}), path)


def main(data: Path, work: Path, names: list[str]) -> None:
    work.mkdir(parents=True, exist_ok=True)
    for name in names or MODELS:
        source, *flags = MODELS[name].split()
        log, items = data / source / "train.tsv", data / source / "items.tsv"
        if source == "million":
            write_million(log := work / "million.parquet")
        if "--items" in flags:
            flags.append(items)
        train = "train", log, "--store", work / name, "--skip-unchanged", "--force", *flags
        subprocess.run([sys.executable, "-m", "nearkin", *map(str, train)], check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
