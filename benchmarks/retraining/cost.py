"""What a training costs: the first, a retraining, and one beside other work.

    python benchmarks/retraining/cost.py DATA retrain [SET]... [--release DIR] [--keep DIR]
    python benchmarks/retraining/cost.py DATA busy [METHOD]... [--way command|python|server]

`retrain` trains on all but a hundredth of a set, then on all of it, and then on the same again.
`--release` is a checkout of another release, whose first training is the unit of the shares.
`busy` trains on ML-100K, alone and then beside two processes that never sleep: by the command,
by `nearkin.train`, or as a job of a server.
"""

import argparse
import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil

from nearkin_proto import Client

sys.path.insert(0, str(Path(__file__).parents[1]))
from measure import measure

FLAGS = {
    "beauty": ["--split", "last"],
    "diginetica": ["--order", "position", "--include-seen"],
}
METHODS = {
    "auto": {},
    "bigi": {"epochs": 15, "temperature": 0.27},
    "lightgcn": {"epochs": 10, "temperature": 0.27},
    "sasrec": {"epochs": 2},
}
IN_PYTHON = """
import json, sys
import nearkin
log, method, reading, options = json.loads(sys.argv[1])
nearkin.train(nearkin.read(log, **reading), method, **options)
"""
PACKAGES = "core", "plugins", "proto", "server"


def train(log, store, flags, release=None):
    """The command's cost, and its report."""
    command = [sys.executable, "-m", "nearkin", "train", log, "--store", store, "--json", *flags]
    if release is not None:
        path = ":".join(str(release / package) for package in PACKAGES)
        command = ["env", f"PYTHONPATH={path}", *command]
    cost = measure(command)
    return cost, json.loads(cost.stdout)


def mebibytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 2**20


def without_a_hundredth(log):
    """The latest, where there are times."""
    if "time" in log:
        return log[log.time <= log.time.quantile(0.99)]
    return log[np.random.default_rng(0).random(len(log)) < 0.99]


def compile_for(log, flags, release, scratch):
    """A training on the first rows, so that little of the compiler's work is measured."""
    sample = scratch / "sample.tsv"
    pd.read_csv(log, sep="\t", nrows=20_000).to_csv(sample, sep="\t", index=False)
    for source in {None, release}:
        with TemporaryDirectory() as store:
            train(sample, store, flags, source)


def retrain(data, name, release, scratch):
    whole = data / name / "train.tsv"
    earlier = scratch / f"{name}-earlier.tsv"
    without_a_hundredth(pd.read_csv(whole, sep="\t")).to_csv(earlier, sep="\t", index=False)
    compile_for(whole, FLAGS.get(name, []), release, scratch)
    runs = [
        ("first training", earlier, name, None),
        ("a hundredth more", whole, name, None),
        ("unchanged", whole, name, None),
    ]
    if release is not None:
        runs.insert(0, ("the release's first", earlier, f"{name}-release", release))
    unit = None
    for label, log, store, source in runs:
        cost, report = train(log, scratch / store, FLAGS.get(name, []), source)
        size = mebibytes(scratch / store / "default" / "versions" / str(report["version"]))
        unit = unit or cost.cpu
        ndcg = 100 * report["metrics"]["model"]["ndcg@20"]
        cells = [f"{cost.cpu:.1f}", f"{cost.cpu / unit:.2f}", f"{size:.0f}", f"{ndcg:.2f}"]
        followed = "yes" if report.get("follows_plan") else "no"
        print("|", " | ".join([name, label, *cells, followed]), "|", flush=True)


def flags_of(method, reading):
    settings = [f"--set={name}={value}" for name, value in METHODS[method].items()]
    return [
        "--method",
        method,
        *settings,
        *(f"--{name}={value}" for name, value in reading.items()),
    ]


def by_command(log, method, reading, store):
    return train(log, store, flags_of(method, reading))[0].cpu


def by_python(log, method, reading, store):
    job = json.dumps([str(log), method, reading, METHODS[method]])
    return measure([sys.executable, "-c", IN_PYTHON, job]).cpu


def by_server(log, method, reading, store):
    """The CPU of the server and its children, from the call until the job has ended."""
    command = [sys.executable, "-m", "nearkin", "serve", "--store", store, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            with Client(server.stdout.readline().split()[-1]) as client:
                data = client.upload(log)
                before = cpu_with_children(server.pid)
                client.train(data, method, options=METHODS[method], reading=reading)
                return cpu_with_children(server.pid) - before
        finally:
            server.terminate()


def cpu_with_children(pid):
    parent = psutil.Process(pid)
    return sum(
        sum(process.cpu_times()[:4]) for process in [parent, *parent.children(recursive=True)]
    )


WAYS = {"command": by_command, "python": by_python, "server": by_server}


@contextmanager
def two_busy_processes():
    with ExitStack() as stack:
        for _ in range(2):
            spinner = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: pass"]))
            stack.callback(spinner.kill)
        yield


def busy(data, method, cpu_of, scratch):
    log = pd.read_csv(data / "ml-100k" / "train.tsv", sep="\t")
    reading = {}
    if method == "sasrec":
        log = log.assign(position=log.groupby("user").cumcount())
        reading = {"order": "position"}
    path = scratch / f"{method}.tsv"
    log.to_csv(path, sep="\t", index=False)
    compile_for(path, flags_of(method, reading), None, scratch)
    alone = cpu_of(path, method, reading, scratch / f"{method}-alone")
    with two_busy_processes():
        beside = cpu_of(path, method, reading, scratch / f"{method}-beside")
    print(f"| {method} | {alone:.1f} | {beside:.1f} | {beside / alone:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=["retrain", "busy"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--way", choices=WAYS, default="command")
    parser.add_argument("--release", type=Path)
    parser.add_argument("--keep", type=Path, help="An empty folder for the stores.")
    given = parser.parse_args()
    with TemporaryDirectory() as folder:
        scratch = given.keep or Path(folder)
        scratch.mkdir(parents=True, exist_ok=True)
        if given.part == "busy":
            print("| method | CPU s alone | beside two | ratio |")
            for method in given.names or METHODS:
                busy(given.data, method, WAYS[given.way], scratch)
        else:
            print("| set | run | CPU s | share | MiB | validation NDCG@20 | followed the plan |")
            for name in given.names or ["beauty", "gowalla"]:
                retrain(given.data, name, given.release, scratch)


if __name__ == "__main__":
    main()
