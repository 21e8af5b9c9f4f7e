"""The gate, warm starts, and the speed of lists for everyone.

python benchmarks/retraining/run.py DATA gate|warm
python benchmarks/retraining/run.py STORE lists
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

import nearkin
from nearkin import Graph, Run, Validation
from nearkin.data.splits import relevant_pairs
from nearkin.export.lists import write_recommendations
from nearkin.plugin.registry import Registry
from nearkin.plugin.run import quiet
from nearkin.query.request import Request
from nearkin.training.fitting import fit
from nearkin.training.prior_work import PriorWork


def gate(data: Path, scratch: Path) -> None:
    """Each retraining meets the same live version, trained on nine tenths of ML-100K."""
    log = pd.read_csv(data / "ml-100k" / "train.tsv", sep="\t")
    rng = np.random.default_rng(0)

    def status(rows: pd.DataFrame, store: str, seed: int = 0) -> int:
        rows.to_csv(scratch / "log.csv", index=False)
        if store != "live":
            shutil.copytree(scratch / "live", scratch / store)
        command = "train", scratch / "log.csv", "--store", scratch / store, "--seed", seed
        command = [sys.executable, "-m", "nearkin", *map(str, command)]
        return subprocess.run(command, capture_output=True).returncode

    is_old = rng.random(len(log)) < 0.9
    old = log[is_old]
    status(old, "live")
    print("Items shuffled: status", status(old.assign(item=rng.permutation(old.item)), "shuffled"))
    print("The first tenth: status", status(old[: len(old) // 10], "short"))
    honest = [
        status(log[is_old | (rng.random(len(log)) < rng.uniform(0.2, 0.5))], f"{seed}", seed)
        for seed in range(1, 21)
    ]
    print(f"With 2-5% more rows and another seed, {honest.count(0)} of 20 are promoted.")


def warm(data: Path, scratch: Path) -> None:
    """The refit on all of ML-100K, from nothing and from a version that lacked 5% of it."""
    log, test = (nearkin.read(data / "ml-100k" / f"{part}.tsv") for part in ("train", "test"))
    graph = Graph.of(log)
    earlier = log.select(np.random.default_rng(0).random(len(log)) < 0.95)
    pairs = relevant_pairs(graph, test, include_seen=False)
    ndcg = Validation(graph, pairs, np.flatnonzero(np.diff(pairs.indptr)))
    for name in "bigi", "lightgcn":
        runs = {"cold": [], "warm": []}
        for seed in range(3):
            live = nearkin.train(earlier, name, threads=1, seed=seed)
            method = Registry().embedders[name].configure(live.manifest.options)
            for start, head in ("cold", PriorWork()), ("warm", PriorWork(live)):
                run = head.refitting(Run(np.random.default_rng(seed), threads=1), method, graph)
                began = time.process_time()
                embedding = fit(method, graph, run)
                runs[start].append((time.process_time() - began, 100 * ndcg(embedding)))
        for start, found in runs.items():
            seconds, mean = np.mean(found, axis=0)
            spread = np.ptp(found, axis=0)[1] / 2
            print(f"{name}, {start}: {seconds:.2f} CPU s, NDCG@20 {mean:.2f} ± {spread:.2f}")


def lists(store: Path, scratch: Path) -> None:
    """Everyone's top 20 from the same vectors. nearkin also turns rows to ids and writes a file."""
    model = nearkin.load(store)
    graph = model.trained.graph
    match = model.trained.score.match
    peer = AlternatingLeastSquares(match.keys.shape[1])
    peer.user_factors = model.trained.queries(np.arange(len(graph.users)))
    peer.item_factors = np.array(match.keys[:])
    seen = sparse.csr_matrix(graph.matrix, copy=True)
    users = list(graph.users)

    def by_implicit() -> None:
        with threadpool_limits(1, "blas"):  # as implicit asks
            peer.recommend(np.arange(len(users)), seen, N=20)

    def by_nearkin() -> None:
        write_recommendations(
            scratch / "lists.parquet", model.recommender, users, Request(k=20), quiet
        )

    def by_command() -> None:
        command = (
            "recommend",
            "--all",
            "-k",
            20,
            "--store",
            store,
            "--output",
            scratch / "all.parquet",
        )
        subprocess.run(
            [sys.executable, "-m", "nearkin", *map(str, command)], capture_output=True, check=True
        )

    for work in by_implicit, by_nearkin, by_command:
        seconds = np.median(timeit.repeat(work, repeat=3, number=1))
        print(f"{store.name}, {work.__name__.replace('_', ' ')}: {seconds:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("part", choices=["gate", "warm", "lists"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        {"gate": gate, "warm": warm, "lists": lists}[arguments.part](
            arguments.folder, Path(scratch)
        )
