"""BiGI and LightGCN: the paper's three tasks, an ablation, Gowalla, and where an epoch's time goes.

python benchmarks/bigi/run.py DATA tasks|ablation|gowalla|profile [--seeds N] [--method NAME]

Each figure is of the whole `nearkin train`, both fits included, on one thread.
"""

import argparse
import json
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))
from measure import measure, read_pairs, score_lists

NEARKIN = [sys.executable, "-m", "nearkin"]
VARIANTS = (
    "bigi infomax=0",
    "bigi attention=false",
    "bigi layers=0",
    "bigi one_hop=false",
    "bigi diagonal=true",
    "bigi clusters=16",
    "bigi start=random",
    "bigi loss=margin",
    "bigi prior=false",
    "bigi fanout=8",
    "lightgcn loss=bpr",
    "lightgcn fanout=8",
)


def top_k(folder: Path, recipe: str, seed: int):
    method, *settings = recipe.split()
    flags = "--method", method, *(f"--set={s}" for s in settings), "--seed", seed, "--threads", 1
    with tempfile.TemporaryDirectory() as store:
        cost = measure(
            [*NEARKIN, "train", folder / "train.tsv", "--store", store, "--json", *flags]
        )
        lists = Path(store, "lists.parquet")
        measure([*NEARKIN, "recommend", "--all", "-k", 20, "--output", lists, "--store", store])
        pairs = (read_pairs(folder / f"{part}.tsv") for part in ("train", "test"))
        figures = score_lists(pd.read_parquet(lists), *pairs)
    report = json.loads(cost.stdout)
    own = {"index recall": 100 * report["index_recall"]}
    if "discriminator" in report["figures"]:
        own["discriminator"] = 100 * report["figures"]["discriminator"]
    return figures | own | {"CPU s": cost.cpu, "GiB": cost.memory}


def links(folder: Path, recipe: str, seed: int):
    method, *settings = recipe.split()
    flags = "--method", method, *(f"--set={s}" for s in settings), "--seed", seed, "--threads", 1
    test = "--test", folder / "test.tsv"
    cost = measure([*NEARKIN, "evaluate", folder / "train.tsv", *test, "--json", *flags])
    metrics = json.loads(cost.stdout)["results"][-1]["metrics"]
    return {name: 100 * value for name, value in metrics.items()} | {"CPU s": cost.cpu}


def report(data: Path, cases: list[tuple[str, str]], seeds: int) -> None:
    """The runs go side by side, one for each core."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        started = [
            [
                pool.submit(links if name == "wikipedia" else top_k, data / name, recipe, seed)
                for seed in range(seeds)
            ]
            for name, recipe in cases
        ]
        for case, futures in zip(cases, started, strict=True):
            runs = pd.DataFrame(future.result() for future in futures)
            spread = (runs.max() - runs.min()) / 2
            cells = (
                f"{k} {runs[k].mean():.2f}" + f" ± {spread[k]:.2f}" * (seeds > 1) for k in runs
            )
            print("|", " | ".join([*case, *cells]), "|", flush=True)


def profile(path: Path) -> None:
    """The share of an epoch in each kind of work, by torch's profiler."""
    import torch

    import nearkin
    from nearkin_plugins.embedders.bigi import Bigi
    from nearkin_plugins.embedders.bigi.network import BigiNetwork
    from nearkin_plugins.embedders.lightgcn import LightGcn
    from nearkin_plugins.embedders.lightgcn.network import LightGcnNetwork
    from nearkin_plugins.neural.descent import Descent
    from nearkin_plugins.neural.start import start_cold
    from nearkin_plugins.neural.training import Training

    kinds = {
        "sparse products": ("_Linear", "GSpMM", "embedding_bag"),
        "matrix products": ("mm",),
        "the MLP's pairs": ("_Relu",),
    }
    graph, run = nearkin.Graph.of(nearkin.read(path)), nearkin.Run(threads=1)
    for method, kind in (Bigi(), BigiNetwork), (LightGcn(), LightGcnNetwork):
        start_cold(network := kind(graph, method, run), True, run.rng)
        training = Training(network, method, run)
        training.epoch(descent := Descent(network, method.averaging))
        with torch.profiler.profile() as profiler, torch.profiler.record_function("epoch"):
            training.epoch(descent)
        seconds = Counter()
        for event in profiler.key_averages():
            matches = (k for k, words in kinds.items() if any(w in event.key for w in words))
            seconds[next(matches, "the rest")] += event.self_cpu_time_total / 1e6
        shares = ", ".join(f"{k} {s / seconds.total():.0%}" for k, s in seconds.most_common())
        print(f"{path.parent.name}, {method.name}: {seconds.total():.2f} s an epoch; {shares}")


def main(data: Path, part: str, seeds: int, method: str | None) -> None:
    def chosen(cases):
        return [(name, recipe) for name, recipe in cases if method in (None, recipe.split()[0])]

    if part == "tasks":
        methods = "popular", "spectral", "bigi", "lightgcn"
        report(data, chosen(product(("ml-100k", "dblp", "wikipedia"), methods)), seeds)
    elif part == "ablation":
        report(data, chosen(product(["ml-100k"], VARIANTS)), seeds)
    elif part == "gowalla":
        report(data, chosen(product(["gowalla"], ["lightgcn", "bigi"])), seeds=1)
    else:
        for name in "ml-100k", "gowalla":
            profile(data / name / "train.tsv")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=["tasks", "ablation", "gowalla", "profile"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--method", help="Only this method's rows.")
    main(**vars(parser.parse_args()))
