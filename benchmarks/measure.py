"""The cost of a command, and the scoring of its lists, for the benchmarks."""

import os
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Measured:
    stdout: str
    wall: float  # seconds
    cpu: float  # seconds, of all threads and child processes
    memory: float  # GiB at the peak


def measure(command: Sequence[object]) -> Measured:
    """Run a command to its end. Its stderr is passed on."""
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        stdout = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    cpu = usage.ru_utime + usage.ru_stime
    return Measured(stdout, time.perf_counter() - start, cpu, usage.ru_maxrss / 2**20)


def read_pairs(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", dtype=str, usecols=["user", "item"]).drop_duplicates()


def score_lists(lists: pd.DataFrame, train: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    """Recall@20, NDCG@20 and F1@10, times 100, of a table with `user`, `rank` and `item`.

    It shares no code with nearkin. Test pairs that are in train, or whose user or item is not,
    are dropped.
    """
    test = test[test.user.isin(train.user.unique()) & test.item.isin(train.item.unique())]
    test = test.merge(train, how="left", indicator=True).query("_merge == 'left_only'")
    relevant = test.groupby("user").size()
    hits = lists[lists["rank"] <= 20].merge(test[["user", "item"]])
    hits = hits.assign(at_20=1, at_10=hits["rank"] <= 10, gain=1 / np.log2(hits["rank"] + 1))
    found = hits.groupby("user")[["at_20", "at_10", "gain"]].sum()
    found = found.reindex(relevant.index, fill_value=0)
    ideal = np.cumsum(1 / np.log2(np.arange(2, 22)))[np.minimum(relevant, 20) - 1]
    precision, recall = found.at_10.mean() / 10, (found.at_10 / relevant).mean()
    return {
        "recall@20": 100 * (found.at_20 / relevant).mean(),
        "ndcg@20": 100 * (found.gain / ideal).mean(),
        "f1@10": 200 * precision * recall / (precision + recall),
    }
